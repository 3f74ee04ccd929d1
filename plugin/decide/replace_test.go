package decide_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

var (
	// deletingStopped is an explicit auto_repair = true.
	deletingStopped = policy(func(p *config.Policy) { p.DeleteStopped = true })
	notRepairing    = policy(func(p *config.Policy) { p.AutoRepair = false })
	drifted         = all(oldImage, policy(func(p *config.Policy) { p.ReplaceOnDrift = true }))
	expired         = all(aged(49*time.Hour), policy(func(p *config.Policy) { p.MaxAge = 48 * time.Hour }))
)

func budget(amount config.Amount) change {
	return policy(func(p *config.Policy) { p.ReplaceBudget = amount })
}

func struck(count int, since time.Duration) change {
	return func(w *world, s *server) {
		s.Marks.Strikes = cloud.Strikes{Count: count, Revision: w.merge().Revision(), At: ago(since)}
	}
}

func TestBeginningAReplacement(t *testing.T) {
	also := func(names string, changes ...change) change {
		return func(w *world, _ *server) { w.add(names, changes...) }
	}
	full := func(w *world, _ *server) { w.quota("instances", 3, 3) }
	for name, row := range map[string]struct {
		change      change
		steps, hold string
	}{
		"never joined":           {unjoined, "+x>a", ""},
		"os-nova's never joined": {all(unjoined, byHand), "", ""},
		"repair is switched off": {all(notRepairing, down), "", ""},
		"drift is opt-in":        {oldImage, "", ""},
		"stopped":                {stopped, "+x>a", ""},
		"down":                   {status(drain.Down, 16*time.Minute), "+x>a", ""},
		"not down for long":      {status(drain.Down, 14*time.Minute), "", ""},
		"disconnected":           {status(drain.Disconnected, time.Hour), "", ""},
		"just seen in error":     {inState(cloud.Errored), "", ""},
		"long in error": {all(inState(cloud.Errored), func(w *world, s *server) {
			s.memory.AilingSince = ago(time.Hour)
		}), "+x>a", ""},
		"much is stopped":              {all(stopped, also("b", stopped)), "+x>a", ""},
		"a partition":                  {all(down, also("b", down)), "+x>a", ""},
		"a partition, and enough work": {all(down, also("b", down), func(w *world, _ *server) { w.memory.ShrinkingTo = new(2) }), "", ""},
		"drift":                        {drifted, "+x>a", ""},
		"drift, by hand":               {all(drifted, byHand), "+x>a", ""},
		"drift, protected":             {all(drifted, runs("precious", 1)), "", ""},
		"drift, held":                  {all(drifted, ineligible), "", ""},
		"age":                          {expired, "+x>a", ""},
		"not yet of age":               {all(expired, aged(47*time.Hour)), "", ""},

		"the oldest first":       {all(drifted, also("b", expired)), "+x>b", ""},
		"the sick first":         {all(expired, also("b", stopped)), "+x>b", ""},
		"a budget of two":        {all(drifted, also("b c", drifted), budget(config.Amount{Value: 2})), "+y>a +x>b", ""},
		"a percentage":           {all(drifted, also("b c", drifted), budget(config.Amount{Value: 40, Percent: true})), "+y>a +x>b", ""},
		"a pair takes budget":    {all(drifted, also("b", drifted), also("c", booting, succeeds("b"))), "", ""},
		"so does its drain":      {all(drifted, also("b", ourDrain("drift", drain.DrainRunning, 0)), also("c", succeeds("b"))), "", ""},
		"a delete that hangs":    {all(drifted, also("b", unjoined, succeeds("a"), inState(cloud.Deleting))), "+x>a", ""},
		"scaling comes first":    {all(drifted, func(w *world, _ *server) { w.memory.ScaleWaiting = true }), "", "scale-out"},
		"no quota":               {all(drifted, full), "", "quota of instances"},
		"no quota, no use":       {all(deletingStopped, stopped, full), "-a", ""},
		"no quota, but it stays": {all(stopped, full), "", "quota of instances"},

		"two strikes":         {all(drifted, struck(2, 0)), "+x>a", ""},
		"three strikes":       {all(drifted, struck(3, 50*time.Minute)), "", "halted"},
		"then one more":       {all(drifted, struck(3, 70*time.Minute), also("b", drifted), budget(config.Amount{Value: 2})), "+x>a", ""},
		"ever more slowly":    {all(drifted, struck(5, 3*time.Hour)), "", "halted"},
		"then a new policy":   {all(drifted, struck(3, 0), policy(func(p *config.Policy) { p.Digest = "new" })), "+x>a", ""},
		"then a new image":    {all(expired, struck(3, 0), func(w *world, _ *server) { w.Recipe.Offers[0].Traits.Image = "new" }), "+x>a", ""},
		"the sick back off":   {all(unjoined, struck(3, time.Minute)), "", "backs off"},
		"and are tried again": {all(unjoined, struck(3, time.Hour)), "+x>a", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			w.add("y", zone("y"))
			w.add("z", zone("z"))
			w.add("a", row.change)
			chosen := decide.Decide(w.merge(), state.Goal{Upkeep: true})
			expect(t, "steps", steps(chosen), row.steps)
			expectText(t, "hold", strings.Join(chosen.Delays, "; "), row.hold)
		})
	}
}

