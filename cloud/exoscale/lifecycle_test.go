package exoscale_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestEachWriteIsOneRequest(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider()
		offer := f.offers(p)[0]
		f.wire.Reset()
		ref := f.create(p, offer)
		for _, on := range []bool{false, true} {
			f.settle()
			f.must(p.SetPower(f.Context(), ref, on))
		}
		f.settle()
		owns, err := p.Detach(f.Context(), cloud.Instance{Ref: ref})
		f.must(err)
		f.must(p.Delete(f.Context(), ref))
		f.equal("owns", owns, false)
		f.equal("requests", len(f.wire.Requests()), 4)
	})
}

func TestACreateThatIsNotYetVisible(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.cloud.SetAppearAfter(changeTime)
		p := f.provider()
		launch := newLaunch(f.offers(p)[0])
		ref, err := p.Create(f.Context(), launch)
		f.must(err)
		f.equal("List", f.list(p), []cloud.Ref{})
		instance := f.get(p, cloud.Ref{ID: ref.ID})
		f.equal("Get", []any{instance.Ref, instance.State, instance.Pool, instance.Marks}, []any{ref, cloud.Building, poolName, launch.Marks})
		f.fails(p.Delete(f.Context(), ref), "still being created", cloud.ErrConflict)

		f.breakWhere(sim.Request{Op: sim.OpLookup}, sim.Fault{Status: 403})
		_, err = p.Get(f.Context(), ref)
		f.fails(err, "reading the last operation", cloud.ErrInvalid)

		f.breakWhere(sim.Request{Op: sim.OpLookup}, sim.Fault{Delay: 2 * changeTime})
		f.equal("one that appears between the two reads", f.get(p, ref).State, cloud.Running)
	})
}

func TestACreateThatFailsAndLeavesNothing(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider()
		offer := f.offers(p)[0]
		f.cloud.SetZoneFault(offer.Zone, cloudtest.ZoneFull)
		ref := f.create(p, offer)
		for range 2 {
			_, err := p.Get(f.Context(), ref)
			f.fails(err, "Insufficient capacity", cloud.ErrNotFound, cloud.ErrNoCapacity)
		}
		f.must(p.Delete(f.Context(), ref))

		ref = f.create(p, offer)
		f.breakWhere(sim.Request{Op: sim.OpLookup},
			sim.Fault{Status: 200, Body: `{"state":"failure","reason":"forbidden","message":"Maximum number of instances exceeded"}`})
		_, err := p.Get(f.Context(), ref)
		f.fails(err, "(forbidden): Maximum number", cloud.ErrNotFound, cloud.ErrQuota)
	})
}

func TestRepliesToACreate(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider()
		launch := newLaunch(f.offers(p)[0])
		secret := f.cloud.AgentConfig()["api_secret"]
		for _, c := range []struct {
			status     int
			body, want string
			kinds      []error
		}{
			{200, `{"state":"failure","reason":"fault","message":"disk on fire"}`, "(fault): disk on fire", nil},
			{200, `{"state":"failure","reason":"not-found"}`, "(not-found)", nil},
			{200, `{"state":"timeout"}`, "ended in timeout", []error{cloud.ErrUnknownOutcome}},
			{400, `{"title":"Bad input","errors":[{"location":"$.name","detail":"too long"}]}`, "Bad input; $.name too long", []error{cloud.ErrInvalid}},
			{400, ``, "HTTP 400: Bad Request", []error{cloud.ErrInvalid}},
			{403, `{"message":"` + secret + ` is wrong"}`, "(hidden) is wrong", []error{cloud.ErrInvalid}},
			{404, `{"message":"Template not found"}`, "Template not found", []error{cloud.ErrInvalid}},
			{409, `{"message":"Not enough capacity"}`, "capacity", []error{cloud.ErrNoCapacity}},
			{400, strings.Repeat("é ", 5000), "é …", []error{cloud.ErrInvalid}},
		} {
			f.breakWhere(sim.Request{Op: sim.OpCreate}, sim.Fault{Status: c.status, Body: c.body})
			_, err := p.Create(f.Context(), launch)
			f.fails(err, c.want, c.kinds...)
		}
	})
}

