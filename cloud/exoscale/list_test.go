package exoscale_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/exoscale"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestPoolsShareConcurrentListings(t *testing.T) {
	simulate(t, func(f *fixture) {
		var pools []cloud.Provider
		for i := range 50 {
			pools = append(pools, f.provider(keys{"pool_name": fmt.Sprint("pool-", i)}))
			f.add(cloudtest.Machine{Pool: fmt.Sprint("pool-", i), Zone: f.cloud.Zones()[i%3]})
		}
		f.must(f.session.Login(f.Context()))
		f.wire.SetLatency(time.Second)
		for _, requests := range []int{4, 3} { // the first round also surveys the spare zone
			f.wire.Reset()
			began := time.Now()
			for _, p := range pools {
				instances, err := p.List(f.Context(), began.Add(-time.Millisecond))
				f.must(err)
				f.equal("instances", len(instances), 1)
			}
			f.equal("requests", len(f.wire.Requests()), requests)
			f.equal("time", time.Since(began), time.Second)
		}
	})
}

func TestADroppedZoneLeaksNothing(t *testing.T) {
	simulate(t, func(f *fixture) {
		stray := f.add(cloudtest.Machine{Pool: poolName, Zone: exosim.SpareZone})
		p := f.provider()
		f.equal("the first List", f.list(p), []cloud.Ref{stray})

		f.breakWhere(sim.Request{Zone: exosim.SpareZone}, sim.Fault{Status: 500})
		for _, p := range []cloud.Provider{p, f.provider(keys{"zones": "de-fra-1"})} {
			_, err := p.List(f.Context(), time.Now())
			f.fails(err, exosim.SpareZone, cloud.ErrTransient)
		}

		f.wire.Intercept(nil)
		f.cloud.RemoveMachine(stray.ID)
		f.equal("once it is gone", f.list(p), []cloud.Ref{})
		stray = f.add(cloudtest.Machine{Pool: poolName, Zone: exosim.SpareZone})
		f.equal("between surveys", f.list(p), []cloud.Ref{})
		time.Sleep(10 * time.Minute)
		f.equal("at the next survey", f.list(p), []cloud.Ref{stray})
	})
}

func TestThePoolGoesOnWithoutADroppedZoneThatStaysDown(t *testing.T) {
	simulate(t, func(f *fixture) {
		near, far := f.add(cloudtest.Machine{Pool: poolName}), f.add(cloudtest.Machine{Pool: poolName, Zone: "de-fra-1"})
		before, after := f.provider(), f.provider(keys{"zones": near.Zone})
		f.list(before)
		f.breakWhere(sim.Request{Zone: far.Zone}, sim.Fault{Status: 503})
		_, err := after.List(f.Context(), time.Now())
		f.fails(err, far.Zone, cloud.ErrTransient)

		time.Sleep(2 * time.Minute)
		f.equal("the listing", f.list(after), []cloud.Ref{near})
		f.equal("attachments", f.attachments(after), []cloud.Attachment{})
		f.equal("warnings", f.logged("going on without a zone"), 1)
		unseen := f.get(after, far)
		f.equal("an instance there is not gone, and is not the pool's", []any{unseen.State, unseen.Pool}, []any{cloud.Changing, ""})
		_, err = before.List(f.Context(), time.Now())
		f.fails(err, far.Zone, cloud.ErrTransient)

		f.wire.Intercept(nil)
		time.Sleep(2 * time.Minute)
		f.equal("once it answers", f.list(after), []cloud.Ref{near, far})
	})
}

func TestAPolicyWithNoRealZoneIsNeverAnEmptyPool(t *testing.T) {
	simulate(t, func(f *fixture) {
		ref, p := f.add(cloudtest.Machine{Pool: poolName}), f.provider(keys{"zones": "ch-gva2"})
		f.breakWhere(sim.Request{Op: sim.OpList, Zone: ref.Zone}, sim.Fault{Status: 503})
		_, err := p.List(f.Context(), time.Now())
		f.fails(err, ref.Zone, cloud.ErrTransient)
		f.wire.Intercept(nil)
		f.equal("the listing", f.list(p), []cloud.Ref{ref})
		f.equal("warnings", f.logged("cannot see a zone of the policy"), 1)
	})
}

func TestAForeignZoneDoesNotHoldUpThePool(t *testing.T) {
	for name, fault := range map[string]sim.Fault{"slow": {Delay: 10 * time.Second}, "down": {Status: 503}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				stray := f.add(cloudtest.Machine{Pool: poolName, Zone: exosim.SpareZone})
				f.breakWhere(sim.Request{Zone: exosim.SpareZone}, fault)
				p, began := f.provider(), time.Now()
				f.equal("the first two Lists", append(f.list(p), f.list(p)...), []cloud.Ref{})
				f.equal("their time", time.Since(began), 2*time.Second)
				if fault.Status != 0 {
					time.Sleep(2 * time.Minute)
					f.list(p)
					time.Sleep(time.Minute)
					f.equal("warnings after two failed surveys", f.logged("outside its policy"), 1)
				}
				f.wire.Intercept(nil)
				time.Sleep(time.Minute)
				f.equal("a minute later", f.list(p), []cloud.Ref{stray})
			})
		})
	}
}

func TestManagedInstancesAreNotOurs(t *testing.T) {
	simulate(t, func(f *fixture) {
		p, ref := f.provider(), f.add(cloudtest.Machine{Pool: poolName})
		f.cloud.SetManaged(ref.ID)
		f.equal("List", f.list(p), []cloud.Ref{})
		f.equal("Pool", f.get(p, ref).Pool, "")
		f.fails(p.Mark(f.Context(), ref, cloud.Marks{Node: "n"}.Labels()), "not in the pool", cloud.ErrInvalid)
	})
}

