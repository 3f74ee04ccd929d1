package nomadsim_test

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// jobWorld is the part of a world in which the scheduler places the work.
type jobWorld interface {
	// start registers a job whose tasks run until they are stopped, or fare as its Startup says.
	start(job nomadsim.JobSpec, count int)
	// deploy registers a new version, which must fit on no node or have canaries, so that the old allocations stay.
	deploy(job nomadsim.JobSpec, count int, status nomadsim.DeploymentStatus)
	stop(id string, purge bool)
	// rescale is `nomad job scale` with the count that the job has.
	rescale(id string, count int)
	// collect has Nomad forget all the jobs and allocations that it may.
	collect()
	// addPeer adds a node of this name. If it is bad, every task fails there after a second.
	addPeer(name string, bad bool)
	addHostVolume(name string) (id string, remove func())
	// limitToken returns the secret of a token that lacks this.
	limitToken(nomadsim.Token) string
}

func keyOf(id string) drain.JobKey { return drain.JobKey{Namespace: "default", ID: id} }

func (w simWorld) start(job nomadsim.JobSpec, count int) { w.Submit(job, count, 0) }

func (w simWorld) deploy(job nomadsim.JobSpec, _ int, status nomadsim.DeploymentStatus) {
	w.Deploy(keyOf(job.ID), status, func(next *nomadsim.JobSpec) {
		next.Constraints, next.Startup, next.Canaries = job.Constraints, job.Startup, job.Canaries
	})
}

func (w simWorld) stop(id string, purge bool) {
	if purge {
		w.PurgeJob(keyOf(id))
	} else {
		w.StopJob(keyOf(id))
	}
}

func (w simWorld) collect() {
	w.CollectAllocations()
	w.CollectJobs()
}

func (w simWorld) addPeer(name string, bad bool) {
	spec := nomadsim.NodeSpec{Name: name}
	if bad {
		spec.Startup.FailsAfter = time.Second
	}
	w.AddNode(spec)
}

func (w simWorld) addHostVolume(name string) (id string, remove func()) {
	return w.AddHostVolume(w.nodeID, name), func() { w.RemoveHostVolume(w.nodeID, name) }
}

func (w simWorld) limitToken(token nomadsim.Token) string {
	w.SetToken(token)
	return ""
}

func (w realWorld) start(job nomadsim.JobSpec, count int) {
	_, _, err := w.cluster.API().Jobs().Register(realJob(job, count), nil)
	w.must(err)
}

func realJob(spec nomadsim.JobSpec, count int) *api.Job {
	script := func(name, text string) *api.Task {
		task := api.NewTask(name, "raw_exec").SetConfig("command", "/bin/sh").SetConfig("args", []string{"-c", text})
		return task.Require(&api.Resources{CPU: new(int(spec.Resources.CPU)), MemoryMB: new(int(spec.Resources.MemoryMB))})
	}
	main := script(nomadsim.Group, `if [ "$BAD" = true ]; then sleep 1; exit 1; fi; exec sleep 600`)
	main.Env = map[string]string{"BAD": "${meta.bad}"}
	if spec.StopTakes > 0 {
		main.ShutdownDelay = spec.StopTakes
	}
	group := api.NewTaskGroup(nomadsim.Group, count).AddTask(main)
	group.Meta, group.RestartPolicy = spec.GroupMeta, &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
	group.EphemeralDisk = &api.EphemeralDisk{Sticky: &spec.StickyDisk, Migrate: new(spec.DiskCopyTakes != 0)}
	if spec.Startup.HealthyAfter == nomadsim.Never {
		waits := script("waits", "exec sleep 600")
		waits.Lifecycle = &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart}
		group.AddTask(waits)
	}
	if m := spec.Migrate; m != nil {
		group.Migrate = &api.MigrateStrategy{
			MaxParallel: &m.MaxParallel, MinHealthyTime: &m.MinHealthyTime, HealthyDeadline: new(cmp.Or(m.HealthyDeadline, 5*time.Minute)),
		}
		group.Update = &api.UpdateStrategy{MinHealthyTime: &m.MinHealthyTime, Canary: &spec.Canaries}
	}
	if deadline := spec.ProgressDeadline; deadline != 0 {
		group.Update = &api.UpdateStrategy{MinHealthyTime: new(time.Duration(0)), HealthyDeadline: new(deadline - time.Second), ProgressDeadline: &deadline}
	}
	if spec.RescheduleAfter != 0 {
		group.ReschedulePolicy = &api.ReschedulePolicy{Delay: &spec.RescheduleAfter}
	}
	group.Volumes = map[string]*api.VolumeRequest{}
	for _, v := range spec.HostVolumes {
		group.Volumes["host-"+v.Name] = &api.VolumeRequest{Name: "host-" + v.Name, Type: "host", Source: v.Name, ReadOnly: v.ReadOnly}
	}
	job := &api.Job{ID: &spec.ID, Type: new(string(cmp.Or(spec.Type, nomadsim.Service))), Meta: spec.Meta, TaskGroups: []*api.TaskGroup{group}}
	for _, c := range spec.Constraints {
		job.Constrain(api.NewConstraint(c.Attribute, c.Operator, c.Value))
	}
	return job
}

