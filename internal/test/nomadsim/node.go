package nomadsim

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// NodeSpec describes a client. Every field has a default.
type NodeSpec struct {
	Name string
	// Hostname is the attribute unique.hostname. The default is Name.
	Hostname                    string
	Datacenter, Class, NodePool string
	// Address is an IP address. The default is 127.0.0.1, which matches no server.
	Address          string
	Attributes, Meta map[string]string
	// Capacity defaults to 4000 MHz, 8 GB of memory and 100 GB of disk.
	Capacity drain.Resources
	// HostVolumes are the static ones. See AddHostVolume.
	HostVolumes []drain.HostVolume
	Devices     []drain.Device
	// Startup is that of the services and batch work that are placed on it, as with a bad image.
	Startup Startup
	// Ineligible has it register so, as with default_ineligible. That leaves no event.
	Ineligible bool
	// Initializing keeps it so until SetStatus.
	Initializing bool
	// DrainOnShutdown is the client's drain_on_shutdown, with leave_on_terminate. See ShutDown.
	DrainOnShutdown bool
}

type clientState int

const (
	clientRunning clientState = iota
	clientFrozen
	clientOff
)

type node struct {
	NodeSpec
	id string

	// What the machine knows.
	client      clientState
	silences    int // tells the current silence from earlier ones
	liveMeta    map[string]string
	metaPending bool
	allocations []*allocation

	// What the servers know.
	purged                   bool
	createIndex, modifyIndex uint64
	status                   drain.Status
	statusUpdated            time.Time
	eligible                 bool
	meta                     map[string]string
	events                   []event
	strategy                 *drain.Spec       // nil unless it is draining
	migrating                bool              // the drainer has begun on this strategy
	dynamicVolumes           map[string]string // their IDs, by name
	drainWatched             bool
	lastDrain                *lastDrain
}

type event struct {
	Message, Subsystem string
	Timestamp          time.Time
	CreateIndex        uint64
}

// AddNode registers a client and returns its node's ID.
func (s *Sim) AddNode(spec NodeSpec) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	spec.Name = cmp.Or(spec.Name, spec.Hostname, fmt.Sprintf("node-%d", len(s.nodeOrder)+1))
	spec.Hostname = cmp.Or(spec.Hostname, spec.Name)
	spec.Datacenter, spec.NodePool = cmp.Or(spec.Datacenter, "dc1"), cmp.Or(spec.NodePool, "default")
	spec.Address, spec.Attributes = cmp.Or(spec.Address, "127.0.0.1"), maps.Clone(spec.Attributes)
	spec.Capacity = drain.Resources{
		CPU: cmp.Or(spec.Capacity.CPU, 4000), MemoryMB: cmp.Or(spec.Capacity.MemoryMB, 8192), DiskMB: cmp.Or(spec.Capacity.DiskMB, 102400),
	}
	n := &node{NodeSpec: spec, id: s.newID(), liveMeta: maps.Clone(defaultMeta)}
	maps.Copy(n.liveMeta, spec.Meta)
	s.nodes[n.id], s.nodeOrder = n, append(s.nodeOrder, n)
	status := drain.Ready
	if spec.Initializing {
		status = drain.Initializing
	}
	s.register(n, status)
	return n.id
}

func (s *Sim) register(n *node, status drain.Status) {
	n.purged, n.eligible, n.strategy, n.lastDrain, n.events = false, !n.Ineligible, nil, nil, nil
	n.status, n.meta = status, maps.Clone(n.liveMeta)
	s.touch(n)
	n.createIndex = n.modifyIndex
	n.events = []event{{Message: "Node registered", Subsystem: "Cluster", Timestamp: n.statusUpdated}}
	s.offer(n)
}

// touch records a change of status, drain or registration, which Nomad times to the second.
func (s *Sim) touch(n *node) {
	s.nodeChanges++
	n.modifyIndex, n.statusUpdated = s.nextIndex(), time.Now().UTC().Truncate(time.Second)
}

