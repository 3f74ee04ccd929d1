package decide_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

type scaleRow struct {
	build        func(*world)
	wanted       int
	steps, short string
}

func checkScaling(t *testing.T, rows map[string]scaleRow) {
	for name, row := range rows {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			row.build(w)
			chosen := decide.Decide(w.merge(), state.Exactly(row.wanted))
			expect(t, "steps", steps(chosen), row.steps)
			expectText(t, "why it falls short", chosen.WhyShort, row.short)
			expect(t, "falls short", chosen.Short > 0, row.short != "")
		})
	}
}

func (w *world) rest(zone string, until time.Time) {
	w.memory.Cooldowns = map[state.OfferKey]state.Cooldown{{Zone: zone, Size: "small"}: {Backoff: state.Backoff{Until: until, Why: "no valid host"}}}
}

func (w *world) quota(name string, used, limit int) {
	w.Recipe.Quotas = append(w.Recipe.Quotas, cloud.Quota{Name: name, Used: used, Limit: limit})
}

func TestGrowing(t *testing.T) {
	checkScaling(t, map[string]scaleRow{
		"nothing to do":         {func(w *world) { w.add("a") }, 1, "", ""},
		"from empty":            {func(*world) {}, 4, "+x +y +z +x", ""},
		"emptiest zone first":   {func(w *world) { w.add("a b"); w.add("c", zone("y")) }, 6, "+z +y +z", ""},
		"failed ones fill none": {func(w *world) { w.add("a", failedLaunch) }, 1, "+x", ""},
		"sick ones count":       {func(w *world) { w.add("a", stopped) }, 2, "+y", ""},
		"min_size":              {func(w *world) { w.policy.MinSize = 2 }, 0, "+x +y", ""},
		"a closed zone":         {func(w *world) { w.Recipe.Offers[0].Closed = "unavailable" }, 3, "+y +z +y", ""},
		"a cooling zone":        {func(w *world) { w.rest("x", now.Add(time.Second)) }, 2, "+y +z", ""},
		"a rested zone":         {func(w *world) { w.rest("x", ago(time.Second)) }, 2, "+x +y", ""},
		"zones before sizes":    {func(w *world) { w.offer("tiny", 1, "x"); w.rest("x", now.Add(time.Second)) }, 3, "+y +z +y", ""},
		"quota":                 {func(w *world) { w.quota("instances", 8, 10) }, 5, "+x +y", "quota of instances"},
		"over quota":            {func(w *world) { w.quota("cores", 12, 10) }, 1, "", "quota of cores"},
		"the size that fits":    {func(w *world) { w.offer("tiny", 1, "z"); w.quota("cores", 0, 6) }, 3, "+x +z/tiny", "quota of cores"},
		"all rest": {func(w *world) {
			w.Recipe.Offers = w.Recipe.Offers[:1]
			w.rest("x", now.Add(time.Second))
		}, 1, "", "no valid host"},

		"drains before launches": {func(w *world) { w.add("a", leaving) }, 2, "back:a +y", ""},
		"the latest drain first": {func(w *world) {
			w.add("a", ourDrain(state.ScaleIn, drain.DrainRunning, time.Hour))
			w.add("b", leaving)
		}, 1, "back:b", ""},
		"without a recipe":       {func(w *world) { w.add("a", leaving); w.Recipe = nil }, 1, "back:a", ""},
		"not a replacement's":    {func(w *world) { w.add("a", ourDrain(state.Aged, drain.DrainRunning, 0)) }, 1, "+x", ""},
		"not someone else's":     {func(w *world) { w.add("a", theirDrain(drain.DrainRunning, 0)) }, 2, "+y", ""},
		"not one that is down":   {func(w *world) { w.add("a", leaving, down) }, 1, "+x", ""},
		"not one being stopped":  {func(w *world) { w.add("a", leaving, inState(cloud.Stopping)) }, 1, "+x", ""},
		"one of a draining pair": {func(w *world) { w.add("a", leaving); w.add("b", leaving, succeeds("a")) }, 2, "back:b +y", ""},
		"not one past recall": {func(w *world) {
			w.removing(w.add("a", leaving), state.Irrevocable)
		}, 1, "+x", ""},
	})
}

