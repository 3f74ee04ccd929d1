package decide_test

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

func TestSuccessorThatAPersonStoppedIsSetAside(t *testing.T) {
	w := newWorld()
	w.add("old", drifted)
	w.add("new", succeeds("old"), stopped)
	chosen := decide.Decide(w.merge(), state.Goal{Upkeep: true})
	expect(t, "steps", steps(chosen), "")
	if len(chosen.SetAside) != 1 || chosen.SetAside[0].Name != "new" {
		t.Errorf("set aside %v, want the successor alone", chosen.SetAside)
	}
}

func TestSuccessorThatIsSetAsideHoldsUpNoReplacement(t *testing.T) {
	w := newWorld()
	w.add("old", drifted)
	w.add("new", succeeds("old"), stopped).Marks.SetAside = true
	pool := w.merge()
	expect(t, "phase", pool.Server("id-new").Phase, state.SetAside)
	expect(t, "steps", steps(decide.Decide(pool, state.Goal{Upkeep: true})), "+x>old")
}

func TestSettingAServerAsideEndsNoPartition(t *testing.T) {
	w := newWorld()
	w.add("a b")
	w.add("cut-off", down)
	w.add("with-data", down, func(_ *world, s *server) { s.Marks.SetAside, s.Marks.DownData = true, true })
	pool := w.merge()
	expectText(t, "doubt", decide.WhyUnsafe(pool, pool.Server("id-cut-off")), "may be a partition")
}

func TestNodeThatWentDownAgainUnseenIsMarkedAgain(t *testing.T) {
	for marked, want := range map[time.Duration]int{time.Hour: 0, 2 * time.Hour: 1} {
		w := newWorld()
		w.add("a", status(drain.Down, time.Hour)).Marks.Down = ago(marked)
		expect(t, "marks to write", len(decide.ChoresOf(w.merge()).Marks), want)
	}
}
