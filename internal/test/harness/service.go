package harness

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Service is a job for the workers, whose tasks take a while to stop.
type Service struct {
	Name            string
	Count, MemoryMB int
	// StaticPort keeps its allocations on separate nodes. They share one loopback, so none binds it.
	StaticPort int
	StopTime   time.Duration
	// Packed leaves out the spread over nodes, which would keep it from being gathered.
	Packed bool
	// MayInterrupt lets a service of one be moved to save money.
	MayInterrupt bool
}

// Submit runs the service, or changes it.
func (s Service) Submit(ctx context.Context, nomad *api.Client) error {
	task := api.NewTask("serve", "raw_exec").SetConfig("command", "/bin/sleep").SetConfig("args", []string{"86400"})
	if s.StopTime > 0 {
		script := fmt.Sprintf("trap 'kill $!; sleep %.1f; exit 0' TERM; sleep 86400 & wait", s.StopTime.Seconds())
		task.SetConfig("command", "/bin/sh").SetConfig("args", []string{"-c", script})
		// Nomad makes this a constraint on an attribute, which a pool that has never had a node cannot judge.
		task.KillSignal = "SIGTERM"
	}
	task.Require(&api.Resources{CPU: new(20), MemoryMB: &s.MemoryMB})
	task.KillTimeout, task.LogConfig = new(30*time.Second), &api.LogConfig{Disabled: new(true)}

	group := api.NewTaskGroup(s.Name, s.Count).AddTask(task)
	group.Update = &api.UpdateStrategy{MaxParallel: new(1), HealthCheck: new("task_states"), MinHealthyTime: new(500 * time.Millisecond)}
	group.Migrate = &api.MigrateStrategy{MaxParallel: new(1), HealthCheck: new("task_states"), MinHealthyTime: new(500 * time.Millisecond)}
	if !s.Packed {
		group.Spreads = []*api.Spread{api.NewSpread("${node.unique.id}", 100, nil)}
	}
	group.Constrain(api.NewConstraint("${node.class}", "=", WorkerClass))
	if s.StaticPort != 0 {
		group.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "http", Value: s.StaticPort}}}}
	}
	job := api.NewServiceJob(s.Name, s.Name, "global", 50).AddDatacenter("dc1").AddTaskGroup(group)
	if s.MayInterrupt {
		job.SetMeta("autoscaler.may_interrupt", "true")
	}
	_, _, err := nomad.Jobs().Register(job, new(api.WriteOptions).WithContext(ctx))
	return err
}

// Census counts a service's allocations at one moment.
type Census struct {
	// Placed counts those that have a node and are meant to run, and Running those whose task does run.
	Placed, Running int
	// Broken counts those that ever failed, or were lost with their node.
	Broken int
	// ByNode is Running by the node's name.
	ByNode map[string]int
}

// Census counts the allocations.
func (s Service) Census(ctx context.Context, nomad *api.Client) (Census, error) {
	allocations, _, err := nomad.Jobs().Allocations(s.Name, true, new(api.QueryOptions).WithContext(ctx))
	census := Census{ByNode: map[string]int{}}
	for _, allocation := range allocations {
		switch allocation.ClientStatus {
		case api.AllocClientStatusFailed, api.AllocClientStatusLost:
			census.Broken++
			continue
		case api.AllocClientStatusRunning:
			census.Running++
			census.ByNode[allocation.NodeName]++
		}
		if allocation.DesiredStatus == api.AllocDesiredStatusRun {
			census.Placed++
		}
	}
	return census, err
}

// Deployed is nil once all of the service runs, and Nomad has found it healthy.
func (s Service) Deployed(ctx context.Context, nomad *api.Client) error {
	census, err := s.Census(ctx, nomad)
	if err != nil || census.Running != s.Count || census.Placed != s.Count {
		return errors.Join(err, fmt.Errorf("%s has %+v", s.Name, census))
	}
	deployment, _, err := nomad.Jobs().LatestDeployment(s.Name, new(api.QueryOptions).WithContext(ctx))
	if err == nil && deployment != nil && deployment.Status != api.DeploymentStatusSuccessful {
		return fmt.Errorf("the deployment of %s is %s", s.Name, deployment.Status)
	}
	return err
}

// Watch watches the service until verdict is called. That is an error if an allocation had no node or was lost, or
// if more were out of service than the one that Nomad's migration stops at a time.
func (s Service) Watch(ctx context.Context, nomad *api.Client) (verdict func() error) {
	done, result := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(result)
		for {
			census, err := s.Census(ctx, nomad)
			if err != nil || census.Placed < s.Count || census.Running < s.Count-1 || census.Broken > 0 {
				result <- errors.Join(err, fmt.Errorf("%s did not keep its count of %d: %+v", s.Name, s.Count, census))
				return
			}
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	return func() error {
		close(done)
		return <-result
	}
}