func TestSelection(t *testing.T) {
	varied := func(strategy config.Strategy) func(*world) {
		return func(w *world) {
			w.policy.Strategy = strategy
			w.add("a", runs("web", 30))
			w.add("b")
			w.add("c", runs("system", 5))
			w.add("d", runs("web", 30), runs("web", 30))
		}
	}
	spread := func(w *world) { w.policy.Pool.SpreadZones, w.policy.Strategy = true, config.Oldest }
	checkScaling(t, map[string]scaleRow{
		"least_busy":          {varied(config.LeastBusy), 1, "-b -c -a", ""},
		"empty":               {varied(config.Empty), 1, "-b", "it runs system.main[0]"},
		"empty_ignore_system": {varied(config.EmptyIgnoreSystem), 1, "-c -b", "it runs web.main[0]"},
		"newest_create_index": {varied(config.Newest), 2, "-d -c", ""},
		"oldest_create_index": {varied(config.Oldest), 2, "-a -b", ""},
		"min_size":            {func(w *world) { varied(config.Oldest)(w); w.policy.MinSize = 3 }, 0, "-a", ""},
		"sick, unjoined, then working": {func(w *world) {
			w.add("a", down)
			w.add("b")
			w.add("c", booting)
		}, 0, "-a -c -b", ""},
		"harmless before the strategy": {func(w *world) { w.policy.Strategy = config.Oldest; w.add("a", runs("db", 10)); w.add("b c") }, 2, "-b", ""},
		"sick before zones":            {func(w *world) { spread(w); w.add("a b c"); w.add("d", down, zone("y")) }, 3, "-d", ""},
		"zones before the strategy": {func(w *world) {
			spread(w)
			w.add("a b c")
			w.add("d e f", zone("y"))
			w.add("g h i", zone("z"))
		}, 6, "-a -d -g", ""},
		"the fullest zone":                   {func(w *world) { spread(w); w.add("a"); w.add("b c d", zone("y")) }, 2, "-b -c", ""},
		"a zone that is all kept":            {func(w *world) { spread(w); w.add("a b", locked); w.add("c", zone("y")) }, 2, "-c", ""},
		"zones only if asked":                {func(w *world) { w.policy.Strategy = config.Oldest; w.add("a"); w.add("b c", zone("y")) }, 2, "-a", ""},
		"drift breaks a tie":                 {func(w *world) { w.add("a"); w.add("b", oldImage); w.add("c") }, 2, "-b", ""},
		"drift is only a tie":                {func(w *world) { w.add("a"); w.add("b", oldImage, runs("web", 10)) }, 1, "-a", ""},
		"stale nodes take none":              {func(w *world) { w.add("a"); w.addNode("odd").Status = drain.Down }, 0, "-a", ""},
		"drains count as gone":               {func(w *world) { w.add("a"); w.add("b", leaving) }, 1, "", ""},
		"a pair goes as one":                 {func(w *world) { spread(w); w.add("a b"); w.add("c", booting, succeeds("a")) }, 1, "-a -c", ""},
		"a pair stays as one":                {func(w *world) { w.add("a", locked); w.add("b", succeeds("a")) }, 0, "", "locked"},
		"a partition costs none of the rest": {func(w *world) { w.add("a b"); w.add("c d", down) }, 2, "", "partition"},
	})
}

func TestRequireFit(t *testing.T) {
	fitting := func(build func(*world)) func(*world) {
		return func(w *world) { w.policy.Strategy = config.Oldest; build(w) }
	}
	checkScaling(t, map[string]scaleRow{
		"switched off":                      {func(w *world) { w.policy.RequireFit = false; w.add("a b", runs("web", 60)) }, 1, "-b", ""},
		"no room":                           {fitting(func(w *world) { w.add("a b", runs("web", 60)) }), 1, "", "web.main[0]"},
		"picks count together":              {fitting(func(w *world) { w.add("a b c", runs("web", 40)) }), 1, "-a", "web.main[0]"},
		"drains take room":                  {fitting(func(w *world) { w.add("a b", runs("web", 40)); w.add("c", runs("web", 40), leaving) }), 1, "", "web.main[0]"},
		"room outside the pool":             {fitting(func(w *world) { w.add("a", runs("web", 60)); w.addNode("odd") }), 0, "-a", ""},
		"system jobs stay put":              {fitting(func(w *world) { w.add("a", runs("system", 60)) }), 0, "-a", ""},
		"no room on a server that is going": {fitting(func(w *world) { w.add("a", runs("web", 60)); w.add("b", inState(cloud.Deleting)) }), 0, "", "web.main[0]"},
		"no room on one that is about to drain": {fitting(func(w *world) {
			w.add("a", runs("web", 60))
			w.removing(w.add("b"), state.Draining)
		}), 0, "", "web.main[0]"},
		"fit before zones": {fitting(func(w *world) {
			w.policy.Pool.SpreadZones = true
			w.add("a b", runs("db", 80))
			w.add("c", zone("y"), runs("web", 10), runs("system", 30))
		}), 2, "-c", ""},
	})
}

