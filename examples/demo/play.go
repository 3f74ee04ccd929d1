package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// scene changes the count of one job, and waits for the pool to follow.
type scene struct {
	title string
	job   *harness.Service
	count int
	zones []int // the servers in each, once the pool has followed
}

func play(ctx context.Context, v *view) error {
	// A node has room for one of each, so web begins on every node.
	render := &harness.Service{Name: "render", MemoryMB: 700, Packed: true}
	web := &harness.Service{Name: "web", MemoryMB: 200, Packed: true, StopTime: 500 * time.Millisecond}
	v.jobs = []*harness.Service{render, web}

	fmt.Println("\n== No work waits, so the pool is empty")
	if err := v.table(ctx); err != nil {
		return err
	}
	for _, s := range []scene{
		{"A burst: render asks for 4 allocations of 700 MB", render, 4, []int{1, 1, 2}},
		{"web asks for 4 of 200 MB, which fit in the room that is left", web, 4, []int{1, 1, 2}},
		{"render ends. One node could hold all of web, but web stays on two", render, 0, []int{1, 1}},
		{"web ends too", web, 0, nil},
	} {
		if err := s.play(ctx, v, *web); err != nil {
			return err
		}
	}
	rounds, creates := v.agent.Log.Count(harness.Buying), len(v.cloud.Wire().Requests(sim.OpCreate))
	if rounds != 1 || creates != 4 {
		return fmt.Errorf("%d rounds bought %d servers, and one should buy 4", rounds, creates)
	}
	return nil
}

// play fails if what is left of the kept service stops running meanwhile.
func (s scene) play(ctx context.Context, v *view, kept harness.Service) error {
	nomad := v.nomad.API()
	v.heading(s.title)
	s.job.Count = s.count
	if s.job.Name == kept.Name {
		kept.Count = min(kept.Count, s.count)
	}
	if err := s.job.Submit(ctx, nomad); err != nil {
		return err
	}
	servers := 0
	for _, count := range s.zones {
		servers += count
	}
	verdict := kept.Watch(ctx, nomad)
	err := v.follow(ctx, func() error {
		errs := []error{harness.Settled(ctx, nomad, v.cloud, harness.WorkerClass, servers)}
		for _, job := range v.jobs {
			errs = append(errs, job.Deployed(ctx, nomad))
		}
		return errors.Join(errs...)
	})
	if err := errors.Join(err, verdict()); err != nil {
		return err
	}
	if got := harness.ZoneSizes(v.cloud); !slices.Equal(got, s.zones) {
		return fmt.Errorf("the zones hold %v servers, and should hold %v", got, s.zones)
	}
	return errors.Join(v.table(ctx), staysSpread(ctx, v, kept))
}

// staysSpread waits until the plugin has had the time to save another server, if the service is on just two.
func staysSpread(ctx context.Context, v *view, service harness.Service) error {
	if service.Count < 2 || len(v.cloud.Machines()) > 2 {
		return nil
	}
	before := v.agent.Log.Count(harness.LeftAlone)
	err := v.follow(ctx, func() error {
		if v.agent.Log.Count(harness.LeftAlone) < before+4 {
			return errors.New("the agent has not left the pool alone")
		}
		return nil
	})
	if err != nil {
		return err
	}
	census, err := service.Census(ctx, v.nomad.API())
	if err == nil && len(census.ByNode) != 2 {
		return fmt.Errorf("%s runs on %v, and should stay on two nodes", service.Name, census.ByNode)
	}
	return errors.Join(err, harness.Settled(ctx, v.nomad.API(), v.cloud, harness.WorkerClass, 2))
}