func TestAdvancingAReplacement(t *testing.T) {
	young := aged(time.Minute)
	noSlot := func(w *world, _ *server) { w.policy.MaxConcurrentDrains.Value = 1; w.add("c", leaving) }
	for name, row := range map[string]struct {
		old, successor change
		want           string
	}{
		"it boots":                  {drifted, booting, ""},
		"it serves":                 {drifted, young, "-old"},
		"it is not yet attached":    {drifted, all(young, func(_ *world, s *server) { s.Marks.Unattached = true }), ""},
		"it never joins":            {drifted, unjoined, "-new!"},
		"it joined and went down":   {drifted, down, "-new!"},
		"it joined the wrong class": {drifted, all(young, otherClass), ""},
		"it stays in that class":    {drifted, otherClass, "-new!"},
		"it joined ineligible":      {drifted, ineligible, ""},
		"it may have joined unseen": {drifted, all(unrecorded, matchingBy("meta.id", "")), ""},
		"the sick one recovers":     {nothing, booting, "-new"},
		"it recovers too late":      {nothing, young, "unpair:new"},
		"protected meanwhile":       {all(drifted, protected), booting, "-new"},
		"vetoed":                    {all(drifted, ourDrain("drift", drain.DrainCanceled, 0), eligible), young, "unpair:new"},
		"no drain slot":             {all(drifted, noSlot), young, ""},
		"its work fits":             {all(drifted, runs("web", 90)), young, "-old"},
		"its work does not fit":     {all(drifted, runs("web", 90)), all(young, runs("system", 20)), ""},
		"it is outdated too":        {drifted, all(young, oldImage), "-new!"},
		"but the old one is sick":   {all(drifted, down), all(young, oldImage), "-old"},
		"names do not resolve":      {all(drifted, func(w *world, _ *server) { w.Recipe = nil }), young, ""},
	} {
		w := newWorld()
		w.add("old", row.old)
		w.add("new", succeeds("old"), row.successor)
		expect(t, name, steps(decide.Decide(w.merge(), state.Goal{Upkeep: true})), row.want)
	}
}

func TestServerThatNeverJoinedDoesNotWaitForASuccessorThatCannotBeDropped(t *testing.T) {
	w := newWorld()
	w.policy.Demand.On = true
	w.add("old", drifted)
	w.add("new", succeeds("old"), oldImage, runs("precious", 1))
	w.add("dud", unjoined)
	expect(t, "steps", steps(decide.Decide(w.merge(), state.Goal{Upkeep: true})), "-dud!")
}
