package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// settleTime is how long a create whose reply was lost may take to show in a listing.
const settleTime = 30 * time.Second

var (
	errVanished     = errors.New("the reply to a create was lost, and no server came of it")
	errRemovedEarly = errors.New("a new server was removed before it was ready")
)

// Launcher creates servers, and sees each through until it runs and is attached.
type Launcher struct {
	*Env
	askToDiscard Discard
}

// Discard decides whether a new server that is of no use may go, and returns the plan and the removal that it has begun.
type Discard func(context.Context, state.FailedLaunch) (state.Plan, []state.Removal, error)

// NewLauncher returns one that has its failed launches removed through discard.
func NewLauncher(env *Env, discard Discard) *Launcher { return &Launcher{env, discard} }

// offerFailure is a failure that another zone or size may not have.
type offerFailure struct{ error }

func (f offerFailure) Unwrap() error { return f.error }

// createSteps end with a server that the cloud knows. bootSteps see it through to running and attached, or remove it.
var (
	createSteps = []step[*Launcher, launch]{
		{name: "reserve its money", run: (*Launcher).reserve, needed: func(*launch, time.Time) bool { return true }},
		{name: "create", run: (*Launcher).create, needed: func(*launch, time.Time) bool { return true }},
		{name: "look for a create with no reply", run: (*Launcher).findLost, needed: func(l *launch, _ time.Time) bool { return l.ref.ID == "" }},
	}
	bootSteps = []step[*Launcher, launch]{
		{name: "wait until it is built", run: (*Launcher).awaitBuild, needed: func(l *launch, _ time.Time) bool { return l.server == nil }},
		{name: "attach", run: (*Launcher).attach, needed: func(l *launch, _ time.Time) bool { return !l.broke() && l.server.Marks.Unattached }},
		{name: "read its fault", run: (*Launcher).readFault, needed: func(l *launch, _ time.Time) bool { return l.broke() }},
		{name: "remove it", run: (*Launcher).discard, needed: func(l *launch, _ time.Time) bool { return l.fault != nil && l.server != nil }},
	}
)

// launch is the state of one server's launch.
type launch struct {
	request cloud.Launch
	why     string
	// work names what it is bought for, if anything.
	work string
	// sent is called as soon as the create is over, and failed as soon as a failure is known. Either may be nil.
	sent   func()
	failed func(error)

	money    *state.Reservation
	ref      cloud.Ref
	lostWith error
	server   *cloud.Instance
	// fault is why it is of no use, and removed is true once it is gone.
	fault   error
	removed bool
}

func (l *launch) broke() bool { return l.server == nil || l.server.State == cloud.Errored }

// boot runs the bootSteps, and reports whether the server stays and is counted.
func (r *Launcher) boot(ctx context.Context, l *launch) (stays bool, err error) {
	err = runSteps(ctx, r, bootSteps, l, l.ref.ID)
	switch {
	case l.fault == nil:
		return !errors.Is(err, errRemovedEarly), err
	case l.removed || l.server == nil:
		return false, l.fault
	case l.broke():
		// The text alone is kept: the server still takes quota, so another offer would not get far.
		return false, fmt.Errorf("%s failed to launch, and is not yet removed: %s", l.request.Name, l.fault.Error())
	}
	return true, l.fault
}

// createAndBootLater returns once the create is accepted. A later Status takes over whatever the boot leaves undone.
func (r *Launcher) createAndBootLater(ctx context.Context, l *launch) error {
	unlock := r.workers.launches.Try(l.request.Marks.Launch)
	if err := runSteps(ctx, r, createSteps, l, l.ref.ID); err != nil {
		unlock()
		return err
	}
	booting := *l
	r.workers.Background.Go(func() {
		defer unlock()
		if _, err := r.boot(r.ctx, &booting); err == nil {
			r.running(&booting)
		}
		r.backOffIfUnattached(&booting)
	})
	return nil
}

