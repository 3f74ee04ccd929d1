package decide_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

var gpu = drain.Device{Vendor: "nvidia", Type: "gpu", Model: "A30", Count: 2}

// market is a pool that is sized by demand, with the store that it is merged into.
type market struct {
	state.Reading
	policy *config.Policy
	memory *state.Memory
}

// newMarket has so many serving nodes, each with 4000 MHz, 8000 MB and these devices.
func newMarket(nodes int, declared config.Demand, devices ...drain.Device) *market {
	m := &market{
		policy: &config.Policy{Pool: cloud.PoolSpec{Name: "workers"}, Filter: config.Filter{Class: "worker"}, Demand: declared},
		memory: new(state.Store).Pool("workers"),
	}
	m.Work = &state.Work{Allocations: map[string][]drain.Allocation{}, Jobs: map[drain.JobKey]*drain.Job{}}
	m.Recipe, m.Demand = &state.Recipe{Blueprint: cloud.Blueprint{Offers: []cloud.Offer{{CPUs: 2, MemoryMB: 8192}}}}, new(state.Demand)
	for i := range nodes {
		id := fmt.Sprint("s", i)
		m.Instances = append(m.Instances, cloud.Instance{Ref: cloud.Ref{ID: id}, Name: id, Pool: "workers", State: cloud.Running})
		m.Nodes = append(m.Nodes, &drain.Node{
			ID: "n" + id, Name: id, Class: "worker", Status: drain.Ready, Eligible: true, Devices: devices,
			Capacity: drain.Resources{CPU: 4000, MemoryMB: 8000}, Attributes: drain.NewProperties(map[string]string{"unique.hostname": id}),
		})
	}
	return m
}

func (m *market) wait(count int, group drain.Group) {
	key := drain.JobKey{Namespace: "default", ID: fmt.Sprint("job", len(m.Demand.Waiting))}
	m.Work.Jobs[key] = &drain.Job{Groups: map[string]drain.Group{"main": group}}
	m.Demand.Waiting = append(m.Demand.Waiting, state.Need{GroupKey: state.GroupKey{Job: key, Group: "main"}, Kind: state.Blocked, Count: count})
}

// query is the agent's, at this time.
func (m *market) query(at time.Time) *state.Sizing {
	pool := m.memory.Merge(m.Reading, state.Settings{Agent: &config.Agent{}, Policy: m.policy}, at)
	plan := decide.Decide(pool, state.Goal{Count: &state.CountRange{Max: state.NoLimit}, ByWork: true, Advice: true})
	m.memory.Commit(pool, plan)
	return plan.Sizing
}

func TestBuy(t *testing.T) {
	oneGPU := drain.Group{Devices: []drain.DeviceRequest{{Name: "nvidia/gpu", Count: 1}}}
	onFirstHost := drain.Group{
		Resources: drain.Resources{MemoryMB: 5000}, Constraints: []drain.Constraint{{Attribute: "${attr.unique.hostname}", Operator: "=", Value: "s0"}},
	}
	size := drain.Resources{CPU: 4000, MemoryMB: 8000}
	for name, c := range map[string]struct {
		nodes    int
		declared config.Demand
		devices  []drain.Device
		group    drain.Group
		servers  int
		why      string
	}{
		"devices, like a live node":          {nodes: 1, devices: []drain.Device{gpu}, group: oneGPU, servers: 2},
		"devices that no node has":           {nodes: 1, group: oneGPU, why: "too few devices"},
		"devices, from zero":                 {group: oneGPU, servers: 1, why: "a trial goes first"},
		"declared devices, from zero":        {declared: config.Demand{NodeDevices: []drain.Device{gpu}}, group: oneGPU, servers: 3},
		"declared to have none":              {declared: config.Demand{NodeResources: size}, group: oneGPU, why: "too few devices"},
		"within the margin, from zero":       {group: drain.Group{Resources: drain.Resources{MemoryMB: 8100}}, servers: 1, why: "a trial goes first"},
		"pinned to a host that is full":      {nodes: 1, group: onFirstHost, why: "unique.hostname"},
		"cores, from zero":                   {group: drain.Group{Cores: 1}, servers: 1, why: "a trial goes first"},
		"cores that no node has":             {nodes: 1, group: drain.Group{Cores: 1}, why: "reserved cores"},
		"a CSI volume":                       {group: drain.Group{Resources: size, Mounts: []drain.Mount{{CSI: true}}}, servers: 1, why: "the CSI volume"},
		"distinct_property":                  {group: drain.Group{Resources: size, Constraints: []drain.Constraint{{Attribute: "${meta.rack}", Operator: "distinct_property"}}}, servers: 1, why: "distinct_property"},
		"a volume that the token cannot see": {nodes: 1, group: drain.Group{Resources: size, Mounts: []drain.Mount{{Unjudged: "a hidden volume", CSI: true}}}, why: "a hidden volume"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMarket(c.nodes, c.declared, c.devices...)
			m.wait(5, c.group)
			purchase := m.query(now)
			why := purchase.Outcomes[0].Why
			if got := len(purchase.Orders); got != c.servers || !strings.Contains(why, c.why) || c.why == "" && why != "" {
				t.Errorf("%d servers (%q), want %d (%q)", got, why, c.servers, c.why)
			}
		})
	}
}

func TestLargestWorkIsPackedFirst(t *testing.T) {
	m := newMarket(0, config.Demand{NodeResources: drain.Resources{CPU: 4000, MemoryMB: 1000}})
	m.wait(5, drain.Group{Resources: drain.Resources{MemoryMB: 400}})
	m.wait(5, drain.Group{Resources: drain.Resources{MemoryMB: 600}})
	if got := len(m.query(now).Orders); got != 5 {
		t.Errorf("%d servers, want 5", got)
	}
}

func TestWorkThatNeedsManyNodesSharesThemWithTheRest(t *testing.T) {
	small := drain.Resources{MemoryMB: 100}
	for name, group := range map[string]drain.Group{
		"a port":         {Resources: small, StaticPorts: []int{80}},
		"distinct_hosts": {Resources: small, Constraints: []drain.Constraint{{Operator: "distinct_hosts", Value: "true"}}},
		"devices":        {Resources: small, Devices: []drain.DeviceRequest{{Name: "gpu", Count: 2}}},
	} {
		m := newMarket(0, config.Demand{NodeResources: drain.Resources{CPU: 4000, MemoryMB: 1000}, NodeDevices: []drain.Device{gpu}})
		m.wait(4, drain.Group{Resources: drain.Resources{MemoryMB: 500}})
		m.wait(4, group)
		if got := len(m.query(now).Orders); got != 4 {
			t.Errorf("%s: %d servers, want 4", name, got)
		}
	}
}

// BenchmarkDecide has ten allocations of each job wait, beside as many nodes as there are jobs.
func BenchmarkDecide(b *testing.B) {
	for _, jobs := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(jobs), func(b *testing.B) {
			m := newMarket(jobs, config.Demand{})
			for i := range jobs {
				m.wait(10, drain.Group{Resources: drain.Resources{CPU: int64(100 + i*37%1500), MemoryMB: int64(200 + i*91%4000)}})
			}
			for b.Loop() {
				m.query(now)
			}
		})
	}
}
