package exoscale_test

import (
	"context"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var withNetwork = keys{"private_networks": "backend,storage"}

func (f *fixture) stoppedLaunch(p cloud.Provider) cloud.Launch {
	launch := newLaunch(f.offers(p)[0])
	launch.Marks.Unattached = true
	return launch
}

// createStopped returns the instance while its create is still under way.
func (f *fixture) createStopped(p cloud.Provider) cloud.Instance {
	f.Helper()
	ref, err := p.Create(f.Context(), f.stoppedLaunch(p))
	f.must(err)
	return f.get(p, ref)
}

// wantBooted checks that the instance runs, and with how many networks it booted and has now.
func (f *fixture) wantBooted(p cloud.Provider, ref cloud.Ref, atBoot, now int) {
	f.Helper()
	instance, details := f.get(p, ref), f.cloud.Details(ref.ID)
	f.equal("state, AwaitsAttach, networks at boot and now",
		[]any{instance.State, instance.AwaitsAttach, len(details.NetworksAtBoot), len(details.PrivateNetworks)},
		[]any{cloud.Running, false, atBoot, now})
}

func TestNetworksAreAttachedBeforeTheFirstBoot(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider(withNetwork, withElasticIP)
		instance := f.createStopped(p)
		f.wire.Reset()
		f.must(p.Attach(f.Context(), instance))
		f.wantBooted(p, instance.Ref, 2, 2)
		f.equal("writes: two networks, a start, and an address made and attached", len(f.wire.Writes()), 5)
	})
}

func TestANewProcessKnowsAnInstanceThatAwaitsAttach(t *testing.T) {
	for _, wait := range []time.Duration{0, 24 * time.Hour} {
		simulate(t, func(f *fixture) {
			ref := f.createStopped(f.provider(withNetwork)).Ref
			time.Sleep(wait)
			f.restart()
			p := f.provider(withNetwork)
			listed, err := p.List(f.Context(), time.Now())
			f.must(err)
			for _, instance := range []cloud.Instance{listed[0], f.get(p, ref)} {
				f.equal("state, AwaitsAttach and NeverRan", []any{instance.State, instance.AwaitsAttach, instance.NeverRan}, []any{cloud.Building, true, true})
			}
			f.must(p.Attach(f.Context(), listed[0]))
			f.wantBooted(p, ref, 2, 2)
		})
	}
}

func TestAnInstanceThatWasStoppedLaterIsNotStartedByAttach(t *testing.T) {
	for name, marks := range map[string]cloud.Marks{
		"attached":      {Launch: "a"},
		"joined":        {Launch: "a", Unattached: true, Node: "n"},
		"stopped by us": {Launch: "a", Unattached: true, Retiring: "scale-in", Restart: true},
	} {
		simulate(t, func(f *fixture) {
			p, ref := f.provider(withNetwork), f.add(cloudtest.Machine{Pool: poolName, Labels: marks.Labels()})
			f.cloud.SetState(ref.ID, cloud.Stopped)
			f.must(p.Attach(f.Context(), f.get(p, ref)))
			instance := f.get(p, ref)
			f.equal(name, []any{instance.State, instance.AwaitsAttach}, []any{cloud.Stopped, false})
		})
	}
}

func TestAnInstanceIsStartedUnderAPolicyThatHasDroppedItsNetworks(t *testing.T) {
	simulate(t, func(f *fixture) {
		instance, p := f.createStopped(f.provider(withNetwork)), f.provider()
		f.must(p.Attach(f.Context(), instance))
		f.wantBooted(p, instance.Ref, 0, 0)
	})
}

func TestAFirstBootIsResumed(t *testing.T) {
	for name, interrupt := range map[string]func(*fixture, cloud.Provider, cloud.Instance){
		"after the start's reply was lost": func(f *fixture, p cloud.Provider, instance cloud.Instance) {
			f.breakWhere(sim.Request{Op: sim.OpStart}, sim.Fault{Drop: true, Applied: true})
			f.fails(p.Attach(f.Context(), instance), "starting new instance", cloud.ErrTransient)
		},
		"after a restart in mid-boot": func(f *fixture, p cloud.Provider, instance cloud.Instance) {
			brief, cancel := context.WithTimeout(f.Context(), changeTime)
			defer cancel()
			f.fails(p.Attach(brief, instance), "gave up", cloud.ErrTransient)
			f.restart()
		},
		"after a network failed to attach": func(f *fixture, p cloud.Provider, instance cloud.Instance) {
			f.breakWhere(sim.Request{Op: sim.OpAttach}, sim.Fault{Status: 503})
			f.fails(p.Attach(f.Context(), instance), "attaching private network", cloud.ErrTransient)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				p := f.provider(withNetwork)
				instance := f.createStopped(p)
				interrupt(f, p, instance)
				f.wire.Intercept(nil)
				p = f.provider(withNetwork)
				f.must(p.Attach(f.Context(), instance))
				f.wantBooted(p, instance.Ref, 2, 2)
			})
		})
	}
}

func TestAFailedFirstStartIsAFailedLaunch(t *testing.T) {
	for name, spoil := range map[string]func(*fixture){
		"in the operation": func(f *fixture) { f.cloud.FailOperations("start-instance", "unavailable", "Not enough capacity") },
		"in the reply":     func(f *fixture) { f.breakWhere(sim.Request{Op: sim.OpStart}, echoing("Not enough capacity")) },
	} {
		simulate(t, func(f *fixture) {
			p := f.provider(withNetwork)
			instance := f.createStopped(p)
			spoil(f)
			for range 2 {
				f.fails(p.Attach(f.Context(), instance), "Not enough capacity", cloud.ErrNoCapacity)
			}
			failed := f.get(p, instance.Ref)
			f.equal(name, []any{failed.State, failed.NeverRan, failed.AwaitsAttach, len(f.wire.Requests(sim.OpStart))}, []any{cloud.Errored, true, false, 1})
			f.fails(failed.Fault, "Not enough capacity", cloud.ErrNoCapacity)
		})
	}
}

func TestANetworkThatRefusesAStoppedInstanceIsAttachedAfterTheBoot(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider(withNetwork)
		instance := f.createStopped(p)
		f.wire.Intercept(func(r sim.Request) sim.Fault {
			if r.Op == sim.OpAttach && f.cloud.Machines()[0].State != cloud.Running {
				return echoing("Only running instances can be attached.")
			}
			return sim.Fault{}
		})
		f.must(p.Attach(f.Context(), instance))
		f.wantBooted(p, instance.Ref, 0, 2)
		f.equal("warnings", f.logged("before the first boot"), 1)
	})
}
