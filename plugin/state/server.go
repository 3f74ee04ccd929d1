package state

import (
	"cmp"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// StoppedByPerson reports whether the server is off, and not through our doing.
func (s *Server) StoppedByPerson() bool {
	return s.PoweredOff() && s.RetiringFor == "" && !s.Marks.Restart
}

// Billed takes a stopped server to cost as much as a running one, since clouds differ and too much is the safer guess.
func (s *Server) Billed() bool {
	return s.State != cloud.Deleting && s.Phase != Failed && s.Phase != Foreign
}

// Server is a server of a pool, with what we make of it.
type Server struct {
	*cloud.Instance
	Node  *drain.Node // nil if none is known to be its own
	Phase Phase
	// AgeRank is its place in the pool's Servers.
	AgeRank int
	// Detail says more about the phase, for people.
	Detail string
	// Memory is never nil in a pool that has been merged.
	Memory *ServerMemory
	// RetiringFor is set while we are retiring it, and Underway while this process is.
	RetiringFor Reason
	Underway    Underway
	// Asked is what a person has asked to become of it, or empty.
	Asked Reason
	// SparedUntil is the end of its sparing, by its mark, by memory and by Nomad's record of a veto.
	SparedUntil time.Time
	// Drift says how it differs from the policy. It is empty without a Recipe.
	Drift []string
	// Predecessor and Successor link two counted servers that count as one.
	Predecessor, Successor *Server
	// Trade is the one that it is part of, or nil. Outgoing is true if it is one of the old servers.
	Trade    *Trade
	Outgoing bool
	// Lookalike is a live node that may run on this server, and that is not known to be any server's.
	Lookalike *drain.Node
	// Forced is true if a person of this cluster has asked for it to go, whatever that costs.
	Forced bool
	// NeverJoined is true if we launched it, and it runs, and has had its time to join.
	NeverJoined bool
	// Coming is true if its room is yet to come.
	Coming bool
	// Closed is true while it only waits for its batch work to end, to save money, and can be reopened for other work.
	Closed bool
	// Unopened is true if its node joined ineligible, and still is after join_timeout.
	Unopened bool
	// Unneeded and Retired say that it is going to leave, for the work's sake or a person's. Only an Outlook has them.
	Unneeded, Retired bool
}

// NodeID is empty if no node is known to be its own.
func (s *Server) NodeID() string {
	if s.Node == nil {
		return ""
	}
	return s.Node.ID
}

// HomeZone is where it is, or else where it was launched for.
func (s *Server) HomeZone() string { return cmp.Or(s.Zone, s.Marks.Zone) }

// AskedByForce reports whether it has been Asked to go, with -force.
func (s *Server) AskedByForce() bool { return s.Asked != "" && s.Forced }

// HasLiveNode reports whether Nomad takes its node to be running. Where the phase tells, this and its like do not read
// the node, since a large pool's nodes do not fit the processor's cache.
func (s *Server) HasLiveNode() bool { return s.Node != nil && (s.Phase == Serving || s.Node.Alive()) }

// PoweredOff reports whether it is stopped or stopping.
func (s *Server) PoweredOff() bool { return s.State == cloud.Stopped || s.State == cloud.Stopping }

// Doomed is true if the server's node will take no more work, whatever Nomad says of it.
func (s *Server) Doomed() bool { return s.Phase == Retiring || s.PoweredOff() }

// Collected is true if the server's node was seen down, and Nomad has since forgotten it.
func (s *Server) Collected() bool { return s.Node == nil && !s.Marks.Down.IsZero() }

// Ailing reports whether the server is unhealthy, or will be if it stays as it is.
func (s *Server) Ailing() bool {
	return s.Phase == Unhealthy || s.Phase == SetAside || s.initializingAgain()
}

func (s *Server) initializingAgain() bool {
	return s.Phase != Serving && s.Marks.Node != "" && s.Node != nil && s.Node.Status == drain.Initializing
}
