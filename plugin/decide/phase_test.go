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

func TestPhases(t *testing.T) {
	drained := ourDrain(state.ScaleIn, drain.DrainComplete, time.Minute)
	counted := map[state.Phase]int{state.Unhealthy: 1, state.Booting: 1, state.Held: 1, state.Serving: 1}
	for want, rows := range map[state.Phase]map[string]change{
		state.Foreign: {
			"os-nova's, not joined in time": all(unjoined, byHand),
			"launched for another cluster":  all(booting, otherCluster),
			"joined another cluster":        all(forgotten, otherCluster),
			"stopped by another cluster":    all(unjoined, otherCluster, inState(cloud.Stopped), retiringMark),
		},
		state.Retiring: {
			"our drain runs":             leaving,
			"our drain is complete":      drained,
			"being deleted":              inState(cloud.Deleting),
			"stopped by us, and ignored": all(drained, stopped, ignoring("stopped")),
			"stopped by us, no node":     all(unjoined, inState(cloud.Stopped), retiringMark),
			"just chosen": func(w *world, s *server) {
				w.removing(s, state.Draining)
			},
		},
		state.Failed: {
			"ours":                failedLaunch,
			"ours, state ignored": all(failedLaunch, ignoring("error")),
			"os-nova's":           all(failedLaunch, byHand),
		},
		state.Ignored: {
			"stopped":                 all(stopped, ignoring("stopped")),
			"os-nova's failed launch": all(failedLaunch, byHand, ignoring("error")),
		},
		state.Unhealthy: {
			"stopped, node not yet down":  inState(cloud.Stopped),
			"in error after it ran":       all(unjoined, inState(cloud.Errored)),
			"in error, with a node":       all(unrecorded, inState(cloud.Errored), func(_ *world, s *server) { s.NeverRan = true }),
			"node down":                   down,
			"node down and ineligible":    all(down, ineligible),
			"not joined in time":          all(unjoined, aged(16*time.Minute)),
			"built for ever":              all(unjoined, inState(cloud.Building)),
			"young, but its node is gone": all(forgotten, aged(time.Minute)),
		},
		state.Booting: {
			"being built":        all(booting, inState(cloud.Building)),
			"not joined yet":     all(unjoined, aged(14*time.Minute)),
			"node initializing":  all(unrecorded, aged(time.Minute), status(drain.Initializing, 0)),
			"of unknown age":     all(unjoined, func(_ *world, s *server) { s.Created = time.Time{} }),
			"namesake went down": all(unrecorded, aged(time.Minute), down),
			"stale mark":         all(booting, retiringMark),
		},
		state.Held: {
			"ineligible":             ineligible,
			"their drain":            theirDrain(drain.DrainRunning, time.Minute),
			"their drain, our mark":  all(theirDrain(drain.DrainComplete, time.Minute), retiringMark),
			"our drain, cancelled":   ourDrain(state.ScaleIn, drain.DrainCanceled, time.Minute),
			"our drain, overridden":  all(drained, lastDrain(func(d *drain.Drain) { d.Overridden = now })),
			"another pool's drain":   all(drained, lastDrain(func(d *drain.Drain) { d.Claim.Pool = "other" })),
			"another server's drain": all(drained, lastDrain(func(d *drain.Drain) { d.Claim.ServerID = "other" })),
		},
		state.Serving: {
			"joined":                 nothing,
			"os-nova's":              byHand,
			"another cluster's mark": otherCluster,
			"migrating":              inState(cloud.Changing),
			"eligible after a drain": all(drained, eligible),
			"stale mark":             retiringMark,
		},
	} {
		for name, row := range rows {
			t.Run(string(want)+"/"+name, func(t *testing.T) {
				w := newWorld()
				w.add("a", row)
				pool := w.merge()
				expect(t, "phase", pool.Servers[0].Phase, want)
				expect(t, "count", pool.Count, counted[want])
			})
		}
	}
}

func TestCount(t *testing.T) {
	for name, row := range map[string]struct {
		build func(*world)
		want  int
	}{
		"an empty pool":         {func(*world) {}, 0},
		"another pool's server": {func(w *world) { w.add("a", func(_ *world, s *server) { s.Pool = "" }) }, 0},
		"a server listed twice": {func(w *world) { w.add("a"); w.servers = append(w.servers, w.servers[0]) }, 1},
		"a pair":                {func(w *world) { w.add("a"); w.add("b", booting, succeeds("a")) }, 1},
		"predecessor retiring":  {func(w *world) { w.add("a", leaving); w.add("b", succeeds("a")) }, 1},
		"predecessor gone":      {func(w *world) { w.add("b", succeeds("a")) }, 1},
		"successor failed":      {func(w *world) { w.add("a"); w.add("b", failedLaunch, succeeds("a")) }, 1},
		"two successors":        {func(w *world) { w.add("a"); w.add("b c", succeeds("a")) }, 2},
		"its own successor":     {func(w *world) { w.add("a", succeeds("a")) }, 1},
		"each other's":          {func(w *world) { w.add("a", succeeds("b")); w.add("b", succeeds("a")) }, 1},
	} {
		w := newWorld()
		row.build(w)
		expect(t, name, w.merge().Count, row.want)
	}
}