func (w realWorld) deploy(spec nomadsim.JobSpec, count int, status nomadsim.DeploymentStatus) {
	nomad, job := w.cluster.API(), realJob(spec, count)
	job.TaskGroups[0].Tasks[0].Env["CHANGED"] = "so that it cannot be applied in place"
	_, _, err := nomad.Jobs().Register(job, nil)
	w.must(err)
	var latest *api.Deployment
	nomadtest.Eventually(w.t, "the deployment has begun", func() bool {
		latest, _, _ = nomad.Jobs().LatestDeployment(spec.ID, nil)
		return latest != nil && latest.JobVersion > 0
	})
	switch status {
	case nomadsim.DeploymentFailed:
		_, _, err = nomad.Deployments().Fail(latest.ID, nil)
	case nomadsim.DeploymentPaused:
		_, _, err = nomad.Deployments().Pause(latest.ID, true, nil)
	default:
	}
	w.must(err)
}

func (w realWorld) stop(id string, purge bool) {
	_, _, err := w.cluster.API().Jobs().Deregister(id, purge, nil)
	w.must(err)
}

func (w realWorld) collect() { w.collectGarbage() }

func (w realWorld) addPeer(name string, bad bool) {
	w.cluster.NewClient(w.t, nomadtest.ClientOptions{Name: name, Meta: map[string]string{"bad": fmt.Sprint(bad)}})
}

func (w realWorld) addHostVolume(name string) (id string, remove func()) {
	volumes := w.cluster.API().HostVolumes()
	made, _, err := volumes.Create(&api.HostVolumeCreateRequest{Volume: &api.HostVolume{Name: name, PluginID: "mkdir", NodeID: w.client.ID}}, nil)
	w.must(err)
	return made.Volume.ID, func() {
		_, _, err := volumes.Delete(&api.HostVolumeDeleteRequest{ID: made.Volume.ID}, nil)
		w.must(err)
	}
}

func (w realWorld) limitToken(token nomadsim.Token) string {
	rules := []string{`node { policy = "write" }`}
	switch {
	case token.NoReadJob:
	case token.NoListJobs:
		rules = append(rules, `namespace "*" { capabilities = ["read-job"] }`)
	default:
		rules = append(rules, `namespace "*" { capabilities = ["read-job", "list-jobs"] }`)
	}
	if token.DeniedNamespace != "" {
		// A cluster in which every namespace is denied would not show that the others are still listed.
		_, err := w.cluster.API().Namespaces().Register(&api.Namespace{Name: "other"}, nil)
		w.must(err)
		rules = append(rules, fmt.Sprintf(`namespace %q { policy = "deny" }`, token.DeniedNamespace))
	}
	secret, err := w.cluster.NewToken(w.t.Context(), fmt.Sprint("limited-", time.Now().UnixNano()), strings.Join(rules, "\n"))
	w.must(err)
	return secret
}

// api is Nomad's own client, for the fields that drain.Client does not pass on.
func (s *scenario) api(secret string) *api.Client {
	client, err := api.NewClient(&api.Config{Address: s.config.Address, SecretID: secret, HttpClient: &http.Client{Transport: s.shapes}})
	s.must(err)
	return client
}
