package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// clientStartTime is longer than Nomad takes to call a node down, so by then its status tells whether it is back.
const clientStartTime = 2 * time.Minute

var (
	errGone          = errors.New("the server is being deleted, and cannot be kept")
	errStillRetiring = errors.New("its drain is still in force")
)

// restorer puts servers back in service.
type restorer struct{ *Env }

func (r *Env) restore(ctx context.Context, g *giveBack) error {
	return runSteps(ctx, &restorer{r}, giveBackSteps, g, g.ref.ID)
}

// giveBackSteps put a server back in service. Its marks are the last write, so that a crash leaves a trace.
var giveBackSteps = []step[*restorer, giveBack]{
	{name: "read the node and the server", run: (*restorer).readKept, needed: func(*giveBack, time.Time) bool { return true }},
	{name: "start", run: (*restorer).start, needed: func(g *giveBack, _ time.Time) bool {
		return g.ours && (g.stopped || g.server.Marks.Restart) && (g.server.State == cloud.Stopping || g.server.State == cloud.Stopped)
	}},
	{name: "make the node eligible", run: (*restorer).makeEligible, needed: func(*giveBack, time.Time) bool { return true }},
	{name: "attach", run: (*restorer).attachAgain, needed: func(g *giveBack, _ time.Time) bool {
		return g.ours && (g.detached || g.server.Marks.Retiring != "") && g.server.State == cloud.Running && !g.server.Marks.Unattached
	}},
	{name: "check that it has not been stopped since", run: (*restorer).checkStillOn, needed: func(g *giveBack, _ time.Time) bool {
		return g.ours && g.server.Marks.Restart && g.server.State == cloud.Running && !g.spare
	}},
	{name: "clear the marks", run: (*restorer).clearMarks, needed: func(g *giveBack, _ time.Time) bool { return g.ours }},
	{name: "wait for the client", run: (*restorer).awaitClient, needed: func(g *giveBack, _ time.Time) bool { return g.started && g.nodeID != "" }},
}

// giveBack is the state of one undoing.
type giveBack struct {
	ref         cloud.Ref
	nodeID, why string
	spare       bool
	// effects are the removal's, if it ran in this process.
	effects

	server        *cloud.Instance
	wanted        cloud.Marks
	ours, started bool
	startErr      error
}

// readKept reads the node first. Otherwise: we see a running server, another process stops it, we see its client
// drained by itself, and take that for a removal that was cut short.
func (r *restorer) readKept(ctx context.Context, g *giveBack) error {
	node, err := r.observer.Node(ctx, g.nodeID)
	if err != nil {
		return err
	}
	g.server, err = r.observer.Server(ctx, g.ref)
	switch {
	case err != nil && g.ownsDrain && node != nil && node.Draining():
		// A drain must not run on to its deadline because the cloud is down. The rest can wait.
		return errors.Join(err, r.undoDrain(ctx, node, g.ref.ID))
	case err != nil:
		return err
	case g.server == nil || g.server.State == cloud.Deleting:
		return errGone
	case !g.ownsDrain && state.RemovalInForce(g.server, node, r.pool):
		return errStillRetiring
	}
	g.ours = g.server.Pool == r.pool
	return nil
}

// start goes on after a lasting failure, so that the node is given back, and leaves that error to the next step.
func (r *restorer) start(ctx context.Context, g *giveBack) (err error) {
	reach := func(satisfied func(*cloud.Instance) bool) error {
		seen, err := r.observer.AwaitServer(ctx, g.ref.ID, satisfied)
		if seen != nil {
			g.server = seen
		}
		return err
	}
	if g.server.State == cloud.Stopping {
		err = reach(func(i *cloud.Instance) bool { return i.State != cloud.Stopping })
	}
	if err == nil && g.server.State == cloud.Stopped {
		if err = r.cloud.SetPower(ctx, g.ref, true); err == nil {
			err = reach(func(i *cloud.Instance) bool { return i.State == cloud.Running || i.State == cloud.Errored })
			g.started = g.server.State == cloud.Running
		}
	}
	if err != nil {
		g.startErr = fmt.Errorf("cannot start the server again: %w", err)
	}
	if mayPass(err) || ctx.Err() != nil {
		return errors.Join(g.startErr, ctx.Err())
	}
	return nil
}

