package decide

import (
	"cmp"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// LingerTime is how long a deletion may take before it is asked for again.
const LingerTime = 10 * time.Minute

// Chores is the work that is half done or overdue. None of it changes the count that was asked for, and
// each piece is checked against a fresh read before it does harm, so the snapshot may be a little old.
type Chores struct {
	// Finish lists removals that an earlier process began, and Undo those that no longer hold.
	Finish, Undo []*state.Server
	// CancelDrain lists servers that were protected during their drain, which must end before its deadline stops work.
	CancelDrain []state.Spared
	// Discard lists failed launches, and Attach the new servers that still lack something.
	Discard, Attach []*state.Server
	// Linger lists servers whose deletion has stalled. Asking again ends it once the cloud knows their host to be dead.
	Linger []*state.Server
	Marks  []MarkChore
	Meta   []MetaChore
	// Orphans lists the nodes that we drained for a server that is no longer in the pool.
	Orphans []*drain.Node
}

// MarkChore is a server whose marks are out of date.
type MarkChore struct {
	*state.Server
	Wanted cloud.Marks
}

// ChoresOf returns what the pool's worker has to do, besides replacing.
func ChoresOf(p *state.Pool) (chores Chores) {
	pool, strikes := p.Name, strikeChores(p)
	for _, m := range p.Servers {
		underway := m.Underway.On()
		switch {
		case m.Phase == state.Foreign:
			continue
		case underway && !m.Underway.Committed && m.State != cloud.Deleting && ServerObjection(m.Instance) != "":
			chores.CancelDrain = append(chores.CancelDrain, state.Spared{Server: m, Why: ServerObjection(m.Instance)})
			continue
		case !underway && lingers(p, m):
			chores.Linger = append(chores.Linger, m)
			continue
		case underway || m.State == cloud.Deleting:
			continue
		case m.Phase == state.Retiring:
			chores.Finish = append(chores.Finish, m)
			continue
		case m.Phase == state.Failed:
			if ServerObjection(m.Instance) == "" && !m.SparedUntil.After(p.Now) && WhyUnsafe(p, m) == "" && p.Hold.MayRemove() {
				chores.Discard = append(chores.Discard, m)
			}
			continue
		case state.ClaimToUndo(m.Node, pool, m.ID) != nil || m.Marks.Retiring != state.MarkAfterUndo(m.Instance, m.Node) && (takesMarks(m) || m.PoweredOff()):
			chores.Undo = append(chores.Undo, m)
		case m.Phase == state.Ignored:
			continue
		case NeedsAttach(m.Instance):
			chores.Attach = append(chores.Attach, m)
		}
		if wanted := wantedMarks(p, m, strikes); wanted != m.Marks && (markable(m) || m.Phase == state.SetAside && takesMarks(m)) {
			chores.Marks = append(chores.Marks, MarkChore{m, wanted})
		}
		if changes := metaChanges(p, m); len(changes) > 0 {
			chores.Meta = append(chores.Meta, MetaChore{m, changes})
		}
	}
	chores.Orphans = lists.Filter(p.Index.Claimed, func(node *drain.Node) bool {
		claim := node.LastDrain.Claim
		return claim.Pool == pool && p.Server(claim.ServerID) == nil && (node.Alive() || p.Policy.Purge && p.Policy.Filter.Matches(node))
	})
	return chores
}

func wantedMarks(p *state.Pool, m *state.Server, strikes map[*state.Server]cloud.Strikes) cloud.Marks {
	wanted := m.Marks
	if m.Node != nil && (m.Node.Status == drain.Ready || m.Node.Status == drain.Disconnected) {
		wanted.Node = m.Node.ID
	}
	if state.ShownOurs(p, m) {
		wanted.Cluster = p.Identity.Name(wanted.Cluster)
	}
	wanted.SetAside = m.Phase == state.SetAside
	wanted.WorkFailed = wanted.WorkFailed || m.Memory.WorkFailed
	switch {
	case m.Node == nil:
	case m.Node.Alive() || NodeObjection(m.Node.Meta) != "":
		// Without the mark, a server whose node is collected is never deleted, so protection outlives the node.
		wanted.Down, wanted.DownProtected, wanted.DownData = time.Time{}, false, false
	case m.Marks.Node == m.Node.ID && m.Marks.Down.IsZero():
		wanted.Down = cmp.Or(p.DownSince(m), p.Now)
	case m.Marks.Node == m.Node.ID && m.Node.StatusSince.Truncate(time.Second).After(m.Marks.Down):
		// It was back between two looks, and may have been given data.
		wanted.Down = m.Node.StatusSince
	}
	// The node's next drain wipes Nomad's record of a veto. Undoing a removal writes this mark itself.
	if until := m.SparedUntil; until.After(p.Now) && until.After(wanted.SparedUntil) && m.Marks.Retiring == "" {
		wanted.SparedUntil = until
	}
	if until := state.UnrecordedVeto(p, m); !until.IsZero() && m.Marks.Request != "" && m.Marks.Retiring == "" {
		wanted.Request, wanted.Force, wanted.SparedUntil = "", "", until
	}
	if record, ok := strikes[m]; ok {
		wanted.Strikes = record
	}
	return wanted
}

func lingers(p *state.Pool, m *state.Server) bool {
	since := m.Memory.DeletingSince
	return m.State == cloud.Deleting && !since.IsZero() && p.Now.Sub(since) > LingerTime
}

func markable(m *state.Server) bool { return m.Phase.Counted() && takesMarks(m) }

func takesMarks(m *state.Server) bool {
	return !m.Locked && (m.State == cloud.Running || m.State == cloud.Stopped)
}
