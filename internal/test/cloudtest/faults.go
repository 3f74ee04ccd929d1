package cloudtest

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// morePagesThanOne is a number of machines above Nova's largest page.
const morePagesThanOne = 1001

// failEvery breaks each request of one operation, and lets the others through.
func (t *simTrial) failEvery(op sim.Op, fault sim.Fault) {
	t.failSome(op, fault, func(int64) bool { return true })
}

// failSome breaks the requests of one operation whose number, from 1, is picked.
func (t *simTrial) failSome(op sim.Op, fault sim.Fault, picked func(int64) bool) {
	var count atomic.Int64
	t.wire.Intercept(func(request sim.Request) sim.Fault {
		if request.Op == op && picked(count.Add(1)) {
			return fault
		}
		return sim.Fault{}
	})
}

func checkLostCreate(t *simTrial) {
	offer := t.offer()
	for name, fault := range map[string]sim.Fault{
		"a dropped connection":   {Drop: true, Applied: true},
		"a 502":                  {Status: http.StatusBadGateway, Applied: true},
		"a 503, with no effect":  {Status: http.StatusServiceUnavailable},
		"a reply with no ID":     {Status: http.StatusOK, Body: "{}", Applied: true},
		"a reply that is cut":    {Status: http.StatusOK, Body: `{"id":`, Applied: true},
		"a reply that never was": {Delay: time.Hour},
	} {
		t.wire.Reset()
		t.failEvery(sim.OpCreate, fault)
		launch := t.pool.newLaunch(offer)
		_, err := t.pool.Create(t.ctx, launch)
		t.wantKind("Create after "+name, err, cloud.ErrUnknownOutcome)
		if errors.Is(err, cloud.ErrTransient) {
			t.Errorf("Create after %s claims to be safe to send again: %v", name, err)
		}
		t.wantEqual("creates sent after "+name, len(t.wire.Requests(sim.OpCreate)), 1)
		found := slices.ContainsFunc(t.pool.list(), func(i cloud.Instance) bool { return i.Marks.Launch == launch.Marks.Launch })
		t.wantEqual("found by its launch token after "+name, found, fault.Applied)
	}
}

// checkLostAttach loses the reply to each of Attach's writes in turn.
func checkLostAttach(t *simTrial) {
	p := t.newPool(t.poolName, t.AttachmentPolicy)
	offer := p.resolve().Offers[0]
	model := p.boot(offer).Ref
	t.wire.Reset()
	p.attach(model)
	writes, want := int64(len(t.wire.Requests(sim.OpAttach))), kinds(p.attachments(model.ID))
	if writes == 0 {
		t.Fatal("Attach wrote nothing")
	}
	for lost := int64(1); lost <= writes; lost++ {
		what := fmt.Sprintf("after the reply to write %d of %d was lost", lost, writes)
		instance := p.boot(offer)
		t.failSome(sim.OpAttach, sim.Fault{Drop: true, Applied: true}, func(n int64) bool { return n == lost })
		if err := p.Attach(t.ctx, instance); err != nil {
			t.must("Attach again "+what, p.Attach(t.ctx, instance))
		}
		t.wire.Intercept(nil)
		time.Sleep(bootTime)
		t.wantEqual("attachments "+what, kinds(p.attachments(instance.ID)), want)
		wantTraits(t.trial, what, p.get(instance.Ref).Traits, offer.Traits)
		t.wantEqual("leftovers "+what, t.Simulator.Leftovers(), []string{})
	}
	p.cleanUp()
	t.wantNothingLeft()
}

// checkBrokenReads shows that no broken reply passes for an empty pool or a missing instance.
func checkBrokenReads(t *simTrial) {
	ref := t.pool.boot(t.offer()).Ref
	for name, fault := range map[string]sim.Fault{
		"a 500":                {Status: http.StatusInternalServerError},
		"a 403":                {Status: http.StatusForbidden, Body: "{}"},
		"a dropped connection": {Drop: true},
		"an empty object":      {Status: http.StatusOK, Body: "{}"},
		"no body":              {Status: http.StatusOK},
		"a 204":                {Status: http.StatusNoContent},
		"a web page":           {Status: http.StatusOK, Body: "<html>Back soon</html>"},
	} {
		t.failEvery(sim.OpList, fault)
		instances, err := t.pool.List(t.ctx, time.Now())
		if err == nil {
			t.Errorf("List after %s: got %d instances, want an error", name, len(instances))
		} else if fault.Drop || fault.Status >= http.StatusInternalServerError {
			t.wantKind("List after "+name, err, cloud.ErrTransient)
		}

		t.failEvery(sim.OpGet, fault)
		for _, ref := range []cloud.Ref{ref, {ID: ref.ID}} {
			if _, err := t.pool.Get(t.ctx, ref); err == nil || errors.Is(err, cloud.ErrNotFound) {
				t.Errorf("Get of %+v after %s: got the error %v, want one that is not ErrNotFound", ref, name, err)
			}
		}
	}
	t.failEvery(sim.OpList, sim.Fault{Status: http.StatusNotFound, Body: "{}"})
	if _, err := t.pool.List(t.ctx, time.Now()); err == nil {
		t.Error("List after a 404: want an error")
	}

	t.failEvery(sim.OpLookup, sim.Fault{Status: http.StatusServiceUnavailable})
	_, err := t.pool.Resolve(t.ctx)
	t.wantKind("Resolve in an outage", err, cloud.ErrTransient)

	t.wire.Intercept(nil)
	t.pool.wantListing(ref)
}

