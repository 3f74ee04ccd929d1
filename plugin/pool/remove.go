package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/wait"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

const (
	// A clearance that is older than this is sought again before anything that cannot be undone.
	clearanceLife = 250 * time.Millisecond
	// takeHoldTime is how long an accepted stop or delete may take to show.
	takeHoldTime   = 15 * time.Second
	faultShowsTime = 10 * time.Minute
)

// remove takes the server from chosen to gone. Each step can be repeated, so it also resumes after a crash.
func (t *retirement) remove(ctx context.Context) error {
	if t.server.RetiringFor != "" {
		t.advance(draining)
		if ctx.Err() == nil {
			t.log.Info("resuming the server's removal")
		}
	} else if err := t.begin(ctx); err != nil {
		return err
	}
	instance, err := t.clearance(ctx, nil)
	if err != nil {
		return err
	}
	if !t.advance(committed) {
		return context.Cause(ctx)
	}
	owns := true
	if instance != nil {
		if owns, err = t.takeDown(ctx, instance); err != nil {
			return err
		}
	}
	t.log.Info("deleted server")
	if t.reason != plan.LaunchFailed {
		// Its quota is free, and the cloud takes deletes.
		t.memory.scaled(outward, nil)
	}
	if owns {
		t.releaseAllOf(ctx, t.server.ID)
	}
	if t.Policy.Purge && t.nodeID != "" {
		if err := t.purge(ctx, t.nodeID, t.server.Name); err != nil {
			t.log.Warn("cannot purge the node yet", "error", err)
		}
	}
	return nil
}

// begin records the retirement on the server, and drains its node.
func (t *retirement) begin(ctx context.Context) error {
	server := t.server.Instance
	if server.State == cloud.Running || server.State == cloud.Stopped {
		// A stale mark that the plan saw may have been cleared since, so it is written in any case.
		server.Marks.Retiring, server.Marks.Restart = "", false
		wanted := server.Marks
		wanted.Retiring, wanted.Restart = string(t.reason), t.Policy.StopFirst && server.State == cloud.Running
		if t.nodeID != "" && t.server.Node.Alive() {
			wanted.Node = t.nodeID // or a purge of the node would make it look as if it had never joined
		}
		// Some clouds and states forbid the write, and the drain's claim is then record enough.
		// But no drain is worth beginning while the cloud is out of reach.
		if err := t.mark(ctx, server, wanted); mayPass(err) || ctx.Err() != nil {
			return fmt.Errorf("cannot mark the server: %w", cmp.Or(err, ctx.Err()))
		}
	}
	if t.nodeID == "" {
		t.log.Info("removing server, which has no node", "why", t.why)
		return nil
	}
	if t.server.Node.Alive() {
		allocations, err := t.nomad.NodeAllocations(ctx, t.nodeID)
		if err != nil {
			return err
		}
		if why := cmp.Or(plan.WorkObjection(allocations, t.Policy, t.reason), t.liveObjection(ctx)); why != "" {
			return &keptError{why: why}
		}
	}
	// Nomad cannot drain on a condition, so the node is read at the last moment.
	node, err := t.node(ctx, t.nodeID)
	switch {
	case err != nil:
		return err
	case node == nil || node.Alive() != t.server.Node.Alive():
		return &keptError{why: "its node has just changed", pickAgain: true}
	case plan.NodeObjection(node.Meta) != "":
		return objecting(plan.NodeObjection(node.Meta))
	case node.Draining() || node.Eligible != t.server.Node.Eligible:
		return &keptError{why: "someone else has just drained its node or changed its eligibility"}
	}
	claim := drain.Claim{Pool: t.name, ServerID: server.ID, Reason: string(t.reason), WasIneligible: !node.Eligible}
	if err := t.nomad.Drain(ctx, t.nodeID, claim, t.Policy.Drain); err != nil {
		// If only the reply was lost, the claim shows.
		if node, _ := t.node(ctx, t.nodeID); !plan.Claimed(node, t.name, server.ID) {
			return err
		}
	}
	t.advance(draining)
	t.log.Info("draining node", "node", t.nodeID, "why", t.why)
	t.tag(ctx, node, "draining")
	return nil
}

// tag is best effort: a client that is dead or frozen cannot be tagged, and is retired all the same.
func (t *retirement) tag(ctx context.Context, node *drain.Node, state string) {
	if node.Status != drain.Ready {
		return
	}
	if err := t.nomad.SetMeta(ctx, node.ID, plan.RetirementTags(state, t.reason, t.name)); err != nil {
		t.log.Debug("cannot tag the node", "state", state, "error", err)
	}
}

