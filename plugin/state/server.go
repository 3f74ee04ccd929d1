package state

import (
	"cmp"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// StoppedByPerson reports whether the server is off, and not through our doing.
func (m *Server) StoppedByPerson() bool {
	return m.PoweredOff() && m.RetiringFor == "" && !m.Marks.Restart
}

// Billed takes a stopped server to cost as much as a running one, since clouds differ and too much is the safer guess.
func (m *Server) Billed() bool {
	return m.State != cloud.Deleting && m.Phase != Failed && m.Phase != Foreign
}

// Server is a server of a pool, with what we make of it.
type Server struct {
	*cloud.Instance
	Node  *drain.Node // nil if none is known to be its own
	Phase Phase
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
	// Lookalike is a live node that may run on this server, and that is not known to be any server's.
	Lookalike *drain.Node
	// Forced is true if a person of this cluster has asked for it to go, whatever that costs.
	Forced bool
	// NeverJoined is true if we launched it, and it runs, and has had its time to join.
	NeverJoined bool
	// Coming is true if its room is yet to come.
	Coming bool
	// Unneeded and Retired say that it is going to leave, for the work's sake or a person's. Only an Outlook has them.
	Unneeded, Retired bool
}

// NodeID is empty if no node is known to be its own.
func (m *Server) NodeID() string {
	if m.Node == nil {
		return ""
	}
	return m.Node.ID
}

// HomeZone is where it is, or else where it was launched for.
func (m *Server) HomeZone() string { return cmp.Or(m.Zone, m.Marks.Zone) }

// AskedByForce reports whether it has been Asked to go, with -force.
func (m *Server) AskedByForce() bool { return m.Asked != "" && m.Forced }

// HasLiveNode reports whether Nomad takes its node to be running.
func (m *Server) HasLiveNode() bool { return m.Node != nil && m.Node.Alive() }

// PoweredOff reports whether it is stopped or stopping.
func (m *Server) PoweredOff() bool { return m.State == cloud.Stopped || m.State == cloud.Stopping }

// Doomed is true if the server's node will take no more work, whatever Nomad says of it.
func (m *Server) Doomed() bool { return m.Phase == Retiring || m.PoweredOff() }

// Collected is true if the server's node was seen down, and Nomad has since forgotten it.
func (m *Server) Collected() bool { return m.Node == nil && !m.Marks.Down.IsZero() }

// Ailing reports whether the server is unhealthy, or will be if it stays as it is.
func (m *Server) Ailing() bool {
	return m.Phase == Unhealthy || m.Phase == SetAside || m.initializingAgain()
}

func (m *Server) initializingAgain() bool {
	return m.Marks.Node != "" && m.Node != nil && m.Node.Status == drain.Initializing
}
