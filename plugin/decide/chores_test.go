package decide_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

func TestChores(t *testing.T) {
	unattached := func(_ *world, s *server) { s.Marks.Unattached = true }
	gone := func(w *world, _ *server) { w.servers = nil }
	purging := policy(func(p *config.Policy) { p.Purge = true })
	for name, row := range map[string]struct {
		change change
		want   string
	}{
		"settled":       {nothing, ""},
		"our drain":     {leaving, "finish"},
		"being deleted": {all(leaving, inState(cloud.Deleting)), ""},
		"in hand": {all(leaving, func(w *world, s *server) {
			w.removing(s, state.Draining)
		}), ""},
		"their drain":              {theirDrain(drain.DrainComplete, time.Hour), ""},
		"their drain, our mark":    {all(theirDrain(drain.DrainComplete, time.Hour), retiringMark), "undo"},
		"marked, never drained":    {retiringMark, "undo"},
		"vetoed":                   {all(ourDrain(state.ScaleIn, drain.DrainCanceled, 0), retiringMark), "undo"},
		"vetoed, not on record":    {ourDrain(state.ScaleIn, drain.DrainCanceled, 0), "mark na_spared_until"},
		"vetoed long ago":          {ourDrain(state.ScaleIn, drain.DrainCanceled, 2*time.Hour), ""},
		"an undo cut short":        {all(leaving, undone), "undo"},
		"undone":                   {all(leaving, undone, eligible), ""},
		"a failed launch":          {failedLaunch, "discard"},
		"failed and locked":        {all(failedLaunch, locked), ""},
		"unattached":               {all(booting, unattached), "attach"},
		"unattached, being built":  {all(booting, unattached, inState(cloud.Building)), ""},
		"just joined":              {unrecorded, "mark na_node"},
		"os-nova's":                {byHand, "mark na_cluster na_node"},
		"just joined, and locked":  {all(unrecorded, locked), ""},
		"ignored":                  {all(unrecorded, unattached, inState(cloud.Stopped), ignoring("stopped")), ""},
		"a halt only in memory":    {all(struck(3, 0), func(w *world, s *server) { w.memory.Strikes, s.Marks.Strikes = s.Marks.Strikes, cloud.Strikes{} }), "mark na_strikes"},
		"a halt on record":         {struck(3, 0), ""},
		"a halt that is over":      {all(struck(3, 0), policy(func(p *config.Policy) { p.Digest = "new" })), "mark na_strikes"},
		"a halt, names unresolved": {all(struck(3, 0), func(w *world, _ *server) { w.Recipe = nil }), ""},
		"server gone, node alive":  {all(leaving, gone), "orphan"},
		"server gone, node down":   {all(leaving, gone, down), ""},
		"server gone, purge asked": {all(leaving, gone, down, purging), "orphan"},
		"not ours to purge":        {all(gone, down, purging), ""},
		"another pool's to purge":  {all(leaving, gone, down, purging, lastDrain(func(d *drain.Drain) { d.Claim.Pool = "other" })), ""},
	} {
		w := newWorld()
		w.add("a", row.change)
		chores := decide.ChoresOf(w.merge())
		got := strings.Repeat("finish ", len(chores.Finish)) + strings.Repeat("undo ", len(chores.Undo)) +
			strings.Repeat("discard ", len(chores.Discard)) + strings.Repeat("attach ", len(chores.Attach)) +
			strings.Repeat("orphan ", len(chores.Orphans)) + strings.Repeat("meta ", len(chores.Meta))
		for _, chore := range chores.Marks {
			got += "mark " + strings.Join(slices.Sorted(maps.Keys(chore.Marks.ChangesTo(chore.Wanted))), " ")
		}
		expect(t, name, strings.TrimSpace(got), row.want)
	}
}

func TestMarkOfDeathNeverVouchesForAnotherCluster(t *testing.T) {
	for identity, want := range map[*drain.Identity]string{{Alive: []string{cluster}}: cluster, {}: ""} {
		w := newWorld()
		w.Identity = *identity
		w.add("a", otherCluster, down)
		wanted := decide.ChoresOf(w.merge()).Marks[0].Wanted
		expect(t, "marked down", wanted.Down.IsZero(), false)
		expect(t, "its cluster", wanted.Cluster, want)
	}
}

func TestServerThatWeLaunchedAndThatJoinedAnotherClusterIsLeftAlone(t *testing.T) {
	w := newWorld()
	s := w.add("a", otherCluster, forgotten)
	s.memory.Launched, s.Marks.Down = ago(2*time.Hour), ago(time.Hour)
	w.add("b")
	pool := w.merge()
	expect(t, "phase", pool.Server("id-a").Phase, state.Foreign)
	expect(t, "marks to write", len(decide.ChoresOf(pool).Marks), 0)
	expect(t, "steps", steps(decide.Decide(pool, state.Exactly(1))), "")
}

func TestNodeMeta(t *testing.T) {
	const owned = drain.MetaOwnedKeys
	team := config.NodeMeta{Set: map[string]string{"team": "web"}}
	for name, row := range map[string]struct {
		wanted config.NodeMeta
		change change
		want   string
	}{
		"a new node":           {team, meta("mine", "1"), "team=web " + owned + "=team"},
		"settled":              {team, meta("mine", "1", "team", "web", owned, "team"), ""},
		"changed by hand":      {team, meta("team", "db", owned, "team"), "team=web"},
		"a key is dropped":     {team, meta("team", "web", "tier", "1", owned, "team,tier"), "-tier " + owned + "=team"},
		"all keys are dropped": {config.NodeMeta{}, meta("mine", "1", "team", "web", owned, "team"), "-team -" + owned},
		"unset outright":       {config.NodeMeta{Unset: []string{"mine", "absent"}}, meta("mine", ""), "-mine"},
		"an empty value":       {config.NodeMeta{Set: map[string]string{"team": ""}}, meta(owned, "team"), "team="},
		"a down node":          {team, down, ""},
		"a retiring node":      {team, leaving, ""},
		"another pool's tags":  {config.NodeMeta{}, meta(drain.MetaPool, "other", drain.MetaState, "draining"), ""},
		"stale tags of ours": {
			config.NodeMeta{}, meta(drain.MetaPool, poolName, drain.MetaState, "draining"),
			fmt.Sprintf("-%s -%s -%s", drain.MetaPool, drain.MetaReason, drain.MetaState),
		},
	} {
		w := newWorld()
		w.policy.NodeMeta = row.wanted
		w.add("a", row.change)
		var got []string
		for _, chore := range decide.ChoresOf(w.merge()).Meta {
			for _, key := range slices.Sorted(maps.Keys(chore.Changes)) {
				if value := chore.Changes[key]; value == nil {
					got = append(got, "-"+key)
				} else {
					got = append(got, key+"="+*value)
				}
			}
		}
		expect(t, name, strings.Join(got, " "), row.want)
	}
}
