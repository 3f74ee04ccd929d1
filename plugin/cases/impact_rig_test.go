package cases

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
)

// replicate runs one replica of the job on each of these servers. A server may be named twice.
func (r *rig) replicate(job nomadsim.JobSpec, servers ...server) drain.JobKey {
	key := r.nomad.AddJob(job)
	for _, s := range servers {
		r.nomad.AddAllocation(nomadsim.AllocationSpec{Job: key, NodeID: s.node})
	}
	return key
}

// anchor keeps the server, so that another has to be picked.
func (r *rig) anchor(s server) { r.cloud.SetLabel(s.ID, "autoscaler.protected", "true") }

func (r *rig) healthy(job drain.JobKey) (n int) {
	for _, node := range r.nomad.Nodes() {
		for _, a := range node.Running {
			if a.Job == job && a.Healthy && !a.Stopping {
				n++
			}
		}
	}
	return n
}

// watchHealthy returns the way to end the watch, which fails the test if the job had fewer healthy replicas at any second.
func (r *rig) watchHealthy(job drain.JobKey, least int) (end func()) {
	var fewest atomic.Int64
	fewest.Store(int64(r.healthy(job)))
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(time.Second):
				fewest.Store(min(fewest.Load(), int64(r.healthy(job))))
			}
		}
	}()
	return func() {
		r.t.Helper()
		close(done)
		if n := fewest.Load(); n < int64(least) {
			r.t.Errorf("job %s was down to %d healthy replicas, want at least %d", job.ID, n, least)
		}
	}
}

// wantHindered wants the record to say that the work holds this activity up, in these words.
func (r *rig) wantHindered(what string, texts ...string) {
	r.t.Helper()
	stuck := r.stored().Running.Stuck
	for _, o := range stuck {
		if o.What == what && o.Cause == "work" && holdsAll(o.Why, texts) {
			return
		}
	}
	r.t.Errorf("stuck: %+v, want %s held up by work, with %q", stuck, what, texts)
}

// force writes the marks of a command with -force.
func (r *rig) force(command string, s server) {
	r.cloud.SetLabel(s.ID, "na_force", "v-"+r.nomad.ServerID())
	r.ask(command, s)
}

func withVolume(name string) func(cloudtest.Machine, *guest) {
	return func(_ cloudtest.Machine, g *guest) { g.HostVolumes = []drain.HostVolume{{Name: name}} }
}

func writingTo(volume string) nomadsim.JobSpec {
	return nomadsim.JobSpec{ID: "db", HostVolumes: []drain.HostVolume{{Name: volume}}}
}

func (r *rig) labelOf(s server, key string) string {
	m, _ := r.machine(s.ID)
	return strings.TrimPrefix(m.Labels[key], "v-")
}
