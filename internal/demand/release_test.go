package demand

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

func TestOfTwoPoolsThatCountOnEachOtherOnlyOneReleases(t *testing.T) {
	for name, released := range map[string]int{"a-first": 0, "z-last": 1} {
		cluster, pool := world(2, config.Demand{On: true})
		pool.Policy.MayInterrupt = true
		theirs := cluster.Nodes[1]
		pool.Survey.Members = pool.Survey.Members[:1]
		for _, node := range cluster.Nodes {
			job := drain.JobKey{Namespace: "default", ID: "on-" + node.Name}
			cluster.Work.Jobs[job] = &drain.Job{Groups: map[string]drain.Group{"main": needing(1)}}
			cluster.Work.Allocations[node.ID] = []drain.Allocation{{Job: job, Group: "main", Resources: needing(1).Resources}}
		}
		other := Supply{Name: name, Servers: []Server{{NodeID: theirs.ID, Serves: true, Unneeded: true}}}
		if got := len(Unneeded(cluster, pool, []Supply{other}, Purchase{}, now)); got != released {
			t.Errorf("beside %s, %d servers are unneeded, want %d", name, got, released)
		}
	}
}

func TestNodeThatLostADeviceDoesNotSpoilItsShape(t *testing.T) {
	_, healthy := world(1, config.Demand{}, gpu)
	cluster, sick := world(1, config.Demand{})
	if shapes := ShapesOf(sick.Survey, cluster.Work, healthy.Shapes, now); len(shapes[0].Node.Devices) != 1 {
		t.Errorf("the shape is %+v", shapes[0].Node)
	}
}

func TestWhatAShapeLacksIsTriedAgainInTime(t *testing.T) {
	_, seen := world(1, config.Demand{})
	for age, servers := range map[time.Duration]int{shapeLife: 0, shapeLife + time.Second: 1} {
		cluster, pool := world(0, config.Demand{})
		cluster.wait(5, drain.Group{Drivers: []string{"docker"}, Constraints: []drain.Constraint{{Attribute: "${meta.cuda}", Operator: "=", Value: "yes"}}})
		pool.Shapes = ShapesOf(pool.Survey, cluster.Work, seen.Shapes, now.Add(age))
		if got := len(Buy(cluster, []Supply{SupplyOf(cluster, pool)}, now).Orders["workers"]); got != servers {
			t.Errorf("after %s, %d servers are bought, want %d", age, got, servers)
		}
	}
}

func TestChangedJobIsNoLongerRefused(t *testing.T) {
	untaken := Outcome{Waiting: Waiting{Count: 1}, Untaken: true}
	suspicion := Suspicion{}.After(untaken, now).After(untaken, now.Add(Grace))
	for version, refused := range []bool{true, false} {
		if got := suspicion.Apply(Waiting{Count: 1, Version: uint64(version)}, now.Add(Grace)); (got.Refused != "") != refused {
			t.Errorf("version %d: %+v", version, got)
		}
	}
}

func TestPoolAboveItsMaxPassesWorkOn(t *testing.T) {
	const count, most = 4, 3
	limits := Limits{}.AfterQuery(count, count+1, true, now).AfterScale(Supply{}, count, most, nil, false, now)
	if limit := limits.WithCeiling(Supply{}, count).Limit; limit != 0 {
		t.Errorf("the other pools take it to have room for %d", limit)
	}
}
