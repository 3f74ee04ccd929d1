package lifecycle

import (
	"errors"
	"fmt"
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
	now      = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	ourClaim = drain.Claim{Pool: "workers", ServerID: "s", Reason: string(state.ScaleIn)}
)

func drainedByUs(status drain.DrainStatus) *drain.Node {
	return &drain.Node{Status: drain.Ready, LastDrain: &drain.Drain{Status: status, Updated: now, Claim: new(ourClaim)}}
}

func drainedByItself(status drain.DrainStatus) *drain.Node {
	return &drain.Node{Status: drain.Ready, LastDrain: &drain.Drain{Status: status, OnShutdown: true}}
}

func down(node *drain.Node) *drain.Node {
	node.Status = drain.Down
	return node
}

// names lists those that hold.
func names(holds ...any) string {
	var held []string
	for i := 0; i < len(holds); i += 2 {
		if holds[i+1] == true {
			held = append(held, fmt.Sprint(holds[i]))
		}
	}
	return strings.Join(held, ", ")
}

func TestUndoing(t *testing.T) {
	ours := func(g *giveBack) { g.ownsDrain = true }
	resumed := func(*giveBack) {}
	mayHaveStopped := func(g *giveBack) { g.server.Marks.Restart = true }
	for name, row := range map[string]struct {
		node   *drain.Node
		change func(*giveBack)
		want   string
	}{
		"our own drain":            {drainedByUs(drain.DrainRunning), ours, ""},
		"another process's drain":  {drainedByUs(drain.DrainRunning), func(g *giveBack) { g.spare = true }, "leave the drain"},
		"a refused delete":         {drainedByUs(drain.DrainComplete), func(g *giveBack) { g.ownsDrain, g.spare = true, true }, "spare"},
		"a veto":                   {drainedByUs(drain.DrainCanceled), resumed, "spare, withdraw the request"},
		"a veto that was recorded": {drainedByUs(drain.DrainCanceled), func(g *giveBack) { g.server.Marks.Retiring = "" }, ""},
		"a node that is not known": {nil, resumed, "leave a mark"},
		"our stop":                 {drainedByItself(drain.DrainRunning), func(g *giveBack) { g.stopped = true }, "retake"},
		"our stop, before a crash": {drainedByItself(drain.DrainComplete), mayHaveStopped, "retake"},
		"a shutdown under way":     {drainedByItself(drain.DrainRunning), mayHaveStopped, "leave the drain"},
		"a server we never stop":   {drainedByItself(drain.DrainComplete), resumed, ""},
		"our stop of a node that a person held": {
			drainedByItself(drain.DrainComplete), func(g *giveBack) { g.stopped, g.claim.WasIneligible = true, true }, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := &cloud.Instance{Ref: cloud.Ref{ID: "s"}, Marks: cloud.Marks{Node: "n", Retiring: ourClaim.Reason, Request: "retire"}}
			g := &giveBack{ref: server.Ref, server: server, effects: effects{claim: ourClaim}}
			row.change(g)
			u := planUndoing(g, row.node, ourClaim.Pool)
			writes := !u.leaveDrain
			got := names("spare", u.spare, "withdraw the request", writes && u.marks.Request == "", "leave a mark", writes && u.marks.Retiring != "",
				"leave the drain", u.leaveDrain, "retake", u.retake != nil)
			if got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
			if u.retake != nil && (!u.retake.Undone || u.retake.ServerID != "s") || u.marks.Restart {
				t.Errorf("a crash would take this for a removal: %+v and %+v", u.retake, u.marks)
			}
		})
	}
}