func (r *restorer) makeEligible(ctx context.Context, g *giveBack) error {
	node, err := r.observer.Node(ctx, g.nodeID)
	if err != nil {
		return err
	}
	undo := planUndoing(g, node, r.pool)
	g.wanted, g.spare = undo.marks, undo.spare
	if undo.spare {
		g.wanted.SparedUntil = r.memory.Spare(g.ref.ID, "", time.Now())
	}
	// Otherwise: a veto wipes our claim while we give the drain up, we clear the marks, and force takes the sparing for ours.
	if undo.vetoed {
		r.memory.Update(g.ref.ID, func(s *state.ServerMemory) { s.Setback = "" })
	}
	if undo.leaveDrain {
		return errStillRetiring
	}
	if undo.retake != nil {
		// This drain stops nothing, and is no removal if a crash follows.
		if err := r.nomad.Drain(ctx, node.ID, *undo.retake, drain.Spec{IgnoreSystemJobs: true}); err != nil {
			return err
		}
		if node, err = r.observer.Node(ctx, g.nodeID); err != nil {
			return err
		}
	}
	if err := r.undoDrain(ctx, node, g.ref.ID); err != nil {
		return err
	}
	if r.routines.FirstTry(serverRoutine(g.ref.ID)) {
		r.log.Info("keeping server", "name", g.server.Name, "id", g.ref.ID, "why", g.why)
		r.report.Emit(event.Event{Kind: event.Kept, Server: g.server.Name, ServerID: g.ref.ID, NodeID: g.nodeID, Why: g.why})
	}
	return g.startErr
}

func (r *restorer) undoDrain(ctx context.Context, node *drain.Node, serverID string) error {
	if claim := state.ClaimToUndo(node, r.pool, serverID); claim != nil {
		if err := r.nomad.Undo(ctx, node.ID, *claim); err != nil {
			return err
		}
	}
	if node != nil && node.LastDrain != nil && node.Status == drain.Ready {
		// The tags are taken off later if this fails.
		_ = r.nomad.SetMeta(ctx, node.ID, decide.NoRetirementTags())
	}
	return nil
}

// awaitClient keeps the removal open while Nomad may still call a node ready whose server we stopped. Otherwise the
// node would count as serving, and another would be picked in its place, though this one may never come back.
func (r *restorer) awaitClient(ctx context.Context, g *giveBack) error {
	if _, err := r.nomad.LiveMeta(ctx, g.nodeID); err != nil && !errors.Is(err, drain.ErrDenied) {
		return retry{error: err, patience: clientStartTime, giveUp: func() error { return nil }}
	}
	return nil
}

func (r *restorer) attachAgain(ctx context.Context, g *giveBack) error {
	err := r.cloud.Attach(ctx, *g.server)
	if attachMayPass(err) || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	} else if err != nil {
		r.log.Warn("cannot attach the server again", "name", g.server.Name, "error", err)
	}
	return nil
}

// checkStillOn keeps the removal's marks on a server that is going off. Otherwise: another process passes its delete
// check, we undo the drain, it stops the server and is killed, we clear the marks, and nothing starts the server again.
// A server that is spared keeps none. Otherwise: a person vetoes the drain and stops the server, and the removal resumes.
func (r *restorer) checkStillOn(ctx context.Context, g *giveBack) error {
	server, err := r.observer.Server(ctx, g.ref)
	if server != nil && state.ShutDownByUs(server) {
		had := g.server.Marks
		g.wanted.Retiring, g.wanted.Restart, g.wanted.WasIneligible = had.Retiring, had.Restart, had.WasIneligible
	}
	return err
}

func (r *restorer) clearMarks(ctx context.Context, g *giveBack) error {
	if err := r.mark(ctx, g.server, g.wanted); !errors.Is(err, cloud.ErrConflict) && !errors.Is(err, cloud.ErrRefused) {
		return err
	}
	return nil
}
