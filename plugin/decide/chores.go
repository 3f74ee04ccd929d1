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
// each piece is checked against a fresh read before it does harm, so the reading may be a little old.
type Chores struct {
	// Finish lists removals that an earlier process began, and Undo those that no longer hold.
	Finish, Undo []*state.Server
	// CancelDrain lists servers that were protected during their drain, which must end before its deadline stops work.
	CancelDrain []state.PassedOver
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
	for _, s := range p.Servers {
		underway := s.Underway.On()
		switch {
		case s.Phase == state.Foreign:
			continue
		case underway && !s.Underway.Irrevocable && s.State != cloud.Deleting && ServerObjection(s.Instance) != "":
			chores.CancelDrain = append(chores.CancelDrain, state.PassedOver{Server: s, Why: ServerObjection(s.Instance)})
			continue
		case !underway && lingers(p, s):
			chores.Linger = append(chores.Linger, s)
			continue
		case underway || s.State == cloud.Deleting:
			continue
		case s.Phase == state.Retiring:
			chores.Finish = append(chores.Finish, s)
			continue
		case s.Phase == state.Failed:
			if ServerObjection(s.Instance) == "" && !s.SparedUntil.After(p.Now) && WhyUnsafe(p, s) == "" && p.Hold.MayRemove() {
				chores.Discard = append(chores.Discard, s)
			}
			continue
		case state.ClaimToUndo(s.Node, pool, s.ID) != nil || s.Marks.Retiring != state.MarkAfterUndo(s.Instance, s.Node) && (takesMarks(s) || s.PoweredOff()):
			chores.Undo = append(chores.Undo, s)
		case s.Phase == state.Ignored:
			continue
		case NeedsAttach(s.Instance):
			chores.Attach = append(chores.Attach, s)
		}
		if wanted := wantedMarks(p, s, strikes); wanted != s.Marks && (markable(s) || s.Phase == state.SetAside && takesMarks(s)) {
			chores.Marks = append(chores.Marks, MarkChore{s, wanted})
		}
		if changes := metaChanges(p, s); len(changes) > 0 {
			chores.Meta = append(chores.Meta, MetaChore{s, changes})
		}
	}
	chores.Orphans = lists.Filter(p.Index.Claimed, func(node *drain.Node) bool {
		claim := node.LastDrain.Claim
		return claim.Pool == pool && p.Server(claim.ServerID) == nil && (node.Alive() || p.Policy.Purge && p.Policy.Filter.Matches(node))
	})
	return chores
}

func wantedMarks(p *state.Pool, s *state.Server, strikes map[*state.Server]cloud.Strikes) cloud.Marks {
	wanted := s.Marks
	if s.Node != nil && (s.Node.Status == drain.Ready || s.Node.Status == drain.Disconnected) {
		wanted.Node = s.Node.ID
	}
	if state.ShownOurs(p, s) {
		wanted.Cluster = p.Identity.Name(wanted.Cluster)
	}
	wanted.SetAside = s.Phase == state.SetAside
	wanted.WorkFailed = wanted.WorkFailed || s.Memory.WorkFailed
	switch {
	case s.Node == nil:
	case s.Node.Alive() || NodeObjection(s.Node.Meta) != "":
		// Without the mark, a server whose node is collected is never deleted, so protection outlives the node.
		wanted.Down, wanted.DownProtected, wanted.DownData = time.Time{}, false, false
	case s.Marks.Node == s.Node.ID && s.Marks.Down.IsZero():
		wanted.Down = cmp.Or(p.DownSince(s), p.Now)
	case s.Marks.Node == s.Node.ID && s.Node.StatusSince.Truncate(time.Second).After(s.Marks.Down):
		// It was back between two looks, and may have been given data.
		wanted.Down = s.Node.StatusSince
	}
	// Otherwise: a server that was launched for another cluster joins this one, we cannot read our own name, and
	// that cluster takes it for its own and dead. The next look that can read the name writes it.
	if wanted.Down.After(s.Marks.Down) && !p.Identity.Known() {
		wanted.Cluster = ""
	}
	// The node's next drain wipes Nomad's record of a veto. Undoing a removal writes this mark itself.
	if until := s.SparedUntil; until.After(p.Now) && until.After(wanted.SparedUntil) && s.Marks.Retiring == "" {
		wanted.SparedUntil = until
	}
	if until := state.UnrecordedVeto(p, s); !until.IsZero() && s.Marks.Request != "" && s.Marks.Retiring == "" {
		wanted.Request, wanted.Force, wanted.SparedUntil = "", "", until
	}
	if record, ok := strikes[s]; ok {
		wanted.Strikes = record
	}
	return wanted
}

func lingers(p *state.Pool, s *state.Server) bool {
	since := s.Memory.DeletingSince
	return s.State == cloud.Deleting && !since.IsZero() && p.Now.Sub(since) > LingerTime
}

func markable(s *state.Server) bool { return s.Phase.Counted() && takesMarks(s) }

func takesMarks(s *state.Server) bool {
	return !s.Locked && (s.State == cloud.Running || s.State == cloud.Stopped)
}
