package cases

import (
	"cmp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	testrig "github.com/nomad-cloud-target/nomad-cloud-target/internal/test/rig"
)

// joinTime is how long after power-on a launched machine joins, unless the test says otherwise.
const joinTime = testrig.JoinTime

type guest = testrig.Guest

// server is a testrig.Server, under the names that the cases use.
type server struct {
	cloudtest.Machine
	node string
}

func asServer(s testrig.Server) server { return server{s.Machine, s.NodeID} }

func asServers(all []testrig.Server) (servers []server) {
	for _, s := range all {
		servers = append(servers, asServer(s))
	}
	return servers
}

func (r *rig) guestsAre(shape testrig.Shape) { r.GuestsAre(shape) }

var neverJoins = testrig.NeverJoins

// withInstanceID is a guest that tells Nomad its machine's ID, as the example cloud-init does.
func withInstanceID(m cloudtest.Machine, g *guest) { g.Meta = keys{"instance_id": m.ID} }

// drainsOnShutdown is a guest whose client drains itself when its machine is stopped.
func drainsOnShutdown(_ cloudtest.Machine, g *guest) { g.DrainOnShutdown = true }

func (r *rig) join(machineID string) (nodeID string) { return r.Join(machineID) }

// judgeRemoval runs as the plugin asks for a stop or a delete.
func (r *rig) judgeRemoval(id, pool string) {
	m, exists := r.machine(id)
	if !exists || m.State == cloud.Deleting {
		return
	}
	if m.Pool != pool {
		r.t.Errorf("pool %s stops or deletes %s, which has the mark %q", pool, m.Name, m.Pool)
	}
	node, known := r.nomad.Node(r.ServerOf(m).NodeID)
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
	var ignoresSystem bool
	r.locked(func() { ignoresSystem = r.ignoresSystem })
	for _, a := range node.Running {
		if node.Status != drain.Down && (a.Type != nomadsim.System || !ignoresSystem) {
			r.t.Errorf("%s is stopped or deleted while it runs %s", m.Name, a.Name)
		}
	}
}

// add makes a machine by hand, whose guest joins at once unless shaped otherwise. As with a server of os-nova,
// its only mark is the pool's. A second passes, so that no two are of the same age.
func (r *rig) add(m cloudtest.Machine, shapes ...testrig.Shape) server {
	m.Pool = cmp.Or(m.Pool, poolName)
	return r.addAsGiven(m, shapes...)
}

// addAsGiven is add with no default for the pool.
func (r *rig) addAsGiven(m cloudtest.Machine, shapes ...testrig.Shape) server {
	return asServer(r.Add(m, shapes...))
}

// seed adds n machines, going round the zones.
func (r *rig) seed(n int, shapes ...testrig.Shape) []server {
	return asServers(r.Seed(poolName, n, nil, shapes...))
}

// ourMarks returns these labels, and the one that shows a machine to have been launched for this cluster.
func (r *rig) ourMarks(more keys) keys {
	return with(cloud.Marks{Cluster: r.nomad.ServerID()}.Labels(), more)
}

// roomElsewhere adds a node outside the pool, which any service can move to.
func (r *rig) roomElsewhere() server { return server{node: r.AddRoom()} }

func (r *rig) byHand(s server, change func()) { r.ByHand(s.ID, change) }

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

func (r *rig) machine(id string) (cloudtest.Machine, bool) { return r.Machine(id) }

func (r *rig) exists(s server) bool {
	_, exists := r.machine(s.ID)
	return exists
}

func (r *rig) serverOf(m cloudtest.Machine) server { return asServer(r.ServerOf(m)) }

// servers returns the pool's, oldest first.
func (r *rig) servers() []server { return asServers(r.Servers(poolName)) }

// node is the truth about a server's node. It is empty if Nomad does not know it.
func (r *rig) node(s server) nomadsim.Node {
	node, _ := r.nomad.Node(s.node)
	return node
}

// draining returns the servers whose nodes are draining.
func (r *rig) draining() []server {
	return slices.DeleteFunc(r.servers(), func(s server) bool { return r.node(s).Drain != drain.DrainRunning })
}