func TestFateOfAnOrphan(t *testing.T) {
	policy := &config.Policy{Pool: cloud.PoolSpec{Name: "workers"}}
	elsewhere := &config.Policy{Pool: policy.Pool, Filter: config.Filter{Class: "other"}}
	const late = decide.LingerTime + time.Second
	for name, row := range map[string]struct {
		node   *drain.Node
		server *cloud.Instance
		policy *config.Policy
		after  time.Duration
		want   orphanFate
	}{
		"its server left the pool":      {drainedByUs(drain.DrainRunning), &cloud.Instance{State: cloud.Running}, policy, 0, giveOrphanBack},
		"its server is being deleted":   {down(drainedByUs(drain.DrainComplete)), &cloud.Instance{State: cloud.Deleting}, policy, 0, leaveOrphan},
		"its server was only unlisted":  {down(drainedByUs(drain.DrainComplete)), &cloud.Instance{Pool: "workers"}, policy, 0, leaveOrphan},
		"it is down":                    {down(drainedByUs(drain.DrainComplete)), nil, policy, 0, purgeOrphan},
		"it has yet to go down":         {drainedByUs(drain.DrainComplete), nil, policy, 0, leaveOrphan},
		"it lives on":                   {drainedByUs(drain.DrainComplete), nil, policy, late, warnOfOrphan},
		"it still drains":               {drainedByUs(drain.DrainRunning), nil, policy, late, leaveOrphan},
		"it lives on, in another class": {drainedByUs(drain.DrainComplete), nil, elsewhere, late, leaveOrphan},
	} {
		if got := fateOf(row.node, row.server, row.policy, now.Add(row.after)); got != row.want {
			t.Errorf("%s: got %d, want %d", name, got, row.want)
		}
	}
}

func TestLastReadBeforeADelete(t *testing.T) {
	for name, row := range map[string]struct {
		node *drain.Node
		want string
	}{
		"drained":           {drainedByUs(drain.DrainComplete), "go on"},
		"draining again":    {drainedByUs(drain.DrainRunning), "wait"},
		"gone down":         {down(drainedByUs(drain.DrainComplete)), "wait"},
		"purged":            {nil, "wait"},
		"vetoed":            {drainedByUs(drain.DrainCanceled), "keep"},
		"drained by itself": {drainedByItself(drain.DrainComplete), "reclaim"},
	} {
		err := checkLastRead(row.node, row.node, ourClaim)
		if got := names("go on", err == nil, "wait", errors.Is(err, errNotYet), "keep", IsKept(err), "reclaim", errors.Is(err, errSelfDrained)); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestAttempt(t *testing.T) {
	for name, row := range map[string]struct {
		attempt
		want string
	}{
		"a success":            {attempt{id: "s"}, ""},
		"nothing was sent":     {attempt{}, ""},
		"a slow build":         {attempt{id: "s", err: errors.New("slow")}, "falls short"},
		"a full zone":          {attempt{err: offerFailure{cloud.ErrNoCapacity}, probe: true}, ""},
		"a full quota":         {attempt{err: cloud.ErrQuota}, "falls short, halts"},
		"a lost create":        {attempt{err: errVanished}, ""},
		"a second lost create": {attempt{err: errVanished, lostBefore: 1}, "blames the zone"},
		"a third lost create":  {attempt{err: errVanished, lostBefore: 2}, "blames the zone, falls short, halts"},
		"a lost probe":         {attempt{err: errVanished, probe: true}, "blames the zone, falls short, halts"},
	} {
		if got := names("blames the zone", row.blamesZone(), "falls short", row.fallsShort(), "halts", row.halts()); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestNodeThatGainsAVolumeIsRatedAgain(t *testing.T) {
	volumes := []drain.HostVolume{{Name: "data", ID: "new"}}
	planned := drain.Node{Status: drain.Ready, Eligible: true}
	read := planned
	read.HostVolumes = volumes
	if err := checkUnchanged(&planned, &read); !IsKept(err) {
		t.Errorf("before the drain: got %v, want it kept", err)
	}
	rated := drain.Node{Status: drain.Ready, LastDrain: &drain.Drain{Status: drain.DrainComplete, Claim: &ourClaim}}
	read = rated
	read.HostVolumes = volumes
	if err := checkLastRead(&rated, &read, ourClaim); !errors.Is(err, errNotYet) {
		t.Errorf("before the delete: got %v, want another check", err)
	}
}
