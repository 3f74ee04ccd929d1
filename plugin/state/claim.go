package state

import (
	"cmp"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// sparingTime is how long a server is not picked after a person's veto or a refused delete.
const sparingTime = time.Hour

// markUndone takes the reason's place in the mark of a server that was kept while Nomad did not know its node.
// It retires nothing, but a veto is still seen if the node comes into view. It is a stored format.
const markUndone = "undone"

// MarkAfterUndo returns what is left of the server's Retiring mark once its removal is undone.
func MarkAfterUndo(instance *cloud.Instance, node *drain.Node) string {
	if node == nil && instance.Marks.Node != "" && instance.Marks.Retiring != "" {
		return markUndone
	}
	return ""
}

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
	if claim == nil || !undisturbed(node) || claim.Undone && claim.WasIneligible && !node.Draining() {
		return nil
	}
	return claim
}

// SelfDrained reports whether the client drained itself as it shut down, and nobody has touched the node since.
func SelfDrained(node *drain.Node) bool {
	return node != nil && node.LastDrain != nil && node.LastDrain.OnShutdown && undisturbed(node)
}

// LostClaim returns the claim that a client wiped by draining itself while we were retiring its server, or nil.
func LostClaim(instance *cloud.Instance, node *drain.Node, pool string) *drain.Claim {
	marks := instance.Marks
	if !SelfDrained(node) || marks.Retiring == "" || marks.Retiring == markUndone {
		return nil
	}
	return &drain.Claim{Pool: pool, ServerID: instance.ID, Reason: marks.Retiring, WasIneligible: marks.WasIneligible}
}

// ShutDownByUs reports whether the server is off or being deleted, and its marks say that this may be our doing.
func ShutDownByUs(instance *cloud.Instance) bool {
	off := instance.State == cloud.Stopped || instance.State == cloud.Stopping
	return off && instance.Marks.Restart || instance.State == cloud.Deleting
}

// RemovalInForce reports whether a process of ours is removing the server, by what its node and its marks show.
func RemovalInForce(instance *cloud.Instance, node *drain.Node, pool string) bool {
	return Claimed(node, pool, instance.ID) || ShutDownByUs(instance) && LostClaim(instance, node, pool) != nil
}

// ClaimFor returns the claim that the removal's drain carries, or is to carry.
func ClaimFor(r Removal, pool string) drain.Claim {
	claim := drain.Claim{Pool: pool, ServerID: r.ID, Reason: string(r.Reason), WasIneligible: r.Node != nil && !r.Node.Eligible}
	claim.Saving, claim.Forced = r.Motive == ForMoney, r.Motive == ByForce
	if earlier := cmp.Or(claimOn(r.Node, pool, r.ID), LostClaim(r.Instance, r.Node, pool)); earlier != nil && r.RetiringFor != "" {
		// A drain that is resumed keeps its rules, as it would have without the break.
		claim.WasIneligible, claim.Saving, claim.Forced = earlier.WasIneligible, earlier.Saving, earlier.Forced
	}
	return claim
}

// Vetoed reports whether a person cancelled our drain of the node, or overrode it.
func Vetoed(instance *cloud.Instance, node *drain.Node, pool string) bool {
	if claim := claimOn(node, pool, instance.ID); claim != nil {
		return !claim.Undone && !undisturbed(node)
	}
	// A person's own drain meta wipes ours, and leaves only the server's mark to tell.
	return instance.Marks.Retiring != "" && node != nil && node.LastDrain != nil && node.LastDrain.Claim == nil && !SelfDrained(node)
}

// vetoedLately is true for a veto whose hour has not passed, or that the server's marks have yet to record.
func vetoedLately(p *Pool, s *Server) bool {
	if !Vetoed(s.Instance, s.Node, p.Policy.Pool.Name) {
		return false
	}
	d := s.Node.LastDrain
	return s.Marks.Retiring != "" || sparingEnd(later(d.Updated, d.Overridden)).After(p.Now)
}

func sparedUntil(p *Pool, s *Server) time.Time {
	until := later(s.Marks.SparedUntil, s.Memory.SparedUntil)
	if !Vetoed(s.Instance, s.Node, p.Policy.Pool.Name) {
		return until
	}
	d := s.Node.LastDrain
	vetoed := later(d.Updated, d.Overridden)
	dated := d.Claim != nil && (d.Status == drain.DrainCanceled || !d.Overridden.IsZero())
	if dated || until.After(vetoed) {
		// A sparing that began before it must not cut its hour short.
		return later(until, sparingEnd(vetoed))
	}
	// Nomad does not date every veto, so one that we have yet to record counts from now.
	return sparingEnd(p.Now)
}

// sparingEnd returns the end of a sparing that begins then. Marks and Nomad keep whole seconds, so it rounds up.
func sparingEnd(from time.Time) time.Time {
	return from.Add(sparingTime + time.Second).Truncate(time.Second)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
