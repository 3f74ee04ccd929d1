package lifecycle

import (
	"cmp"
	"errors"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// The pure half of the delete check. Each function returns nil if the removal may go on, a keptError if the server
// must stay, or one of these.
var (
	errNotYet      = errors.New("not yet")
	errSelfDrained = errors.New("the client has drained itself")
)

// keptError ends a removal with the server staying.
type keptError struct {
	why string
	// spare keeps the server from being picked for an hour, and pickAgain lets it be picked at once.
	spare, pickAgain bool
	// setback is true if the work keeps it, which is a trouble for as long as it is spared.
	setback bool
	// undone is true if the removal's drain is over already.
	undone bool
}

func (k *keptError) Error() string { return "it was kept, because " + k.why }

// IsKept reports whether a removal has ended with its server staying.
func IsKept(err error) bool {
	_, kept := errors.AsType[*keptError](err)
	return kept
}

// keep returns nil for no objection.
func keep(objection string) error {
	if objection == "" {
		return nil
	}
	return &keptError{why: objection}
}

// checkUnchanged compares the node that the plan chose with a read just before the drain.
func checkUnchanged(planned, node *drain.Node) error {
	switch {
	case node == nil || node.Alive() != planned.Alive():
		return &keptError{why: "its node has just changed", pickAgain: true}
	case node.Draining() || node.Eligible != planned.Eligible:
		return keep("someone else has just drained its node or changed its eligibility")
	case node.LastDrain != nil && (planned.LastDrain == nil || !node.LastDrain.Started.Equal(planned.LastDrain.Started)):
		// Otherwise: a listing is slow, a second process drains the node, a person vetoes that, and we drain it again.
		return &keptError{why: "its node has just been drained and put back", pickAgain: true}
	case gainedVolume(planned, node):
		return &keptError{why: "its node has just been given a volume", pickAgain: true}
	}
	return keep(decide.NodeObjection(node.Meta))
}

// gainedVolume reports whether a node that was rated has to be rated again.
func gainedVolume(rated, node *drain.Node) bool {
	return slices.ContainsFunc(node.HostVolumes, func(v drain.HostVolume) bool { return !slices.Contains(rated.HostVolumes, v) })
}

func checkClaim(node *drain.Node, claim drain.Claim) error {
	switch {
	case node == nil:
		return nil
	case state.SelfDrained(node):
		return cmp.Or(keep(decide.NodeObjection(node.Meta)), errSelfDrained)
	case state.Claimed(node, claim.Pool, claim.ServerID):
		return keep(decide.NodeObjection(node.Meta))
	case node.LastDrain != nil && node.LastDrain.Claim != nil && node.LastDrain.Claim.Undone:
		return &keptError{why: "another process has given it back", undone: true}
	}
	return &keptError{why: "someone cancelled or took over its drain", spare: true}
}

// checkLastRead gives the final word on a node that was alive and drained. It must still be alive. Otherwise: it is cut
// off, Nomad gives its running tasks up as lost, we find no work left, and the check for a partition is never made.
func checkLastRead(rated, node *drain.Node, claim drain.Claim) error {
	if err := checkClaim(node, claim); err != nil {
		return err
	}
	if node == nil || !node.Alive() || node.LastDrain.Status != drain.DrainComplete || gainedVolume(rated, node) {
		return errNotYet
	}
	return nil
}

func checkServer(server *cloud.Instance, pool string) error {
	if server.Pool != pool {
		return keep("it no longer carries the pool's mark")
	}
	return keep(decide.ServerObjection(server))
}

// checkUndrained judges a server whose node, if it had one with this ID, was down or unknown a moment ago.
func checkUndrained(pool *state.Pool, m *state.Server, nodeID string, claim drain.Claim) error {
	if m.State == cloud.Deleting {
		return nil
	}
	sameNode := m.Node != nil && m.Node.ID == nodeID
	if err := checkClaim(m.Node, claim); sameNode && err != nil {
		return err
	}
	switch {
	case m.Node == nil && nodeID != "" && m.State != cloud.Stopped && m.State != cloud.Stopping:
		return keep("Nomad no longer knows its node, which may be about to register again")
	case m.Node == nil || !m.Node.Alive():
		return cmp.Or(checkServer(m.Instance, claim.Pool), keep(decide.WhyUnsafe(pool, m)))
	case sameNode:
		return errNotYet
	}
	return &keptError{why: "it has just joined", pickAgain: true}
}
