package decide_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const poolName, class, cluster = "pool", "worker", "cluster"

var now = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) time.Time { return now.Add(-d) }

// world builds a reading. It has the default settings, and a recipe of one size in the zones x, y and z.
type world struct {
	state.Reading
	agent   config.Agent
	policy  config.Policy
	memory  state.PoolMemory
	servers []*server
}

// server is an instance, and the node that really runs on it.
type server struct {
	cloud.Instance
	node    *drain.Node
	memory  state.ServerMemory
	removal state.Stage
}

// change alters a server, and the world round it.
type change func(*world, *server)

func newWorld() *world {
	w := &world{
		agent: config.Agent{ActionTimeout: 2 * time.Minute},
		policy: config.Policy{
			Pool: cloud.PoolSpec{Name: poolName}, Filter: config.Filter{Class: class}, Strategy: config.LeastBusy,
			JoinTimeout: 15 * time.Minute, UnhealthyTimeout: 15 * time.Minute, IgnoreIneligible: true,
			RequireFit: true, AutoRepair: true, ReplaceBudget: config.Amount{Value: 1},
		},
	}
	w.Identity = drain.Identity{Alive: []string{cluster}}
	w.Work = &state.Work{Allocations: map[string][]drain.Allocation{}, Jobs: map[drain.JobKey]*drain.Job{}}
	w.Recipe = &state.Recipe{Template: "template", Blueprint: cloud.Blueprint{ZonesListed: true}}
	w.Resolved = true
	w.offer("small", 0, "x", "y", "z")
	return w
}

func traits(size string) cloud.Traits {
	return cloud.Traits{Image: "image", Size: size, Networks: []string{"net"}, SecurityGroups: []string{"group"}}
}

func (w *world) offer(size string, rank int, zones ...string) {
	for _, zone := range zones {
		w.Recipe.Offers = append(w.Recipe.Offers, cloud.Offer{
			Zone: zone, Rank: rank, SizeName: size, Traits: traits(size), Cost: map[string]int{"instances": 1, "cores": 4 >> rank},
		})
	}
}

// add makes a serving server of ours for each name, a day old and each newer than the last. It returns the last.
func (w *world) add(names string, changes ...change) (s *server) {
	for name := range strings.FieldsSeq(names) {
		n := len(w.servers) + 1
		s = &server{node: w.addNode(name), Instance: cloud.Instance{
			Ref: cloud.Ref{ID: "id-" + name, Zone: "x"}, Name: name, Pool: poolName, State: cloud.Running, CloudState: "ACTIVE",
			Created: ago(24*time.Hour - time.Duration(n)*time.Millisecond), Traits: traits("small"),
			Addresses: []netip.Addr{netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)})},
			Marks:     cloud.Marks{Launch: "launch-" + name, Template: "template", Node: "node-" + name, Cluster: cluster},
		}}
		s.node.Addresses, s.node.FirstSeen = s.Addresses, s.Created
		w.servers = append(w.servers, s)
		all(changes...)(w, s)
	}
	return s
}

// addNode makes a ready node of the pool's class, which has just registered and is no server's.
func (w *world) addNode(name string) *drain.Node {
	node := &drain.Node{
		ID: "node-" + name, Name: name, Class: class, Datacenter: "dc1", NodePool: "default", Status: drain.Ready, Eligible: true,
		CreateIndex: uint64(len(w.Nodes) + 1), FirstSeen: now, StatusSince: now,
		Attributes: drain.NewProperties(map[string]string{"unique.hostname": name}),
		Capacity:   drain.Resources{CPU: 1000, MemoryMB: 1000, DiskMB: 1000},
	}
	w.Nodes = append(w.Nodes, node)
	return node
}

func (w *world) reading() (state.Reading, state.Settings) {
	reading := w.Reading
	for _, s := range w.servers {
		reading.Instances = append(reading.Instances, s.Instance)
	}
	return reading, state.Settings{Agent: &w.agent, Policy: &w.policy}
}

// merge joins the world into a new store.
func (w *world) merge() *state.Pool {
	memory := new(state.Store).Pool(poolName)
	for _, s := range w.servers {
		memory.Update(s.ID, func(known *state.ServerMemory) { *known = s.memory })
		if s.removal != state.Admitted {
			memory.Resume(state.Removal{Server: &state.Server{Instance: &s.Instance}, Reason: state.ScaleIn}).Progress.Advance(s.removal)
		}
	}
	reading, settings := w.reading()
	pool := memory.Merge(reading, settings, now)
	pool.Memory.Backoffs = w.memory.Backoffs
	if w.memory.Strikes.Count > 0 {
		pool.Memory.Strikes = w.memory.Strikes
	}
	return pool
}

// removing has this process's own scale-in of the server come so far.
func (w *world) removing(s *server, stage state.Stage) { s.removal = stage }

func all(changes ...change) change {
	return func(w *world, s *server) {
		for _, c := range changes {
			c(w, s)
		}
	}
}

func nothing(*world, *server)          {}
func unrecorded(_ *world, s *server)   { s.Marks.Node = "" }
func byHand(_ *world, s *server)       { s.Marks = cloud.Marks{} }
func otherCluster(_ *world, s *server) { s.Marks.Cluster = "other" }
func ineligible(_ *world, s *server)   { s.node.Eligible = false }
func eligible(_ *world, s *server)     { s.node.Eligible = true }
func otherClass(_ *world, s *server)   { s.node.Class = "other" }
func oldImage(_ *world, s *server)     { s.Traits.Image = "old" }
func locked(_ *world, s *server)       { s.Locked = true }
func protected(_ *world, s *server)    { s.Marks.Protected = true }
func retiringMark(_ *world, s *server) { s.Marks.Retiring = string(state.ScaleIn) }

