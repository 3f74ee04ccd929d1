package cases

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
)

// joinTime is how long after power-on a launched machine joins, unless the test says otherwise.
const joinTime = 5 * time.Second

// guest is what runs on a machine. It begins with the machine's host name and address, and the pool's class.
type guest struct {
	nomadsim.NodeSpec
	never bool
	after time.Duration

	nodeID  string
	joining *time.Timer
	// byHand is true while a person changes the machine, which may cut work short.
	byHand bool
	// hangsAtStart keeps its client from coming back after a stop.
	hangsAtStart bool
}

func (g *guest) cancelJoin() {
	if g.joining != nil {
		g.joining.Stop()
	}
}

// server is a machine with its node, if it has joined.
type server struct {
	cloudtest.Machine
	node string
}

// guestsAre changes the guests of the machines that first power on from now. nil is the ordinary guest.
func (r *rig) guestsAre(shape func(cloudtest.Machine, *guest)) {
	r.locked(func() { r.shapeGuest = shape })
}

func neverJoins(_ cloudtest.Machine, g *guest) { g.never = true }

// withInstanceID is a guest that tells Nomad its machine's ID, as the example cloud-init does.
func withInstanceID(m cloudtest.Machine, g *guest) { g.Meta = keys{"instance_id": m.ID} }

// drainsOnShutdown is a guest whose client drains itself when its machine is stopped.
func drainsOnShutdown(_ cloudtest.Machine, g *guest) { g.DrainOnShutdown = true }

func (r *rig) powerOn(m cloudtest.Machine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	g := r.guests[m.ID]
	if g == nil {
		g = &guest{after: joinTime, NodeSpec: nomadsim.NodeSpec{Hostname: m.Hostname, Class: nodeClass, Address: m.Address.String()}}
		if r.guests[m.ID] = g; r.shapeGuest != nil {
			r.shapeGuest(m, g)
		}
	}
	switch {
	case g.nodeID != "" && g.hangsAtStart:
	case g.nodeID != "":
		r.nomad.Resume(g.nodeID)
	case g.never || r.closed:
	case g.after == 0:
		g.nodeID = r.nomad.AddNode(g.NodeSpec)
	default:
		g.joining = time.AfterFunc(g.after, func() { r.join(m.ID) })
	}
}

// join has a machine's guest register now, even one that never would, and returns its node's ID.
func (r *rig) join(machineID string) (nodeID string) {
	m, exists := r.machine(machineID)
	r.locked(func() {
		g := r.guests[machineID]
		if exists && g.nodeID == "" && !r.closed && (m.State == cloud.Running || m.State == cloud.Changing) {
			g.nodeID = r.nomad.AddNode(g.NodeSpec)
		}
		nodeID = g.nodeID
	})
	return nodeID
}

func (r *rig) powerOff(m cloudtest.Machine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	g := r.guests[m.ID]
	g.cancelJoin()
	// A node that was purged may still have had work.
	node, _ := r.nomad.Node(g.nodeID)
	if node.Running = r.nomad.ShutDown(g.nodeID); !g.byHand {
		r.requireNoWork(m, node)
	}
}

