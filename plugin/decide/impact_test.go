package decide_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

func TestTableOfRemovals(t *testing.T) {
	motives := []state.Motive{state.ForMoney, state.ForPolicy, state.ForPerson, state.ByForce}
	for impact, want := range map[decide.Impact]string{
		{Rating: decide.SafeMove}:                      "yes yes yes yes",
		{Rating: decide.Interruption, Consented: true}: "yes yes yes yes",
		{Rating: decide.Interruption}:                  "no yes yes yes",
		{Rating: decide.Unfinished}:                    "no yes yes yes",
		{Rating: decide.Outage}:                        "no no no yes",
		{Rating: decide.Data}:                          "no no no yes",
	} {
		var got []string
		for _, motive := range motives {
			got = append(got, map[bool]string{true: "yes", false: "no"}[decide.Refusal(motive, impact) == ""])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v: got %q, want %q", impact, got, want)
		}
	}
}

func TestGroupOnOneNodeIsInterruptedIfNomadMayStopAllOfItAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		maxParallel int
		nomad       string
		want        decide.Rating
	}{
		"one at a time":   {1, "1.10.3+ent", decide.SafeMove},
		"both at once":    {2, "1.11.3", decide.Interruption},
		"an older Nomad":  {1, "1.6.3", decide.Interruption},
		"a newer Nomad's": {1, "2.0.0-beta.1", decide.SafeMove},
	} {
		web := drain.JobKey{Namespace: "default", ID: "web"}
		replicas := []drain.Allocation{{Job: web, Group: "main"}, {Job: web, Group: "main"}}
		node := &drain.Node{ID: "a", Status: drain.Ready, Attributes: drain.NewProperties(map[string]string{"nomad.version": c.nomad})}
		work := &state.Work{
			Allocations: map[string][]drain.Allocation{node.ID: replicas},
			Jobs:        map[drain.JobKey]*drain.Job{web: {Groups: map[string]drain.Group{"main": {Count: 2, Migrate: drain.Migrate{MaxParallel: c.maxParallel}}}}},
		}
		if got := (decide.Rater{Work: work, Policy: &config.Policy{}}).Rate(node, replicas).Rating; got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestServerThatThePluginRunsOnOutsideNomadIsKept(t *testing.T) {
	for name, c := range map[string]struct {
		host, address string
		kept          bool
	}{
		"its name and address": {"a.novalocal", "10.0.0.1", true},
		"only its name":        {"a", "10.9.9.9", false},
		"only its address":     {"laptop", "10.0.0.1", false},
	} {
		w := newWorld()
		w.add("a")
		w.OwnHost = state.Host{Name: c.host, Addresses: []netip.Addr{netip.MustParseAddr(c.address)}}
		if kept := len(decide.Decide(w.merge(), state.Exactly(0)).Remove) == 0; kept != c.kept {
			t.Errorf("%s: kept is %t", name, kept)
		}
	}
}

func TestServerInErrorWhoseNodeIsForgottenGoesOnlyIfItWasSeenToHoldNoData(t *testing.T) {
	for name, c := range map[string]struct {
		memory state.ServerMemory
		goes   bool
	}{
		"seen without data": {state.ServerMemory{RatedDown: true}, true},
		"seen with data":    {state.ServerMemory{RatedDown: true, DownData: true}, false},
		"never seen":        {state.ServerMemory{}, false},
	} {
		w := newWorld()
		c.memory.Joined = true
		w.add("a", inState(cloud.Errored), forgotten).memory = c.memory
		w.add("b")
		if goes := len(decide.Decide(w.merge(), state.Exactly(1)).Remove) == 1; goes != c.goes {
			t.Errorf("%s: it goes: %t", name, goes)
		}
	}
}

func TestServerWhoseNodeIsForgottenBeforeItWasMarkedStaysIfItWasSeenToJoin(t *testing.T) {
	for _, is := range []cloud.State{cloud.Errored, cloud.Running} {
		for _, joined := range []bool{true, false} {
			w := newWorld()
			w.add("a", unjoined, inState(is)).memory.Joined = joined
			w.add("b")
			pool := w.merge()
			if stays := decide.ImpactOf(pool, pool.Server("id-a"), state.Repair).Rating == decide.Data; stays != joined {
				t.Errorf("%s, seen to join: %t; it stays for its data: %t", is, joined, stays)
			}
		}
	}
}

func TestDownNodeIsRatedOnlyOnceItsLastWorkHasBeenRead(t *testing.T) {
	sticky := []drain.Allocation{{Name: "db", StickyDisk: true}}
	for name, c := range map[string]struct {
		work        *state.Work
		rated, data bool
	}{
		"no work was read":   {nil, false, false},
		"its own was not":    {&state.Work{}, false, false},
		"it ran nothing":     {&state.Work{Last: map[string][]drain.Allocation{"node-a": nil}}, true, false},
		"it ran on its disk": {&state.Work{Last: map[string][]drain.Allocation{"node-a": sticky}}, true, true},
	} {
		w := newWorld()
		w.add("a", inState(cloud.Errored), down)
		w.Work = c.work
		if data, rated := decide.Decide(w.merge(), state.Goal{}).RatedDown["id-a"]; rated != c.rated || data != c.data {
			t.Errorf("%s: rated is %t, and data %t", name, rated, data)
		}
	}
}

func TestStoppedServerWhoseNodeWasForgottenUnseenMayHoldData(t *testing.T) {
	w := newWorld()
	w.add("a", inState(cloud.Stopped), forgotten).memory.Joined = true
	pool := w.merge()
	expect(t, "rating", decide.ImpactOf(pool, pool.Server("id-a"), state.Repair).Rating, decide.Data)
}