// backOffIfUnattached pauses scaling out after a server that no Scale waited for was removed for want of an attachment.
// The next would fare no better. A successor's failure counts against the rollout instead.
func (r *Launcher) backOffIfUnattached(l *launch) {
	if !l.broke() && l.removed && !l.request.Marks.Succeeds() {
		r.memory.Failures.Scaled(state.Out, l.fault, time.Now())
	}
}

func (r *Launcher) create(ctx context.Context, l *launch) error {
	if l.sent != nil {
		defer l.sent()
	}
	ref, err := r.cloud.Create(ctx, l.request)
	l.request.UserData = nil
	if err != nil {
		r.settleMoney(l, err)
	}
	switch {
	case errors.Is(err, cloud.ErrUnknownOutcome):
		r.log.Warn("looking for a server whose create got no clear reply", "name", l.request.Name, "error", err)
		l.lostWith = err
	case err != nil:
		return r.launchFailed(l, err)
	default:
		r.created(l, ref)
	}
	return nil
}

func (r *Launcher) created(l *launch, ref cloud.Ref) {
	l.ref = ref
	r.memory.Created(ref, time.Now())
	l.money.Created(ref.ID)
	r.report.Emit(l.event(event.Created, "", l.why))
	r.log.Info("created server", "name", l.request.Name, "id", ref.ID, "zone", l.request.Offer.Zone, "size", l.request.Offer.SizeName, "why", l.why)
}

// findLost returns errVanished only after a listing, begun well after the create, has shown nothing.
func (r *Launcher) findLost(ctx context.Context, l *launch) error {
	settled := time.Now().Add(settleTime)
	err := r.observer.Await(ctx, settleTime+r.agent.ActionTimeout, func(listing *observe.Listing) bool {
		for _, instance := range listing.ByID {
			if instance.Marks.Launch == l.request.Marks.Launch && l.ref.ID == "" {
				r.created(l, instance.Ref)
			}
		}
		return l.ref.ID != "" || listing.Began.After(settled)
	})
	if l.ref.ID != "" {
		return nil
	}
	r.report.LaunchFailed(l.activity(), l.event(event.LaunchFailed, "lost", l.lostWith.Error()))
	if err != nil {
		return fmt.Errorf("cannot tell whether a create took effect: %w", err)
	}
	return fmt.Errorf("%w: %s", errVanished, l.lostWith.Error())
}

// launchFailed records a failure, and lets the offer cool down if another might do better.
func (r *Launcher) launchFailed(l *launch, fault error) error {
	if r.ctx.Err() != nil {
		return fault
	}
	r.log.Warn("launch failed", "name", l.request.Name, "zone", l.request.Offer.Zone, "fault", fault)
	outcome, blame := decide.JudgeFault(fault)
	r.report.LaunchFailed(l.activity(), l.event(event.LaunchFailed, outcome, fault.Error()))
	switch blame {
	case decide.BlameZone:
		r.memory.Failures.ZoneFailed(l.request.Offer.Zone, fault, time.Now())
	case decide.BlameOffer:
		r.memory.Failures.OfferFailed(state.KeyOf(l.request.Offer), fault, time.Now())
		fault = offerFailure{fault}
	case decide.BlameNothing:
	}
	if l.failed != nil {
		l.failed(fault)
	}
	return fault
}

func (r *Launcher) awaitBuild(ctx context.Context, l *launch) (err error) {
	l.server, err = r.observer.AwaitServer(ctx, l.ref.ID, func(i *cloud.Instance) bool {
		return i.AwaitsAttach || i.State != cloud.Building && i.State != cloud.Changing
	})
	record := r.memory.Server(l.ref.ID)
	if l.server != nil {
		r.checkClock(&r.cloudClock, "the cloud's", l.server.Created, record.Launched)
	}
	switch {
	case err != nil:
		r.workers.Metrics.Launch(r.pool, "slow")
		return fmt.Errorf("some servers are still being built, and are counted (action_timeout: %w)", err)
	case record.Picked || l.server != nil && l.server.State == cloud.Deleting:
		return errRemovedEarly
	}
	return nil
}

