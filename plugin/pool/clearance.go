package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/wait"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

const (
	quickestDrainPoll = 100 * time.Millisecond
	firstDrainReport  = 30 * time.Second
	drainReportEvery  = 5 * time.Minute
	// stallTime is longer than Nomad takes to call the drain of an empty node complete.
	stallTime = 2 * time.Second
	// nudgeDeadline stands in for a shorter one, or for none.
	nudgeDeadline = time.Hour
)

var errNotYet = errors.New("not yet")

// vigil is one wait for clearance.
type vigil struct {
	*retirement
	instance            *cloud.Instance
	workRead, nextNudge time.Time
	nextReport          time.Time
}

// clearance waits until the server may be stopped or deleted, and returns it as it is then, or nil if it is
// gone. Every stop and every first delete comes after one. Errors are waited out. justSeen may save one read.
func (t *retirement) clearance(ctx context.Context, justSeen *cloud.Instance) (*cloud.Instance, error) {
	began := time.Now()
	v := vigil{retirement: t, instance: justSeen, nextReport: began.Add(firstDrainReport)}
	for complained := false; ; v.instance = nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		err := v.check(ctx)
		_, kept := errors.AsType[*keptError](err)
		least := quickestDrainPoll
		switch {
		case err == nil:
			return v.instance, nil
		case kept || ctx.Err() != nil:
			return nil, err
		case errors.Is(err, errNotYet):
		case t.superseded():
			// The worker resumes it with the new config, which may be the mend.
			return nil, err
		default:
			if least = time.Second; !complained {
				t.log.Warn("cannot watch the removal, and will keep trying", "error", err)
			}
			complained = true
		}
		if err := wait.For(ctx, pace(began, least)); err != nil {
			return nil, err
		}
	}
}

func (v *vigil) check(ctx context.Context) error {
	node, err := v.node(ctx, v.nodeID)
	if err != nil {
		return err
	}
	if err := v.stillOurs(node); err != nil {
		return err
	}
	if node == nil || !node.Alive() {
		return v.checkUndrained(ctx)
	}
	if err := v.checkWork(ctx, node); err != nil {
		if errors.Is(err, errNotYet) && plan.DrainStuck(node, v.Policy, time.Now()) {
			return &keptError{why: "its allocations have not stopped, long after the drain's deadline", spare: true}
		}
		return err
	}
	return v.checkDrained(ctx, node)
}

func (v *vigil) stillOurs(node *drain.Node) error {
	switch {
	case node == nil:
		return nil
	case !plan.Claimed(node, v.name, v.server.ID):
		return &keptError{why: "someone cancelled or took over its drain", spare: true}
	}
	return objecting(plan.NodeObjection(node.Meta))
}

// checkWork returns errNotYet until the drain is complete and the allocations have really stopped.
func (v *vigil) checkWork(ctx context.Context, node *drain.Node) error {
	complete, report := node.LastDrain.Status == drain.DrainComplete, time.Now().After(v.nextReport)
	if !complete && time.Since(v.workRead) < stallTime {
		return errNotYet
	}
	allocations, err := v.nomad.NodeAllocations(ctx, v.nodeID)
	if err != nil {
		return err
	}
	v.workRead = time.Now()
	// A token that may not see the work is shown none, so it is tried after the read.
	idle := !slices.ContainsFunc(allocations, func(a drain.Allocation) bool { return !a.System })
	if idle || complete {
		if _, err := v.seesWork.Get(ctx, v.workRead); errors.Is(err, drain.ErrDenied) {
			return &keptError{why: err.Error()}
		} else if err != nil {
			return err
		}
	}
	if err := objecting(plan.WorkObjection(allocations, v.Policy, v.reason)); err != nil {
		return err
	}
	awaited := plan.Awaited(allocations, v.Policy)
	if complete && len(awaited) == 0 {
		return nil
	}
	if idle && !complete {
		return cmp.Or(v.nudge(ctx), errNotYet)
	}
	if report {
		names := make([]string, len(awaited))
		for i, a := range awaited {
			names[i] = fmt.Sprintf("%s (%.8s)", a.Name, a.ID)
		}
		v.log.Info("the drain is waiting for allocations", "allocations", plan.Abridge(names, 10),
			"for", time.Since(node.LastDrain.Started).Round(time.Second).String())
		v.nextReport = time.Now().Add(drainReportEvery)
	}
	return errNotYet
}