func TestReadiness(t *testing.T) {
	building := all(booting, inState(cloud.Building))
	initializing := all(unrecorded, aged(time.Minute), status(drain.Initializing, time.Second))
	deadline := func(d time.Duration) change { return policy(func(p *config.Policy) { p.Drain.Deadline = d }) }
	for name, row := range map[string]struct {
		change change
		cause  string
	}{
		"serving":                   {nothing, ""},
		"being built":               {building, "a is being built"},
		"built for too long":        {all(building, aged(3*time.Minute)), ""},
		"running, not joined":       {booting, ""},
		"initializing":              {initializing, "a is initializing"},
		"initializing, ignored":     {all(initializing, policy(func(p *config.Policy) { p.IgnoreInit = true })), ""},
		"initializing for too long": {all(aged(5*time.Minute), status(drain.Initializing, 3*time.Minute)), ""},
		"registers again and again": {all(initializing, aged(time.Hour)), ""},
		"our drain":                 {leaving, "a is draining"},
		"our drain, ignored":        {all(leaving, policy(func(p *config.Policy) { p.IgnoreDrain = true })), ""},
		"their drain":               {theirDrain(drain.DrainRunning, 14*time.Minute), "a is draining"},
		"their drain, overdue":      {theirDrain(drain.DrainRunning, 16*time.Minute), ""},
		"their drain, long bound":   {all(theirDrain(drain.DrainRunning, 50*time.Minute), deadline(time.Hour)), "a is draining"},
		"their drain, no deadline":  {all(theirDrain(drain.DrainRunning, 20*time.Hour), deadline(0)), ""},
		"their drain, node down":    {all(theirDrain(drain.DrainRunning, time.Minute), down), ""},
		"ineligible":                {ineligible, ""},
		"stopped":                   {stopped, ""},
		"failed":                    {failedLaunch, ""},
		"being deleted":             {inState(cloud.Deleting), ""},
		"successor being built":     {all(building, succeeds("old")), ""},
		"successor initializing":    {all(initializing, succeeds("old")), ""},
		"predecessor draining":      {ourDrain(state.Drifted, drain.DrainRunning, time.Minute), ""},
	} {
		w := newWorld()
		w.add("old")
		w.add("a", row.change)
		expectText(t, name, strings.Join(decide.NotReady(w.merge()), "; "), row.cause)
	}
}

func TestDrift(t *testing.T) {
	has := func(edit func(*cloud.Traits)) change { return func(_ *world, s *server) { edit(&s.Traits) } }
	otherNetwork := has(func(t *cloud.Traits) { t.Networks = []string{"net", "other"} })
	large := has(func(t *cloud.Traits) { t.Size = "large" })
	for name, row := range map[string]struct {
		change change
		want   string
	}{
		"none":                     {nothing, ""},
		"image":                    {oldImage, "image"},
		"size":                     {large, "size"},
		"zone":                     {zone("w"), "zone"},
		"networks":                 {otherNetwork, "networks"},
		"security groups":          {has(func(t *cloud.Traits) { t.SecurityGroups = []string{"other"} }), "security groups"},
		"template":                 {func(w *world, _ *server) { w.Recipe.Template = "new" }, "user-data template"},
		"made by hand":             {all(byHand, oldImage, large), "image,size"},
		"by hand, no template":     {byHand, ""},
		"the cloud does not say":   {has(func(t *cloud.Traits) { *t = cloud.Traits{} }), ""},
		"zone not known":           {zone(""), ""},
		"the policy does not say":  {all(otherNetwork, func(w *world, _ *server) { w.Recipe.Offers[0].Traits.Networks = nil }), ""},
		"the policy names no zone": {all(zone("w"), func(w *world, _ *server) { w.Recipe.ZonesListed = false }), ""},
		"its zone is closed":       {func(w *world, _ *server) { w.Recipe.Offers[0].Closed = "unavailable" }, ""},
		"the second size":          {all(large, func(w *world, _ *server) { w.offer("large", 1, "x") }), ""},
		"another zone's image ID":  {func(w *world, _ *server) { w.Recipe.Offers[1].Traits.Image = "other" }, ""},
		"networks yet to attach":   {all(otherNetwork, func(_ *world, s *server) { s.Marks.Unattached = true }), ""},
		"names did not resolve":    {all(oldImage, func(w *world, _ *server) { w.Recipe = nil }), ""},
	} {
		w := newWorld()
		w.add("a", row.change)
		expect(t, name, strings.Join(w.merge().Servers[0].Drift, ","), row.want)
	}
}

func TestNotes(t *testing.T) {
	for name, row := range map[string]struct {
		change change
		want   string
	}{
		"all is well":   {nothing, ""},
		"a unmatched":   {func(w *world, _ *server) { w.addNode("odd") }, "odd: the node matches no server"},
		"not our class": {func(w *world, _ *server) { w.addNode("odd").Class = "other" }, ""},
		"a stale node":  {func(w *world, _ *server) { w.addNode("odd").Status = drain.Down }, ""},
		"wrong class":   {otherClass, `a: it joined with class "other"`},
		"drift":         {oldImage, "a: it differs from the policy in image"},
		"foreign":       {all(forgotten, otherCluster), "it is not counted"},
		"unhealthy":     {forgotten, "it will not be removed"},
	} {
		w := newWorld()
		w.add("a", row.change)
		var text string
		for _, note := range decide.NotesOn(w.merge()) {
			text += note.Subject + ": " + note.Text + "\n"
		}
		expectText(t, name, text, row.want)
	}
}
