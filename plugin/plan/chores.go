package plan

import (
	"cmp"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// LingerTime is how long a deletion may take before it is asked for again.
const LingerTime = 10 * time.Minute

// Chores is the work that is half done or overdue. None of it changes the count that was asked for, and
// each piece is checked against a fresh read before it does harm, so the snapshot may be a little old.
type Chores struct {
	// Finish lists retirements that an earlier process began, and Undo those that no longer hold.
	Finish, Undo []*Member
	// CancelDrain lists servers that were protected during their drain, which must end before its deadline stops work.
	CancelDrain []Spared
	// Discard lists failed launches, and Attach the new servers that still lack something.
	Discard, Attach []*Member
	// Linger lists servers whose deletion has stalled. Asking again ends it once the cloud knows their host to be dead.
	Linger []*Member
	Marks  []MarkChore
	Meta   []MetaChore
	// Orphans lists the nodes that we drained for a server that is no longer in the pool.
	Orphans []*drain.Node
}

// MarkChore is a server whose marks are out of date.
type MarkChore struct {
	*Member
	Wanted cloud.Marks
}

// Chores returns what the pool's worker has to do, besides replacing.
func (p *Pool) Chores() (chores Chores) {
	pool, strikes := p.policy.Pool.Name, p.strikeChores()
	for _, m := range p.Members {
		retirement, underway := p.memory.Underway[m.ID]
		switch {
		case m.Phase == Foreign:
			continue
		case underway && !retirement.Committed && m.State != cloud.Deleting && ServerObjection(m.Instance) != "":
			chores.CancelDrain = append(chores.CancelDrain, Spared{m, ServerObjection(m.Instance)})
			continue
		case !underway && p.lingers(m):
			chores.Linger = append(chores.Linger, m)
			continue
		case underway || m.State == cloud.Deleting:
			continue
		case m.Phase == Retiring:
			chores.Finish = append(chores.Finish, m)
			continue
		case m.Phase == Failed:
			if ServerObjection(m.Instance) == "" && !p.SparedUntil(m).After(p.now) && p.WhyUnsafe(m) == "" && p.Hold().MayRemove() {
				chores.Discard = append(chores.Discard, m)
			}
			continue
		case ClaimToUndo(m.Node, pool, m.ID) != nil || m.Marks.Retiring != MarkAfterUndo(m.Instance, m.Node) && (takesMarks(m) || m.poweredOff()):
			chores.Undo = append(chores.Undo, m)
		case m.Phase == Ignored:
			continue
		case NeedsAttach(m.Instance):
			chores.Attach = append(chores.Attach, m)
		}
		if wanted := p.wantedMarks(m, strikes); wanted != m.Marks && (markable(m) || m.Phase == SetAside && takesMarks(m)) {
			chores.Marks = append(chores.Marks, MarkChore{m, wanted})
		}
		if changes := p.metaChanges(m); len(changes) > 0 {
			chores.Meta = append(chores.Meta, MetaChore{m, changes})
		}
	}
	chores.Orphans = keep(p.Index.claimed, func(node *drain.Node) bool {
		claim := node.LastDrain.Claim
		return claim.Pool == pool && p.byID[claim.ServerID] == nil && (node.Alive() || p.policy.Purge && p.policy.Filter.Matches(node))
	})
	return chores
}

func (p *Pool) wantedMarks(m *Member, strikes map[*Member]cloud.Strikes) cloud.Marks {
	wanted := m.Marks
	if m.Node != nil && (m.Node.Status == drain.Ready || m.Node.Status == drain.Disconnected) {
		wanted.Node = m.Node.ID
	}
	if p.shownOurs(m) {
		wanted.Cluster = p.cluster.Name(wanted.Cluster)
	}
	wanted.SetAside = m.Phase == SetAside
	wanted.WorkFailed = wanted.WorkFailed || p.memory.WorkFailed[m.ID]
	switch {
	case m.Node == nil:
	case m.Node.Alive() || NodeObjection(m.Node.Meta) != "":
		// Without the mark, a server whose node is collected is never deleted, so protection outlives the node.
		wanted.Down, wanted.DownProtected, wanted.DownData = time.Time{}, false, false
	case m.Marks.Node == m.Node.ID && m.Marks.Down.IsZero():
		wanted.Down = cmp.Or(p.downSince(m), p.now)
	case m.Marks.Node == m.Node.ID && m.Node.StatusSince.Truncate(time.Second).After(m.Marks.Down):
		// It was back between two looks, and may have been given data.
		wanted.Down = m.Node.StatusSince
	}
	// The node's next drain wipes Nomad's record of a veto. Undoing a retirement writes this mark itself.
	if until := p.SparedUntil(m); until.After(p.now) && until.After(wanted.SparedUntil) && m.Marks.Retiring == "" {
		wanted.SparedUntil = until
	}
	if until := p.UnrecordedVeto(m); !until.IsZero() && m.Marks.Request != "" && m.Marks.Retiring == "" {
		wanted.Request, wanted.Force, wanted.SparedUntil = "", "", until
	}
	if record, ok := strikes[m]; ok {
		wanted.Strikes = record
	}
	return wanted
}

func (p *Pool) lingers(m *Member) bool {
	since, seen := p.memory.DeletingSince[m.ID]
	return m.State == cloud.Deleting && seen && p.now.Sub(since) > LingerTime
}

func markable(m *Member) bool { return m.Phase.Counted() && takesMarks(m) }

func takesMarks(m *Member) bool {
	return !m.Locked && (m.State == cloud.Running || m.State == cloud.Stopped)
}
