package plan_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

func TestTableOfRemovals(t *testing.T) {
	motives := []plan.Motive{plan.ForMoney, plan.ForPolicy, plan.ForPerson, plan.ByForce}
	for impact, want := range map[plan.Impact]string{
		{Rating: plan.SafeMove}:                      "yes yes yes yes",
		{Rating: plan.Interruption, Consented: true}: "yes yes yes yes",
		{Rating: plan.Interruption}:                  "no yes yes yes",
		{Rating: plan.Unfinished}:                    "no yes yes yes",
		{Rating: plan.Outage}:                        "no no no yes",
		{Rating: plan.Data}:                          "no no no yes",
	} {
		var got []string
		for _, motive := range motives {
			got = append(got, map[bool]string{true: "yes", false: "no"}[motive.Refusal(impact) == ""])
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
		want        plan.Rating
	}{
		"one at a time":   {1, "1.10.3+ent", plan.SafeMove},
		"both at once":    {2, "1.11.3", plan.Interruption},
		"an older Nomad":  {1, "1.6.3", plan.Interruption},
		"a newer Nomad's": {1, "2.0.0-beta.1", plan.SafeMove},
	} {
		web := drain.JobKey{Namespace: "default", ID: "web"}
		replicas := []drain.Allocation{{Job: web, Group: "main"}, {Job: web, Group: "main"}}
		node := &drain.Node{ID: "a", Status: drain.Ready, Attributes: drain.NewProperties(map[string]string{"nomad.version": c.nomad})}
		work := &plan.Work{
			Allocations: map[string][]drain.Allocation{node.ID: replicas},
			Jobs:        map[drain.JobKey]*drain.Job{web: {Groups: map[string]drain.Group{"main": {Count: 2, Migrate: drain.Migrate{MaxParallel: c.maxParallel}}}}},
		}
		if got := (plan.Rater{Work: work, Policy: &config.Policy{}}).Rate(node, replicas).Rating; got != c.want {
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
		w.OwnHost = plan.Host{Name: c.host, Addresses: []netip.Addr{netip.MustParseAddr(c.address)}}
		if kept := len(w.survey().Scale(0).Retire) == 0; kept != c.kept {
			t.Errorf("%s: kept is %t", name, kept)
		}
	}
}

func TestServerInErrorWhoseNodeIsForgottenGoesOnlyIfItWasSeenToHoldNoData(t *testing.T) {
	seen := map[string]bool{"id-a": true}
	for name, c := range map[string]struct {
		memory plan.Memory
		goes   bool
	}{
		"seen without data": {plan.Memory{RatedDown: seen}, true},
		"seen with data":    {plan.Memory{RatedDown: seen, DownData: seen}, false},
		"never seen":        {plan.Memory{}, false},
	} {
		w := newWorld()
		w.add("a", state(cloud.Errored), forgotten)
		w.add("b")
		w.Memory = c.memory
		w.Memory.Joined = seen
		if goes := len(w.survey().Scale(1).Retire) == 1; goes != c.goes {
			t.Errorf("%s: it goes: %t", name, goes)
		}
	}
}

func TestServerWhoseNodeIsForgottenBeforeItWasMarkedStaysIfItWasSeenToJoin(t *testing.T) {
	for _, is := range []cloud.State{cloud.Errored, cloud.Running} {
		for _, joined := range []bool{true, false} {
			w := newWorld()
			w.add("a", unjoined, state(is))
			w.add("b")
			w.Memory.Joined = map[string]bool{"id-a": joined}
			pool := w.survey()
			if stays := pool.Impact(pool.Member("id-a"), plan.Repair).Rating == plan.Data; stays != joined {
				t.Errorf("%s, seen to join: %t; it stays for its data: %t", is, joined, stays)
			}
		}
	}
}

func TestDownNodeIsRatedOnlyOnceItsLastWorkHasBeenRead(t *testing.T) {
	sticky := []drain.Allocation{{Name: "db", StickyDisk: true}}
	for name, c := range map[string]struct {
		work        *plan.Work
		rated, data bool
	}{
		"no work was read":   {nil, false, false},
		"its own was not":    {&plan.Work{}, false, false},
		"it ran nothing":     {&plan.Work{Last: map[string][]drain.Allocation{"node-a": nil}}, true, false},
		"it ran on its disk": {&plan.Work{Last: map[string][]drain.Allocation{"node-a": sticky}}, true, true},
	} {
		w := newWorld()
		w.add("a", state(cloud.Errored), down)
		w.Work = c.work
		pool := w.survey()
		if rated, data := pool.RateDown(pool.Member("id-a")); rated != c.rated || data != c.data {
			t.Errorf("%s: rated is %t, and data %t", name, rated, data)
		}
	}
}

func TestStoppedServerWhoseNodeWasForgottenUnseenMayHoldData(t *testing.T) {
	w := newWorld()
	w.add("a", state(cloud.Stopped), forgotten)
	w.Memory.Joined = map[string]bool{"id-a": true}
	pool := w.survey()
	expect(t, "rating", pool.Impact(pool.Member("id-a"), plan.Repair).Rating, plan.Data)
}