func (r *Launcher) attach(ctx context.Context, l *launch) error {
	err := r.cloud.Attach(ctx, *l.server)
	if err == nil {
		r.memory.Failures.Attached(true)
		attached := l.server.Marks
		attached.Unattached = false
		if err := r.mark(ctx, l.server, attached); err != nil {
			r.log.Debug("cannot mark the server as attached yet", "name", l.server.Name, "error", err)
		}
		return nil
	}
	if errors.Is(err, cloud.ErrRetiring) {
		return errRemovedEarly // it keeps its mark, so it is attached later if the removal is undone
	}
	err = fmt.Errorf("cannot attach a new server: %w", err)
	if l.server.AwaitsAttach || errors.Is(err, cloud.ErrNotFound) {
		switch server, readErr := r.observer.Server(ctx, l.ref); {
		case readErr != nil:
		case server == nil || server.State == cloud.Deleting:
			return errRemovedEarly
		case server.State == cloud.Errored:
			l.server = server // its first start has failed
			return nil
		}
	}
	if attachMayPass(err) || ctx.Err() != nil {
		return retry{error: fmt.Errorf("%w (action_timeout)", err), patience: r.agent.ActionTimeout}
	}
	r.memory.Failures.Attached(false)
	if l.server.Marks.Node != "" {
		return fmt.Errorf("it keeps serving: %w", err)
	}
	r.report.LaunchFailed(l.activity(), l.event(event.LaunchFailed, "unattached", err.Error()))
	// Even a lack of addresses counts, since each try costs a server.
	r.Judge(decide.VerdictOnLaunch(l.ref, l.request.Marks, nil))
	l.fault = err
	return nil
}

func (r *Launcher) readFault(ctx context.Context, l *launch) error {
	fault, err := r.faultOf(ctx, l.ref)
	record := func() error {
		l.fault = fault
		// Someone else's failed launch says nothing about our offers.
		if l.request.Marks.Launch != "" {
			l.fault = r.launchFailed(l, fault)
		}
		r.Judge(decide.VerdictOnLaunch(l.ref, l.request.Marks, fault))
		return nil
	}
	if err != nil {
		return retry{error: err, patience: r.agent.ActionTimeout, giveUp: record}
	}
	return record()
}

// discard asks for the server to be removed, with a drain if it has joined.
func (r *Launcher) discard(ctx context.Context, l *launch) error {
	plan, begun, err := r.askToDiscard(ctx, state.FailedLaunch{ServerID: l.ref.ID, Why: l.fault.Error()})
	switch {
	case err != nil:
		return retry{error: err, patience: r.agent.ActionTimeout}
	case len(plan.PassedOver) > 0:
		r.log.Warn("cannot remove a server whose launch failed", "name", l.request.Name, "why", plan.PassedOver[0].Why)
	default:
		l.removed = len(begun) == 0 || begun[0].Progress.Wait(ctx, state.Ended) == nil
	}
	return nil
}

// running records a launch that has succeeded.
func (r *Launcher) running(l *launch) {
	r.memory.Failures.OfferWorked(state.KeyOf(l.request.Offer), time.Now())
	r.report.Launched(l.activity(), l.event(event.Created, "", l.why))
	r.log.Info("server is running", "name", l.request.Name, "id", l.ref.ID)
}

// LaunchSuccessor returns once the create is accepted, and boots the server in the background.
func (r *Launcher) LaunchSuccessor(recipe *observe.Recipe, planned state.Launch, revision string) error {
	request, err := r.compose(r.ctx, recipe, planned.Offer)
	if err != nil {
		return err
	}
	request.Marks.Replaces, request.Marks.Trade, request.Marks.Revision = planned.ReplacesID(), planned.Trade, revision
	l := &launch{request: request, why: planned.Purpose()}
	err = r.createAndBootLater(r.ctx, l)
	if errors.Is(err, errVanished) {
		r.memory.Failures.ZoneFailed(planned.Offer.Zone, err, time.Now())
	}
	if errors.Is(err, cloud.ErrNoCapacity) {
		return nil // the offer cools down, and the next pass takes another
	}
	return err
}