// takeDown detaches, stops and deletes a server that has just been cleared, and returns once it is gone.
func (t *retirement) takeDown(ctx context.Context, instance *cloud.Instance) (owns bool, err error) {
	cleared := time.Now()
	t.detached = true
	for began := cleared; ; {
		if owns, err = t.provider.Detach(ctx, *instance); err == nil {
			break
		}
		if time.Since(began) > t.Agent.ActionTimeout {
			// A broken load balancer must not keep the pool from shrinking. The sweep retries.
			t.log.Warn("cannot detach the server, and going on without", "error", err)
			owns = true
			break
		}
		if err := wait.For(ctx, pace(began, time.Second)); err != nil {
			return owns, err
		}
	}
	if owns || time.Since(cleared) > clearanceLife {
		if instance, err = t.clearance(ctx, nil); err != nil || instance == nil {
			return owns, err
		}
	}
	if t.Policy.StopFirst {
		if instance, err = t.stop(ctx, instance); err != nil {
			return owns, err
		}
	}
	return owns, t.delete(ctx, instance)
}

// stop returns the server newly cleared, or nil if it is gone. One that will not stop is deleted as it is.
func (t *retirement) stop(ctx context.Context, instance *cloud.Instance) (_ *cloud.Instance, err error) {
	running := func() bool {
		return instance != nil && (instance.State == cloud.Running || instance.State == cloud.Stopping)
	}
	if running() && !instance.Marks.Restart {
		// It was not running when it was picked, or it took no mark. Undoing must know to start it.
		wanted := instance.Marks
		wanted.Retiring, wanted.Restart = string(t.reason), true
		_ = t.mark(ctx, instance, wanted)
		if instance, err = t.clearance(ctx, nil); err != nil {
			return nil, err
		}
	}
	if running() {
		t.stopped = true
		t.log.Info("stopping server")
	}
	for began, again := time.Now(), true; again && running(); {
		stopped, failure := t.stopOnce(ctx)
		if again = mayPass(failure) && time.Since(began) < t.Agent.ActionTimeout; again {
			_ = wait.For(ctx, pace(began, time.Second))
		} else if failure != nil && ctx.Err() == nil {
			t.log.Warn("the server did not stop", "error", failure)
		}
		if instance, err = t.clearance(ctx, stopped); err != nil {
			return nil, err
		}
	}
	return instance, nil
}

// stopOnce returns the server as a fresh listing shows it afterwards.
func (t *retirement) stopOnce(ctx context.Context) (*cloud.Instance, error) {
	if err := t.provider.SetPower(ctx, t.server.Ref, false); err != nil {
		return nil, err
	}
	accepted := time.Now()
	instance, err := t.awaitServer(ctx, t.server.ID, func(i *cloud.Instance) bool {
		return i.State == cloud.Stopped || i.State == cloud.Errored || i.State == cloud.Deleting ||
			i.State == cloud.Running && time.Since(accepted) > takeHoldTime
	})
	switch {
	case err != nil:
		return nil, err
	case instance != nil && instance.State == cloud.Running:
		return nil, t.faultOf(ctx, t.server.Ref)
	}
	return instance, nil
}

// delete tries for a while, each time with a new clearance, and then gives the server back.
func (t *retirement) delete(ctx context.Context, instance *cloud.Instance) error {
	for began := time.Now(); instance != nil; {
		refusal, err := t.deleteOnce(ctx, instance)
		if refusal == nil {
			return err
		}
		patience := t.Agent.ActionTimeout
		if errors.Is(refusal, cloud.ErrRefused) {
			patience /= 4
		}
		if time.Since(began) > patience {
			t.memory.scaled(inward, refusal)
			return &keptError{why: "the cloud refused to delete it: " + refusal.Error(), spare: true}
		}
		if err := wait.For(ctx, pace(began, time.Second)); err != nil {
			return err
		}
		if instance, err = t.clearance(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

func (t *retirement) deleteOnce(ctx context.Context, instance *cloud.Instance) (refusal, err error) {
	if instance.State != cloud.Deleting {
		if refusal := t.provider.Delete(ctx, instance.Ref); refusal != nil {
			return refusal, nil
		}
	}
	accepted := time.Now()
	for {
		left, err := t.awaitServer(ctx, instance.ID, func(i *cloud.Instance) bool {
			return i.State != cloud.Deleting && time.Since(accepted) > takeHoldTime
		})
		switch {
		case err == nil && left == nil:
			return nil, nil
		case err == nil:
			return fmt.Errorf("the delete was accepted, and then failed: %w", t.faultOf(ctx, instance.Ref)), nil
		}
		// A delete that has hit a fault can take a while to show as failed.
		stuck, _ := t.get(ctx, instance.Ref)
		if stuck == nil || stuck.Fault == nil || t.reason == plan.LaunchFailed || time.Since(accepted) > faultShowsTime {
			return nil, fmt.Errorf("the cloud has yet to finish deleting it (action_timeout: %w)", err)
		}
	}
}
