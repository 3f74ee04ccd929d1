package nomadsim_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"math/rand"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var placementSeed = flag.Int64("placement-seed", 1, "the seed of TestPlacementParity's jobs")

// TestPlacementParity fills the same nodes with the same random jobs, until many no longer fit. Nomad's shuffle follows from
// its evaluation, so the simulator is given the same one, and must then put every allocation on the same node.
func TestPlacementParity(t *testing.T) {
	t.Parallel()
	cluster := nomadtest.New(t, nomadtest.Options{HeartbeatGrace: time.Hour})
	simulated := nomadsim.New(&sim.InProcess{})
	defer simulated.Close()
	names := map[string]string{}
	// With five nodes, a service compares three and a batch job two.
	for i, size := range [][2]int{{16000, 32768}, {16000, 32768}, {16000, 32768}, {8000, 32768}, {24000, 16384}} {
		name := fmt.Sprint("node", i)
		client := cluster.NewClient(t, nomadtest.ClientOptions{Name: name, CPU: size[0], MemoryMB: size[1]})
		// Its node stays ready, and no task has to run.
		if err := client.Kill(); err != nil {
			t.Fatal(err)
		}
		names[client.ID] = name
		simulated.AddNode(nomadsim.NodeSpec{Name: name, Capacity: drain.Resources{CPU: int64(size[0]), MemoryMB: int64(size[1])}})
	}

	random, actual, submitted := rand.New(rand.NewSource(*placementSeed)), map[string]string{}, 0
	for i := range 50 {
		spec := nomadsim.JobSpec{
			ID: fmt.Sprint("job", i), Type: []nomadsim.JobType{nomadsim.Service, nomadsim.Batch}[random.Intn(2)],
			Resources: drain.Resources{CPU: 50 + random.Int63n(700), MemoryMB: 64 + random.Int63n(1400), DiskMB: 10},
		}
		count := 1 + random.Intn(10)
		submitted += count
		evaluation := evaluateOn(t, cluster.API(), spec, count)
		stubs, _, err := cluster.API().Evaluations().Allocations(evaluation.ID, nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, stub := range stubs {
			actual[stub.Name] = stub.NodeName
		}
		simulated.OfferInOrder(shuffleOf(evaluation, names))
		simulated.Submit(spec, count, 0)
	}

	placed := map[string]string{}
	for _, node := range simulated.Nodes() {
		for _, a := range node.Running {
			placed[a.Name] = node.Name
		}
	}
	if diff := cmp.Diff(actual, placed); diff != "" {
		t.Errorf("placements differ (-real +simulated):\n%s", diff)
	}
	if len(actual) < submitted/2 || len(actual) == submitted {
		t.Errorf("Nomad placed %d of %d, so the sample does not cover both room and the lack of it", len(actual), submitted)
	}
	t.Logf("compared %d placements, and %d that wait", len(actual), submitted-len(actual))
}

// evaluateOn registers the job, and returns its evaluation once that is complete.
func evaluateOn(t *testing.T, nomad *api.Client, spec nomadsim.JobSpec, count int) (evaluation *api.Evaluation) {
	task := api.NewTask(nomadsim.Group, "raw_exec").SetConfig("command", "/bin/true")
	task.Require(&api.Resources{CPU: new(int(spec.Resources.CPU)), MemoryMB: new(int(spec.Resources.MemoryMB))})
	task.SetLogConfig(&api.LogConfig{MaxFiles: new(1), MaxFileSizeMB: new(1)})
	group := api.NewTaskGroup(nomadsim.Group, count).AddTask(task).RequireDisk(&api.EphemeralDisk{SizeMB: new(int(spec.Resources.DiskMB))})
	job := &api.Job{ID: &spec.ID, Type: new(string(spec.Type)), TaskGroups: []*api.TaskGroup{group}}
	registered, _, err := nomad.Jobs().Register(job, nil)
	for query := (&api.QueryOptions{WaitTime: time.Minute}); err == nil; {
		var meta *api.QueryMeta
		if evaluation, meta, err = nomad.Evaluations().Info(registered.EvalID, query); err == nil {
			if evaluation.Status != api.EvalStatusPending {
				return evaluation
			}
			query.WaitIndex = meta.LastIndex
		}
	}
	t.Fatal(err)
	return nil
}

// shuffleOf returns the nodes' names in the order of Nomad's ShuffleNodes.
func shuffleOf(evaluation *api.Evaluation, names map[string]string) (order []string) {
	for _, id := range slices.Sorted(maps.Keys(names)) {
		order = append(order, names[id])
	}
	seed := binary.BigEndian.Uint64([]byte(evaluation.ID[len(evaluation.ID)-8:])) ^ evaluation.SnapshotIndex
	random := rand.New(rand.NewSource(int64(seed >> 2)))
	for i := len(order) - 1; i > 0; i-- {
		j := random.Intn(i + 1)
		order[i], order[j] = order[j], order[i]
	}
	return order
}