func checkPartialListing(t *simTrial) {
	zones := t.Simulator.Zones()
	refs := make([]cloud.Ref, morePagesThanOne)
	for i := range refs {
		refs[i] = t.addMachine(Machine{Name: fmt.Sprint("by-hand-", i), Zone: zones[i%len(zones)], Pool: t.poolName})
	}
	t.pool.wantListing(refs...) // the first may also look round zones that the policy does not name
	t.wire.Reset()
	t.pool.wantListing(refs...)
	parts := int64(len(t.wire.Requests(sim.OpList)))
	if parts < 2 {
		t.Fatalf("the listing took %d requests, want several pages or zones", parts)
	}
	t.failSome(sim.OpList, sim.Fault{Status: http.StatusInternalServerError}, func(n int64) bool { return n >= parts })
	if instances, err := t.pool.List(t.ctx, time.Now()); err == nil {
		t.Errorf("List without its last part: got %d instances, want an error", len(instances))
	}
}

// trouble is a fault that strikes each request once, but for the operations that may not be repeated after it.
type trouble struct {
	fault  sim.Fault
	spared []sim.Op
}

var passingTroubles = map[string]trouble{
	"429":          {fault: sim.Fault{Status: http.StatusTooManyRequests, RetryAfter: "2"}},
	"503":          {sim.Fault{Status: http.StatusServiceUnavailable}, []sim.Op{sim.OpCreate, sim.OpAttach}},
	"lost replies": {sim.Fault{Drop: true, Applied: true}, []sim.Op{sim.OpCreate, sim.OpAttach}},
}

func checkSurvival(t *simTrial, trouble trouble) {
	var struck sync.Map
	t.wire.Intercept(func(request sim.Request) sim.Fault {
		if _, before := struck.LoadOrStore(request, true); before || slices.Contains(trouble.spared, request.Op) {
			return sim.Fault{}
		}
		return trouble.fault
	})
	p := t.newPool(t.poolName, t.AttachmentPolicy)
	instance := p.boot(p.resolve().Offers[0])
	p.attach(instance.Ref)
	t.wantEqual("machines", len(t.Simulator.Machines()), 1)

	retiring := instance.Marks
	retiring.Retiring = "scale-in"
	t.must("Mark", p.Mark(t.ctx, instance.Ref, instance.Marks.ChangesTo(retiring)))
	t.wantEqual("Marks", p.get(instance.Ref).Marks, retiring)
	_, err := p.Detach(t.ctx, p.get(instance.Ref))
	t.must("Detach", err)
	t.wantLeftToCaller(sim.OpStop, p.SetPower(t.ctx, instance.Ref, false))
	t.must("stop", p.SetPower(t.ctx, instance.Ref, false))
	p.await(instance.Ref, cloud.Stopped)
	t.must("start", p.SetPower(t.ctx, instance.Ref, true))
	p.await(instance.Ref, cloud.Running)
	t.wantLeftToCaller(sim.OpDelete, p.Delete(t.ctx, instance.Ref))
	p.remove(instance.Ref)
	p.cleanUp()
	t.wantNothingLeft()
}

// wantLeftToCaller checks that a stop or delete which met trouble was sent once, and says that it may be repeated.
func (t *simTrial) wantLeftToCaller(op sim.Op, err error) {
	t.Helper()
	t.wantEqual("requests to "+string(op), len(t.wire.Requests(op)), 1)
	if !errors.Is(err, cloud.ErrTransient) && !errors.Is(err, cloud.ErrUnknownOutcome) {
		t.Errorf("%s: got the error %v, want one that may pass", op, err)
	}
}
