package lifecycle

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// undoing is what giving a server back does about its node and its marks.
type undoing struct {
	marks cloud.Marks
	// vetoed is true if it is spared for a person's veto.
	spare, vetoed bool
	// leaveDrain is true if the node's drain is not this give-back's to end.
	leaveDrain bool
	// retake is the claim that a client's own drain must carry before it can be undone, or nil.
	retake *drain.Claim
}

// planUndoing is the pure half of a give-back. node is a fresh read, and nil if Nomad does not know it.
func planUndoing(g *giveBack, node *drain.Node, pool string) undoing {
	if !g.ownsDrain && state.Claimed(node, pool, g.ref.ID) {
		return undoing{leaveDrain: true}
	}
	vetoed := state.Vetoed(g.server, node, pool)
	u := undoing{marks: g.server.Marks, spare: g.spare || vetoed && g.server.Marks.Retiring != ""}
	u.marks.Retiring, u.marks.Restart, u.marks.WasIneligible = state.MarkAfterUndo(g.server, node), false, false
	if u.vetoed = vetoed && u.spare; u.vetoed {
		u.marks.Request, u.marks.Force = "", "" // or the drain would only begin again in an hour
	}
	lost := state.LostClaim(g.server, node, pool)
	switch {
	case g.shutDown() && state.SelfDrained(node):
		lost = new(g.claim)
	case !g.server.Marks.Restart:
		return u // we never stop this server, so its client's drain is none of our doing
	case lost != nil && node.Draining() && !g.started:
		u.leaveDrain = true // someone else is shutting it down, and its drain must run to its end
		return u
	}
	if lost != nil && !lost.WasIneligible {
		lost.Undone = true
		u.retake = lost
	}
	return u
}

// orphanFate is what becomes of a node that we drained for a server that has since left the pool.
type orphanFate int

const (
	leaveOrphan orphanFate = iota
	giveOrphanBack
	purgeOrphan
	// It is not made eligible, since a pool of the same name in another cloud may be retiring it.
	warnOfOrphan
)

// fateOf takes a fresh read of the server, which is nil if that is gone.
func fateOf(node *drain.Node, server *cloud.Instance, policy *config.Policy, now time.Time) orphanFate {
	switch {
	case server != nil && server.Pool != policy.Pool.Name && server.State != cloud.Deleting:
		return giveOrphanBack
	case server != nil:
		return leaveOrphan
	case !node.Alive():
		return purgeOrphan
	case policy.Filter.Matches(node) && !node.Draining() && now.Sub(node.LastDrain.Updated) > decide.LingerTime:
		return warnOfOrphan
	}
	return leaveOrphan
}