// forgotten takes the node out of Nomad, and leaves the server's record of it.
func forgotten(w *world, s *server) {
	w.Nodes = slices.DeleteFunc(w.Nodes, func(n *drain.Node) bool { return n == s.node })
}

var (
	unjoined     = all(forgotten, unrecorded)
	booting      = all(unjoined, aged(time.Minute))
	down         = status(drain.Down, time.Hour)
	stopped      = all(inState(cloud.Stopped), down)
	failedLaunch = all(booting, inState(cloud.Errored), func(_ *world, s *server) { s.NeverRan = true })
)

func zone(name string) change  { return func(_ *world, s *server) { s.Zone = name } }
func named(name string) change { return func(_ *world, s *server) { s.Name = name } }

func succeeds(name string) change {
	return func(_ *world, s *server) { s.Marks.Replaces = "id-" + name }
}

func inState(to cloud.State) change {
	return func(_ *world, s *server) { s.State, s.CloudState = to, strings.ToUpper(string(to)) }
}

func ignoring(cloudState string) change {
	return func(w *world, _ *server) { w.agent.IgnoredStates = []string{cloudState} }
}

func policy(edit func(*config.Policy)) change { return func(w *world, _ *server) { edit(&w.policy) } }

func aged(age time.Duration) change {
	return func(_ *world, s *server) { s.Created, s.node.FirstSeen = ago(age), ago(age) }
}

func status(to drain.Status, since time.Duration) change {
	return func(_ *world, s *server) { s.node.Status, s.node.StatusSince = to, ago(since) }
}

func pairs(keysAndValues ...string) drain.Properties {
	values := map[string]string{}
	for pair := range slices.Chunk(keysAndValues, 2) {
		values[pair[0]] = pair[1]
	}
	return drain.NewProperties(values)
}

func meta(keysAndValues ...string) change {
	return func(_ *world, s *server) { s.node.Meta = pairs(keysAndValues...) }
}

func hostname(name string) change {
	return func(_ *world, s *server) { s.node.Name, s.node.Attributes = name, pairs("unique.hostname", name) }
}

func theirDrain(status drain.DrainStatus, since time.Duration) change {
	return func(_ *world, s *server) {
		s.node.Eligible, s.node.LastDrain = false, &drain.Drain{Status: status, Started: ago(since), Updated: ago(since)}
	}
}

func ourDrain(reason state.Reason, status drain.DrainStatus, since time.Duration) change {
	return all(theirDrain(status, since), func(_ *world, s *server) {
		s.node.LastDrain.Claim = &drain.Claim{Pool: poolName, ServerID: s.ID, Reason: string(reason)}
	})
}

func lastDrain(edit func(*drain.Drain)) change {
	return func(_ *world, s *server) { edit(s.node.LastDrain) }
}

var (
	leaving = ourDrain(state.ScaleIn, drain.DrainRunning, time.Minute)
	undone  = lastDrain(func(d *drain.Drain) { d.Claim.Undone = true })
)

// runs adds an allocation that takes this share of the node. The jobs "system" and "precious" are what they say.
func runs(job string, percent int64) change {
	return func(w *world, s *server) {
		key, size := drain.JobKey{Namespace: "default", ID: job}, drain.Resources{CPU: percent * 10, MemoryMB: percent * 10}
		w.Work.Jobs[key] = &drain.Job{
			Protected: job == "precious", Datacenters: []string{"*"}, NodePool: "default",
			Groups: map[string]drain.Group{"main": {Resources: size}},
		}
		had := w.Work.Allocations[s.node.ID]
		w.Work.Allocations[s.node.ID] = append(had, drain.Allocation{
			ID: fmt.Sprint(s.ID, "-", len(had)), Name: job + ".main[0]", Job: key, Group: "main", Resources: size,
			System: job == "system", Pinned: job == "system",
		})
	}
}

// steps writes a plan in brief: "back:a" takes a drain back, "+x" launches in a zone, "+x>a" launches a's
// successor, "-a" retires, "(-a)" waits its turn, "-a!" is a failed successor, and "unpair:a" unpairs.
func steps(p state.Plan) string {
	var words []string
	for _, m := range p.TakeBack {
		words = append(words, "back:"+m.Name)
	}
	for _, placement := range p.Launch {
		word := "+" + placement.Offer.Zone
		if placement.Offer.Rank > 0 {
			word += "/" + placement.Offer.SizeName
		}
		if placement.Replaces != nil {
			word += ">" + placement.Replaces.Name
		}
		words = append(words, word)
	}
	for _, r := range p.Remove {
		word := "-" + r.Name
		if r.Verdict != nil && r.Verdict.Failed {
			word += "!"
		}
		if r.Queued {
			word = "(" + word + ")"
		}
		words = append(words, word)
	}
	for _, m := range p.Unpair {
		words = append(words, "unpair:"+m.Name)
	}
	return strings.Join(words, " ")
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// expectText wants a text that holds part, or no text if part is empty.
func expectText(t *testing.T, what, got, part string) {
	t.Helper()
	if !strings.Contains(got, part) || part == "" && got != "" {
		t.Errorf("%s: got %q, want %q", what, got, part)
	}
}