func (n *node) record(subsystem, message string) {
	const kept = 10
	n.events = append(n.events, event{message, subsystem, time.Now().UTC(), n.modifyIndex})
	n.events = n.events[max(len(n.events)-kept, 0):]
}

// SetStatus changes a node's status at once, as if its heartbeats had stopped or resumed. Its machine runs on.
func (s *Sim) SetStatus(nodeID string, status drain.Status) {
	s.withNode(nodeID, func(n *node) { s.setStatus(n, status) })
}

func (s *Sim) setStatus(n *node, status drain.Status) {
	was := n.status
	if was == status {
		return
	}
	n.status = status
	s.touch(n)
	if n.cutOff() {
		n.record("Cluster", "Node heartbeat missed")
	} else if was != drain.Initializing {
		n.record("Cluster", "Node reregistered by heartbeat")
	}
	if status == drain.Down {
		s.loseAllocations(n)
	}
	s.offer(n)
}

func (n *node) cutOff() bool { return n.status == drain.Down || n.status == drain.Disconnected }

// reachable is true if the client and the servers hear each other.
func (n *node) reachable() bool { return n.client == clientRunning && !n.purged && !n.cutOff() }

// PowerOff ends a machine, and returns the work that this cut short. Nomad notices after the heartbeat delay.
func (s *Sim) PowerOff(nodeID string) (cutShort []Allocation) {
	s.withClient(nodeID, func(n *node) { cutShort = s.powerOff(n) })
	return cutShort
}

// ShutDown is PowerOff after a clean shutdown, as in a cloud's stop. A client with DrainOnShutdown first drains itself,
// which replaces the node's last drain. The machine does not wait for that drain.
func (s *Sim) ShutDown(nodeID string) (cutShort []Allocation) {
	s.withClient(nodeID, func(n *node) {
		if n.DrainOnShutdown && n.reachable() {
			s.updateDrain(n, &drain.Spec{Deadline: time.Hour}, false, map[string]string{"message": "shutting down"})
		}
		cutShort = s.powerOff(n)
	})
	return cutShort
}

func (s *Sim) powerOff(n *node) (cutShort []Allocation) {
	cutShort = n.running()
	s.fallSilent(n, clientOff)
	for _, a := range n.allocations {
		a.alive = false
		s.prepare(a.next)
	}
	return cutShort
}

// Freeze suspends a client with its connections open. Its work runs on, and it goes down after the heartbeat delay.
func (s *Sim) Freeze(nodeID string) {
	s.withClient(nodeID, func(n *node) {
		if n.client == clientRunning {
			s.fallSilent(n, clientFrozen)
		}
	})
}

func (s *Sim) fallSilent(n *node, state clientState) {
	was := n.client
	n.client = state
	if was != clientRunning {
		return
	}
	n.silences++
	silence := n.silences
	s.after(s.heartbeatDelay, func() {
		if n.silences == silence && n.client != clientRunning && !n.purged {
			s.setStatus(n, drain.Down)
		}
	})
}

// Resume undoes PowerOff or Freeze: the client is ready again, as the same node.
func (s *Sim) Resume(nodeID string) {
	s.withClient(nodeID, func(n *node) {
		n.client = clientRunning
		if n.purged {
			s.register(n, drain.Ready)
		}
		s.setStatus(n, drain.Ready)
		s.publishMeta(n)
		s.catchUp(n)
	})
}

// Purge makes Nomad forget a node, as a person might. A running client registers again.
func (s *Sim) Purge(nodeID string) { s.withNode(nodeID, s.purge) }

func (s *Sim) purge(n *node) {
	heard := n.reachable()
	n.purged, n.strategy = true, nil
	s.nextIndex()
	s.nodeChanges++
	s.loseAllocations(n)
	if heard {
		s.after(registerAgainDelay, func() {
			if n.purged && n.client == clientRunning {
				s.register(n, drain.Ready)
			}
		})
	}
}
