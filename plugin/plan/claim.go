package plan

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// SparingTime is how long a server is not picked after a person's veto or a refused delete.
const SparingTime = time.Hour

// claimOn returns our claim on the node's latest drain, if it names this server.
func claimOn(node *drain.Node, pool, serverID string) *drain.Claim {
	if node == nil || node.LastDrain == nil {
		return nil
	}
	if claim := node.LastDrain.Claim; claim != nil && claim.Pool == pool && claim.ServerID == serverID {
		return claim
	}
	return nil
}

// undisturbed is true while nobody has cancelled the node's drain or touched its eligibility since.
func undisturbed(node *drain.Node) bool {
	return !node.Eligible && node.LastDrain.Status != drain.DrainCanceled && node.LastDrain.Overridden.IsZero()
}

// Claimed reports whether our drain of the node, for this server, is in force.
func Claimed(node *drain.Node, pool, serverID string) bool {
	claim := claimOn(node, pool, serverID)
	return claim != nil && !claim.Undone && undisturbed(node)
}

// claimedServer returns the server that any pool is retiring through this node, or "".
func claimedServer(node *drain.Node) string {
	if d := node.LastDrain; d != nil && d.Claim != nil && !d.Claim.Undone && undisturbed(node) {
		return d.Claim.ServerID
	}
	return ""
}

// ClaimToUndo returns the claim that keeps the node out of service through our doing, or nil.
// That includes an undo that was cut short.
func ClaimToUndo(node *drain.Node, pool, serverID string) *drain.Claim {
	claim := claimOn(node, pool, serverID)
	if claim == nil || !undisturbed(node) {
		return nil
	}
	return claim
}

// Vetoed reports whether a person cancelled our drain of the node, or overrode it.
func Vetoed(instance *cloud.Instance, node *drain.Node, pool string) bool {
	if claim := claimOn(node, pool, instance.ID); claim != nil {
		return !claim.Undone && !undisturbed(node)
	}
	// A cancel that brings meta of its own wipes ours, and leaves only the server's mark to tell.
	return instance.Marks.Retiring != "" && node != nil && node.LastDrain != nil &&
		node.LastDrain.Claim == nil && node.LastDrain.Status == drain.DrainCanceled
}

func (p *Pool) sparedUntil(m *Member) time.Time {
	until := later(m.Marks.SparedUntil, p.memory.SparedUntil[m.ID])
	if !Vetoed(m.Instance, m.Node, p.policy.Pool.Name) {
		return until
	}
	vetoed := later(m.Node.LastDrain.Updated, m.Node.LastDrain.Overridden)
	if m.Marks.Retiring != "" && !until.After(vetoed) {
		// Nomad does not date every veto, so one that we have yet to record counts from now.
		vetoed = p.now
	}
	// Nomad rounds its times down to the second.
	return later(until, vetoed.Add(SparingTime+time.Second))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