func TestMaxConcurrentDrains(t *testing.T) {
	limited := func(limit config.Amount, build func(*world)) func(*world) {
		return func(w *world) { w.policy.MaxConcurrentDrains, w.policy.Strategy = limit, config.Oldest; build(w) }
	}
	one, two, half := config.Amount{Value: 1}, config.Amount{Value: 2}, config.Amount{Value: 50, Percent: true}
	checkScaling(t, map[string]scaleRow{
		"a number":             {limited(two, func(w *world) { w.add("a b c") }), 0, "-a -b (-c)", ""},
		"a percentage":         {limited(half, func(w *world) { w.add("a b c d") }), 0, "-a -b (-c) (-d)", ""},
		"a percentage of one":  {limited(half, func(w *world) { w.add("a") }), 0, "-a", ""},
		"running drains count": {limited(half, func(w *world) { w.add("a b c"); w.add("d", leaving) }), 1, "-a (-b)", ""},
		"no node, no drain":    {limited(one, func(w *world) { w.add("a"); w.add("b", leaving); w.add("c", booting) }), 0, "-c (-a)", ""},
		// Were the successor to go alone, the count would not move and the worker would launch another.
		"a pair waits as one": {limited(one, func(w *world) {
			w.add("a")
			w.add("b", leaving)
			w.add("c", booting, succeeds("a"))
		}), 0, "(-a) (-c)", ""},
	})
}

func TestWhoIsSpared(t *testing.T) {
	const vetoed = "spared for an hour"
	cancelled := func(since time.Duration) change { return ourDrain(state.ScaleIn, drain.DrainCanceled, since) }
	sparedFor := func(d time.Duration) change { return func(_ *world, s *server) { s.Marks.SparedUntil = now.Add(d) } }
	drained := ourDrain(state.ScaleIn, drain.DrainComplete, 3*time.Hour)
	overridden := func(since time.Duration) change { return lastDrain(func(d *drain.Drain) { d.Overridden = ago(since) }) }
	rows := map[string]scaleRow{}
	for name, row := range map[string]struct {
		change change
		why    string
	}{
		"the agent's node":        {func(w *world, s *server) { w.OwnNode = s.node.ID }, "the autoscaler runs on it"},
		"a locked server":         {locked, "locked"},
		"a protected server":      {protected, "the server has autoscaler.protected"},
		"protected and stopped":   {all(protected, stopped), "autoscaler.protected"},
		"a protected node":        {meta("autoscaler.protected", "true"), "its node has the meta autoscaler.protected"},
		"protected and down":      {all(meta("autoscaler.protected", "true"), down), "autoscaler.protected"},
		"protection switched off": {meta("autoscaler.protected", "false"), ""},
		"a protected job":         {runs("precious", 1), "job precious"},
		"their drain":             {theirDrain(drain.DrainRunning, time.Hour), "someone else is draining"},
		"ineligible":              {ineligible, ""},
		"ineligible, and kept":    {all(ineligible, policy(func(p *config.Policy) { p.IgnoreIneligible = false })), "ineligible"},
		"disconnected at work":    {all(status(drain.Disconnected, 0), runs("web", 1)), "disconnected"},

		"cancelled":                  {cancelled(59 * time.Minute), vetoed},
		"cancelled and eligible":     {all(cancelled(59*time.Minute), eligible), vetoed},
		"cancelled while spared":     {all(cancelled(50*time.Minute), sparedFor(-time.Minute)), vetoed},
		"cancelled over an hour ago": {all(cancelled(61*time.Minute), eligible), ""},
		"eligible after the drain":   {all(drained, eligible, overridden(59*time.Minute)), vetoed},
		"eligible over an hour ago":  {all(drained, eligible, overridden(61*time.Minute)), ""},
		"eligible, and not dated":    {all(drained, eligible, retiringMark), vetoed},
		"cancelled with their meta":  {all(theirDrain(drain.DrainCanceled, time.Minute), eligible, retiringMark), vetoed},
		"their meta, while spared":   {all(theirDrain(drain.DrainCanceled, 50*time.Minute), eligible, retiringMark, sparedFor(-time.Minute)), vetoed},
		"they cancelled their own":   {all(theirDrain(drain.DrainCanceled, time.Minute), eligible), ""},
		"we took it back":            {all(cancelled(time.Minute), eligible, undone), ""},
		"a veto on record":           {sparedFor(time.Second), vetoed},
		"a record that has run out":  {sparedFor(-time.Second), ""},
	} {
		want := scaleRow{build: func(w *world) { w.add("a", row.change) }, short: row.why}
		if row.why == "" {
			want.steps = "-a"
		}
		rows[name] = want
	}
	checkScaling(t, rows)
}

