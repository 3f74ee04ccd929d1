package nomadsim

import (
	"maps"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Node is the truth about a node, read without a request.
type Node struct {
	ID, Name string
	Status   drain.Status
	Eligible bool
	// PoweredOff is true from PowerOff on, which is before Status shows it.
	PoweredOff bool
	// Drain and DrainMeta are its latest drain's. They are empty if it was never drained.
	Drain     drain.DrainStatus
	DrainMeta map[string]string
	// Meta is the client's own, which the servers learn late.
	Meta map[string]string
	// Running is the work whose tasks really run, whatever the servers believe.
	Running []Allocation
	// Leftovers names the disks that are yet to be copied from it, and the CSI volumes that are claimed on it.
	Leftovers []string
}

// Allocation is one whose task runs, or is about to.
type Allocation struct {
	ID, Name string
	Job      drain.JobKey
	Type     JobType
	Stopping bool
	Version  uint64
	// Healthy is true of a service that has had a good verdict.
	Healthy bool
}

// Nodes returns those that Nomad knows, in the order in which they were added.
func (s *Sim) Nodes() []Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Node
	for _, n := range s.nodeOrder {
		if !n.purged {
			all = append(all, n.truth())
		}
	}
	return all
}

// Node returns one, and whether Nomad knows it.
func (s *Sim) Node(nodeID string) (truth Node, known bool) {
	s.withNode(nodeID, func(n *node) { truth, known = n.truth(), true })
	return truth, known
}

// Unplaced is the number of allocations that were stopped or lost, and have found no other node.
func (s *Sim) Unplaced() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.unplaced)
}

func (n *node) truth() Node {
	truth := Node{
		ID: n.id, Name: n.Name, Status: n.status, Eligible: n.eligible, PoweredOff: n.client == clientOff,
		Meta: maps.Clone(n.liveMeta), Running: n.running(), Leftovers: n.leftovers(),
	}
	if n.lastDrain != nil {
		truth.Drain, truth.DrainMeta = n.lastDrain.Status, maps.Clone(n.lastDrain.Meta)
	}
	return truth
}

func (n *node) running() []Allocation {
	var running []Allocation
	for _, a := range n.allocations {
		if a.alive {
			running = append(running, Allocation{a.id, a.name, a.job.key(), a.job.Type, a.stopping, a.job.version, a.healthy()})
		}
	}
	return running
}
