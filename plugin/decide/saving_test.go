package decide_test

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

func TestOfTwoPoolsThatCountOnEachOtherOnlyOneReleases(t *testing.T) {
	for name, released := range map[string]int{"a-first": 0, "z-last": 1} {
		m := newMarket(2, config.Demand{On: true})
		m.policy.MayInterrupt, m.Instances = true, m.Instances[:1]
		size := drain.Resources{CPU: 100, MemoryMB: 1000}
		for _, node := range m.Nodes {
			job := drain.JobKey{Namespace: "default", ID: "on-" + node.Name}
			m.Work.Jobs[job] = &drain.Job{Groups: map[string]drain.Group{"main": {Resources: size}}}
			m.Work.Allocations[node.ID] = []drain.Allocation{{Job: job, Group: "main", Resources: size}}
		}
		theirs := &state.Server{Instance: new(cloud.Instance), Node: m.Nodes[1], Phase: state.Serving, Unneeded: true}
		m.Demand.Others = []*state.Pool{{Name: name, Servers: []*state.Server{theirs}}}
		if got := len(m.query(now).Timers); got != released {
			t.Errorf("beside %s, %d servers are unneeded, want %d", name, got, released)
		}
	}
}

func TestAnotherPoolsRollLeavesTheHeadroomItsRoom(t *testing.T) {
	size := drain.Resources{CPU: 3000, MemoryMB: 1000}
	m := newMarket(1, config.Demand{On: true, Headroom: []config.Headroom{{Count: 1, Size: size}}})
	stranded := state.Need{
		GroupKey: state.GroupKey{Job: drain.JobKey{Namespace: "default", ID: "web"}, Group: "main"}, Kind: state.Replacing, Count: 1,
		Only: "other", Spec: &drain.Job{Groups: map[string]drain.Group{"main": {Resources: size}}},
	}
	m.Demand.Others = []*state.Pool{{Name: "other", Needs: []state.Need{stranded}}}
	expect(t, "servers to buy", len(m.query(now).Orders), 0)
}

func TestNodeThatLostADeviceDoesNotSpoilItsShape(t *testing.T) {
	m := newMarket(1, config.Demand{}, gpu)
	m.query(now)
	m.Nodes = newMarket(1, config.Demand{}).Nodes
	if shapes := m.query(now).Outlook.Shapes; len(shapes[0].Node.Devices) != 1 {
		t.Errorf("the shape is %+v", shapes[0].Node)
	}
}

func TestWhatAShapeLacksIsTriedAgainInTime(t *testing.T) {
	const shapeLife = 12 * time.Hour
	for age, servers := range map[time.Duration]int{shapeLife: 0, shapeLife + time.Second: 1} {
		m := newMarket(1, config.Demand{})
		m.Nodes[0].FirstSeen = now.Add(-10 * time.Minute)
		m.query(now)
		m.Instances, m.Nodes = nil, nil
		m.wait(5, drain.Group{Drivers: []string{"docker"}, Constraints: []drain.Constraint{{Attribute: "${meta.cuda}", Operator: "=", Value: "yes"}}})
		if got := len(m.query(now.Add(age)).Orders); got != servers {
			t.Errorf("after %s, %d servers are bought, want %d", age, got, servers)
		}
	}
}

func TestStoppedServerGathersNoGroupThatStaysOnTwoOtherNodes(t *testing.T) {
	for nodes, kept := range map[int]string{3: "", 2: "could end up on one node"} {
		m := newMarket(nodes, config.Demand{On: true})
		m.policy.DeleteStopped, m.Instances[0].State = true, cloud.Stopped
		job, size := drain.JobKey{Namespace: "default", ID: "web"}, drain.Resources{CPU: 100, MemoryMB: 100}
		m.Work.Jobs[job] = &drain.Job{Groups: map[string]drain.Group{"main": {Count: nodes, Resources: size}}}
		for _, node := range m.Nodes {
			m.Work.Allocations[node.ID] = []drain.Allocation{{Job: job, Group: "main", Resources: size, Health: drain.Healthy}}
		}
		expectText(t, "what keeps it", m.query(now).WhyStays["s0"], kept)
	}
}