func TestOnlyTheJobsOfChosenNodesAreAskedFor(t *testing.T) {
	w := newWorld()
	w.add("a", runs("precious", 10))
	w.add("b", runs("web", 20))
	jobs := w.Work.Jobs
	w.Work.Jobs = map[drain.JobKey]*drain.Job{}
	for _, want := range []string{"-a [{default precious}]", "-b [{default web}]", "-b []"} {
		chosen := decide.Decide(w.merge(), state.Exactly(1))
		expect(t, "steps and unread jobs", fmt.Sprint(steps(chosen), " ", chosen.Unread.Jobs), want)
		for _, key := range chosen.Unread.Jobs {
			w.Work.Jobs[key] = jobs[key]
		}
	}
}

func TestServerWithNoRoomElsewhereIsNotCalledHinderedIfItsJobProtectsIt(t *testing.T) {
	w := newWorld()
	w.add("a", runs("precious", 10))
	jobs := w.Work.Jobs
	w.Work.Jobs = map[drain.JobKey]*drain.Job{}
	for _, key := range decide.Decide(w.merge(), state.Exactly(0)).Unread.Jobs {
		w.Work.Jobs[key] = jobs[key]
	}
	chosen := decide.Decide(w.merge(), state.Exactly(0))
	expectText(t, "why it falls short", chosen.WhyShort, "job precious")
	expect(t, "hindered", len(chosen.Hindered), 0)
}

func TestPlacerGoesOnToTheOtherZonesAndThenTheNextSize(t *testing.T) {
	w := newWorld()
	w.offer("tiny", 1, "x")
	w.quota("instances", 0, 1)
	placer := decide.NewPlacer(w.merge())
	for _, want := range []string{"small in x", "small in y", "small in z", "tiny in x"} {
		offer, _ := placer.Next(state.Order{})
		expect(t, "offer", decide.Describe(offer), want)
		placer.GiveBack(offer)
		placer.Fail(offer, "no valid host")
	}
	if _, noRoom := placer.Next(state.Order{}); noRoom == nil || noRoom.Quota || noRoom.Waits {
		t.Errorf("got %+v, want the failures as the only cause", noRoom)
	}
}

// A process that has just started may take a drain back before it has resolved the policy's names.
func TestPlacerWithoutARecipeHasNoOffer(t *testing.T) {
	w := newWorld()
	w.Recipe = nil
	if _, noRoom := decide.NewPlacer(w.merge()).Next(state.Order{}); noRoom == nil {
		t.Error("it has found an offer")
	}
}

func TestScaleInDoesNotTurnIntoATopUp(t *testing.T) {
	w := newWorld()
	w.policy.MinSize, w.Resolved = 2, false
	w.add("a b c")
	goal := state.Exactly(0)
	first := decide.Decide(w.merge(), goal)
	w.servers = w.servers[:1]
	pool := w.merge()
	next := decide.Decide(pool, decide.GoalAfter(pool, goal, first))
	expect(t, "steps", steps(next), "")
	expect(t, "asks for the offers", next.Unread.Offers, false)
}

func TestLastReplicaWaitsForAForcedRemovalOfTheSamePlan(t *testing.T) {
	for forced, want := range map[string]string{"a": "-a", "b": "(-a) -b"} {
		w := newWorld()
		for _, name := range []string{"a", "b"} {
			s := w.add(name, runs("web", 10))
			s.Marks.Request = string(state.RetireAsked)
			if name == forced {
				s.Marks.Force = cluster
			}
		}
		w.add("c")
		expect(t, forced+" is forced", steps(decide.Decide(w.merge(), state.Goal{Upkeep: true})), want)
	}
}

func TestPlanIsTheSameInAnyOrderOfTheListing(t *testing.T) {
	var first string
	for seed := range uint64(50) {
		w := newWorld()
		w.add("a b", down, protected)
		w.add("c", succeeds("a"), locked)
		w.add("d e", succeeds("b"), locked)
		w.add("f g h", runs("web", 60))
		w.add("i j", booting)
		w.add("k l m n o p q r")
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(w.servers), func(i, j int) { w.servers[i], w.servers[j] = w.servers[j], w.servers[i] })
		plan := decide.Decide(w.merge(), state.Exactly(0))
		got := fmt.Sprint(plan.From, steps(plan), plan.WhyShort, decide.Summarise(plan.Hindered))
		first = cmp.Or(first, got)
		expect(t, "the plan", got, first)
	}
}