func TestALaterFailureIsTheInstancesFault(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider()
		ref := f.boot(p).Ref
		f.cloud.FailOperations("stop-instance", "fault", "the guest hangs")
		f.cloud.FailOperations("delete-instance", "fault", "the disk is stuck")

		f.must(p.SetPower(f.Context(), ref, false))
		f.settle()
		f.fails(f.get(p, ref).Fault, "the guest hangs")
		f.must(p.Delete(f.Context(), ref))
		f.must(f.get(p, ref).Fault)
		f.settle()
		f.fails(f.get(p, ref).Fault, "the disk is stuck")
	})
}

func TestTransientStatesAreConflicts(t *testing.T) {
	simulate(t, func(f *fixture) {
		p, ref := f.provider(), f.add(cloudtest.Machine{Pool: poolName})
		for _, state := range []string{"starting", "migrating"} {
			f.cloud.SetCloudState(ref.ID, state)
			f.fails(p.SetPower(f.Context(), ref, false), state, cloud.ErrConflict)
			f.fails(p.Delete(f.Context(), ref), state, cloud.ErrConflict)
		}
		f.breakWhere(sim.Request{Op: sim.OpDelete}, sim.Fault{Status: 400, Body: `{"message":"no"}`})
		f.fails(p.Delete(f.Context(), ref), "migrating", cloud.ErrConflict)
		f.cloud.SetState(ref.ID, cloud.Running)
		f.fails(p.Delete(f.Context(), ref), "HTTP 400: no", cloud.ErrInvalid)

		f.wire.Intercept(nil)
		f.cloud.Deny("delete-instance")
		f.fails(p.Delete(f.Context(), ref), "role policy", cloud.ErrInvalid)
	})
}

func TestConcurrentMarksLoseNothing(t *testing.T) {
	simulate(t, func(f *fixture) {
		ref := f.add(cloudtest.Machine{Pool: poolName, Labels: keys{"owner": "payments"}})
		f.wire.SetLatency(50 * time.Millisecond)
		f.must(async.Each(make([]int, 10), 10, func(i, _ int) error {
			return f.provider().Mark(f.Context(), ref, cloud.MarkChanges{fmt.Sprint("na_", i): "v-1"})
		}))
		f.equal("labels", len(f.cloud.Machines()[0].Labels), 12)
	})
}

func TestMarkFollowsItsOperation(t *testing.T) {
	simulate(t, func(f *fixture) {
		p, ref := f.provider(), f.add(cloudtest.Machine{Pool: poolName})
		changes := cloud.Marks{Node: "n"}.Labels()
		f.cloud.FailOperations("update-instance", "fault", "database down")
		f.fails(p.Mark(f.Context(), ref, changes), "database down")

		f.breakWhere(sim.Request{Op: sim.OpLookup}, sim.Fault{Status: 200, Body: `{"state":"pending"}`})
		began := time.Now()
		f.fails(p.Mark(f.Context(), ref, changes), "gave up waiting", cloud.ErrTransient)
		f.equal("time", time.Since(began), actionTimeout)
	})
}

func TestCrowdOfMarksSharesAListingAndStillSeesFailures(t *testing.T) {
	simulate(t, func(f *fixture) {
		p, refs := f.provider(), make([]cloud.Ref, 100)
		for i := range refs {
			refs[i] = f.add(cloudtest.Machine{Pool: poolName})
		}
		f.wire.SetLatency(50 * time.Millisecond)
		markAll := func(node string, check func(cloud.Ref, error)) {
			errs := make([]error, len(refs))
			var marking sync.WaitGroup
			for i, ref := range refs {
				marking.Go(func() { errs[i] = p.Mark(f.Context(), ref, cloud.Marks{Node: node}.Labels()) })
			}
			marking.Wait()
			for i, ref := range refs {
				check(ref, errs[i])
			}
		}
		markAll("first", func(ref cloud.Ref, err error) {
			f.must(err)
			f.equal("node", f.get(p, ref).Marks.Node, "first")
		})
		if reads := len(f.wire.Requests(sim.OpLookup, sim.OpList)); reads > len(refs)/3 {
			f.Errorf("%d listings and reads of operations for %d marks", reads, len(refs))
		}
		f.cloud.FailOperations("update-instance", "fault", "database down")
		markAll("second", func(_ cloud.Ref, err error) { f.fails(err, "database down") })
	})
}