func TestStates(t *testing.T) {
	launched, joined := cloud.Marks{Launch: "t"}, cloud.Marks{Launch: "t", Node: "n"}
	simulate(t, func(f *fixture) {
		p := f.provider()
		for _, c := range []struct {
			word     string
			marks    cloud.Marks
			age      time.Duration
			state    cloud.State
			neverRan bool
		}{
			{"starting", launched, time.Minute, cloud.Building, true},
			{"starting", cloud.Marks{}, time.Minute, cloud.Building, false},
			{"starting", joined, time.Minute, cloud.Changing, false},
			{"starting", launched, time.Hour, cloud.Changing, false},
			{"error", launched, time.Hour, cloud.Errored, true},
			{"error", joined, time.Minute, cloud.Errored, false},
			{"error", cloud.Marks{}, time.Minute, cloud.Errored, false},
			{"stopped", launched, time.Minute, cloud.Stopped, false},
			{"rebooting", launched, time.Minute, cloud.Changing, false},
			{"destroying", launched, time.Minute, cloud.Deleting, false},
			{"expunging", launched, time.Minute, cloud.Deleting, false},
		} {
			ref := f.add(cloudtest.Machine{Pool: poolName, Labels: c.marks.Labels(), Created: time.Now().Add(-c.age)})
			f.cloud.SetCloudState(ref.ID, c.word)
			instance := f.get(p, ref)
			f.equal(fmt.Sprintf("%+v", c), []any{instance.State, instance.CloudState, instance.NeverRan}, []any{c.state, c.word, c.neverRan})
		}

		young := f.boot(p).Ref
		f.cloud.SetState(young.ID, cloud.Errored)
		f.equal("NeverRan of one that was seen running", f.get(p, young).NeverRan, false)
		f.cloud.SetState(young.ID, cloud.Stopped)
		f.restart()
		p = f.provider()
		f.must(p.SetPower(f.Context(), young, true))
		f.equal("a young instance that we start again", f.get(p, young).State, cloud.Changing)
	})
}

func TestSparseReplies(t *testing.T) {
	simulate(t, func(f *fixture) {
		p, ref := f.provider(), f.add(cloudtest.Machine{Pool: poolName})
		f.cloud.SetSparse(true)
		f.equal("List", f.list(p), []cloud.Ref{ref})
		f.equal("Traits", f.get(p, ref).Traits, cloud.Traits{})

		reply := func(op sim.Op, body string) {
			f.breakWhere(sim.Request{Op: op, Zone: ref.Zone}, sim.Fault{Status: 200, Body: body})
		}
		reply(sim.OpList, `{"instances":[null,{"id":"`+ref.ID+`","state":"hibernating","labels":{"na_pool":"workers"},"security-groups":[{"id":"a"},{}]}]}`)
		instances, err := p.List(f.Context(), time.Now())
		f.must(err)
		f.equal("an unknown state, and a group without its ID", instances,
			[]cloud.Instance{{Ref: ref, Pool: poolName, State: cloud.Changing, CloudState: "hibernating"}})

		reply(sim.OpList, `{"instances":[{"labels":{"na_pool":"workers"}}]}`)
		_, err = p.List(f.Context(), time.Now())
		f.fails(err, "no ID", cloud.ErrTransient)

		reply(sim.OpGet, `{"id":"`+ref.ID+`","state":"running"}`)
		f.fails(p.Mark(f.Context(), ref, cloud.Marks{Node: "n"}.Labels()), "no labels", cloud.ErrTransient)
		f.equal("writes", f.wire.Writes(), []sim.Request{})
	})
}

func TestARefWithoutAZone(t *testing.T) {
	simulate(t, func(f *fixture) {
		p, ref := f.provider(), f.add(cloudtest.Machine{Pool: poolName, Zone: exosim.SpareZone})
		f.breakWhere(sim.Request{Op: sim.OpGet, Zone: "de-fra-1"}, sim.Fault{Status: 500})
		f.equal("found though another zone is down", f.get(p, cloud.Ref{ID: ref.ID}).Ref, ref)
		f.cloud.RemoveMachine(ref.ID)
		f.fails(p.Delete(f.Context(), cloud.Ref{ID: ref.ID}), "de-fra-1", cloud.ErrTransient)

		f.wire.Reset()
		_, err := p.Get(f.Context(), cloud.Ref{ID: "../zone", Zone: ref.Zone})
		f.fails(err, "no instance", cloud.ErrNotFound)
		f.equal("requests for what is no ID", f.wire.Requests(), []sim.Request{})
	})
}

func BenchmarkList(b *testing.B) {
	for _, size := range []int{1000, 10000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			network := &sim.InProcess{}
			simulator := exosim.New(cloudtest.SimOptions{Network: network})
			defer simulator.Close()
			for i := range size {
				simulator.AddMachine(cloudtest.Machine{
					Pool: poolName, Zone: simulator.Zones()[i%3], Labels: cloud.Marks{Launch: "token", Zone: "z", Node: "node"}.Labels(),
				})
			}
			p, err := cloudtest.Simulated(exoscale.Driver(), simulator, network).Provider(cloud.PoolSpec{Name: poolName})
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for b.Loop() {
				if instances, err := p.List(b.Context(), time.Now()); err != nil || len(instances) != size {
					b.Fatalf("got %d instances and the error %v", len(instances), err)
				}
			}
		})
	}
}