// judgeRemoval runs as the plugin asks for a stop or a delete.
func (r *rig) judgeRemoval(id, pool string) {
	m, exists := r.machine(id)
	if !exists || m.State == cloud.Deleting {
		return
	}
	if m.Pool != pool {
		r.t.Errorf("pool %s stops or deletes %s, which has the mark %q", pool, m.Name, m.Pool)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	g := r.guests[id]
	if g == nil {
		return
	}
	node, known := r.nomad.Node(g.nodeID)
	if !known || node.PoweredOff || node.Status == drain.Down {
		return
	}
	if node.Eligible || node.Drain != drain.DrainComplete || node.DrainMeta["autoscaler.server_id"] != id {
		r.t.Errorf("%s is stopped or deleted without a complete drain of ours: %+v", m.Name, node)
	}
	r.requireNoWork(m, node)
}

// requireNoWork passes a node that is down, since Nomad has given up on its work.
func (r *rig) requireNoWork(m cloudtest.Machine, node nomadsim.Node) {
	for _, a := range node.Running {
		if node.Status != drain.Down && (a.Type != nomadsim.System || !r.ignoresSystem) {
			r.t.Errorf("%s is stopped or deleted while it runs %s", m.Name, a.Name)
		}
	}
}

// add makes a machine by hand, whose guest joins at once unless shaped otherwise. As with a server of os-nova,
// its only mark is the pool's. A second passes, so that no two are of the same age.
func (r *rig) add(m cloudtest.Machine, shapes ...func(cloudtest.Machine, *guest)) server {
	m.Pool = cmp.Or(m.Pool, poolName)
	return r.addAsGiven(m, shapes...)
}

// addAsGiven is add with no default for the pool.
func (r *rig) addAsGiven(m cloudtest.Machine, shapes ...func(cloudtest.Machine, *guest)) server {
	var usual func(cloudtest.Machine, *guest)
	r.locked(func() { usual, m.Name = r.shapeGuest, cmp.Or(m.Name, fmt.Sprintf("old-%d", len(r.guests)+1)) })
	r.guestsAre(func(m cloudtest.Machine, g *guest) {
		g.after = 0
		for _, shape := range shapes {
			shape(m, g)
		}
	})
	made := r.cloud.AddMachine(m)
	r.guestsAre(usual)
	time.Sleep(time.Second)
	return r.serverOf(made)
}

// seed adds n machines, going round the zones.
func (r *rig) seed(n int, shapes ...func(cloudtest.Machine, *guest)) []server {
	servers, zones := make([]server, n), r.cloud.Zones()
	for i := range servers {
		servers[i] = r.add(cloudtest.Machine{Zone: zones[i%len(zones)]}, shapes...)
	}
	return servers
}

// ourMarks returns these labels, and the one that shows a machine to have been launched for this cluster.
func (r *rig) ourMarks(more keys) keys {
	return with(cloud.Marks{Cluster: r.nomad.ServerID()}.Labels(), more)
}

// roomElsewhere adds a node outside the pool, which any service can move to.
func (r *rig) roomElsewhere() server {
	return server{node: r.nomad.AddNode(nomadsim.NodeSpec{Name: "elsewhere", Class: "other"})}
}

// byHand runs a person's change to a machine, which the plugin is not to blame for.
func (r *rig) byHand(s server, change func()) {
	r.locked(func() { r.guests[s.ID].byHand = true })
	change()
	r.locked(func() { r.guests[s.ID].byHand = false })
}

func (r *rig) deleteByHand(s server) { r.byHand(s, func() { r.cloud.RemoveMachine(s.ID) }) }

func (r *rig) setStateByHand(s server, state cloud.State) {
	r.byHand(s, func() { r.cloud.SetState(s.ID, state) })
}

// run starts one allocation of the job on the server, and returns its ID.
func (r *rig) run(s server, job nomadsim.JobSpec) string {
	r.t.Helper()
	id := r.nomad.AddAllocation(nomadsim.AllocationSpec{Job: r.nomad.AddJob(job), NodeID: s.node})
	if id == "" {
		r.t.Errorf("%s can run nothing", s.Name)
	}
	return id
}

// runReplicas starts one job with an allocation on each server.
func (r *rig) runReplicas(job nomadsim.JobSpec, servers ...server) {
	key := r.nomad.AddJob(job)
	for _, s := range servers {
		r.nomad.AddAllocation(nomadsim.AllocationSpec{Job: key, NodeID: s.node})
	}
}

// runBatch starts work that holds up a drain until FinishAllocation, or a deadline that the policy sets.
func (r *rig) runBatch(s server) string {
	r.t.Helper()
	return r.run(s, nomadsim.JobSpec{Type: nomadsim.Batch})
}

func (r *rig) machine(id string) (cloudtest.Machine, bool) {
	all := r.cloud.Machines()
	if i := slices.IndexFunc(all, func(m cloudtest.Machine) bool { return m.ID == id }); i >= 0 {
		return all[i], true
	}
	return cloudtest.Machine{}, false
}

func (r *rig) exists(s server) bool {
	_, exists := r.machine(s.ID)
	return exists
}

func (r *rig) serverOf(m cloudtest.Machine) server {
	s := server{Machine: m}
	r.locked(func() {
		if g := r.guests[m.ID]; g != nil {
			s.node = g.nodeID
		}
	})
	return s
}

// servers returns the pool's, oldest first.
func (r *rig) servers() (servers []server) {
	for _, m := range r.cloud.Machines() {
		if m.Pool == poolName {
			servers = append(servers, r.serverOf(m))
		}
	}
	return servers
}

// node is the truth about a server's node. It is empty if Nomad does not know it.
func (r *rig) node(s server) nomadsim.Node {
	node, _ := r.nomad.Node(s.node)
	return node
}

// draining returns the servers whose nodes are draining.
func (r *rig) draining() []server {
	return slices.DeleteFunc(r.servers(), func(s server) bool { return r.node(s).Drain != drain.DrainRunning })
}