// nudge wakes a drain that has nothing left to do. Nomad does not watch allocations that were already stopping
// when the drain began, so it would wait for the deadline. Only a new deadline makes it look again.
func (v *vigil) nudge(ctx context.Context) error {
	if v.nextNudge.IsZero() {
		v.nextNudge = time.Now().Add(stallTime)
	}
	if time.Now().Before(v.nextNudge) {
		return nil
	}
	node, err := v.node(ctx, v.nodeID)
	if err != nil || !plan.Claimed(node, v.name, v.server.ID) || !node.Draining() {
		return err
	}
	v.nextNudge = time.Now().Add(firstDrainReport)
	spec := v.Policy.Drain
	spec.Deadline = max(spec.Deadline, nudgeDeadline)
	return v.nomad.Drain(ctx, v.nodeID, *node.LastDrain.Claim, spec)
}

// checkDrained looks for protection once more, and reads the node last, to leave a veto the least time to be missed.
func (v *vigil) checkDrained(ctx context.Context, node *drain.Node) error {
	var protected string
	stopped := v.instance != nil && v.instance.State == cloud.Stopped
	err := guard.All(func() (err error) {
		if v.instance == nil {
			v.instance, err = v.reread(ctx, v.server.Ref)
		}
		return err
	}, func() error {
		if !stopped {
			protected = v.liveObjection(ctx)
		}
		return nil
	})
	if err != nil || v.instance == nil || v.instance.State == cloud.Deleting {
		return err
	}
	if err := cmp.Or(v.checkServer(), objecting(protected)); err != nil {
		return err
	}
	if !v.drained {
		v.drained = true
		v.metrics.Drained(v.name, time.Since(node.LastDrain.Started))
		v.log.Info("drained node", "node", v.nodeID)
		v.tag(ctx, node, "drained")
	}
	if node, err = v.node(ctx, v.nodeID); err != nil {
		return err
	}
	if err := v.stillOurs(node); err != nil || node != nil && node.LastDrain.Status == drain.DrainComplete {
		return err
	}
	return errNotYet
}

// checkUndrained judges a server with no live node, which takes a fresh look at the whole pool.
func (v *vigil) checkUndrained(ctx context.Context) error {
	pool, err := v.strictLook.Get(ctx, time.Now())
	if err != nil {
		return err
	}
	m := pool.Member(v.server.ID)
	if m == nil {
		if v.instance, err = v.get(ctx, v.server.Ref); err != nil || v.instance == nil {
			return err
		}
		return cmp.Or(v.checkServer(), errNotYet)
	}
	if v.instance = m.Instance; m.State == cloud.Deleting {
		return nil
	}
	if m.Node != nil && m.Node.ID == v.nodeID {
		if err := v.stillOurs(m.Node); err != nil {
			return err
		}
	}
	switch {
	case m.Node == nil && v.nodeID != "" && m.State != cloud.Stopped && m.State != cloud.Stopping:
		return &keptError{why: "Nomad no longer knows its node, which may be about to register again"}
	case m.Node == nil || !m.Node.Alive():
		return cmp.Or(v.checkServer(), objecting(pool.Doubt(m)))
	case m.Node.ID == v.nodeID:
		return errNotYet
	}
	return &keptError{why: "it has just joined", pickAgain: true}
}

func (v *vigil) checkServer() error {
	if v.instance.Pool != v.name {
		return &keptError{why: "it no longer carries the pool's mark"}
	}
	return objecting(plan.ServerObjection(v.instance))
}

// liveObjection asks the client itself, since protection takes some seconds to reach Nomad's servers.
func (t *retirement) liveObjection(ctx context.Context) string {
	meta, err := t.nomad.LiveMeta(ctx, t.nodeID)
	if err != nil {
		return ""
	}
	return plan.NodeObjection(drain.NewProperties(meta))
}

func objecting(why string) error {
	if why == "" {
		return nil
	}
	return &keptError{why: why}
}
