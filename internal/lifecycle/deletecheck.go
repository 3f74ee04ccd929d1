package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/guard"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/memory"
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

// drainWatch keeps the delete check from reading, writing or logging the same thing too often.
type drainWatch struct {
	workRead, nextNudge, nextReport      time.Time
	drained, warnedOfError, warnedOfMeta bool
}

// waitUntilSafeToDelete passes once the server may be stopped or deleted, or is gone. Errors are waited out.
func (r *Runner) waitUntilSafeToDelete(ctx context.Context, m *removal) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	server, err := r.deleteCheck(ctx, m)
	m.justSeen = nil
	if errors.Is(err, errSelfDrained) {
		err = cmp.Or(r.reclaim(ctx, m), errNotYet)
	}
	switch {
	case err == nil:
		if !m.progress.Advance(memory.Committed) {
			return context.Cause(ctx)
		}
		m.server, m.checked = server, time.Now()
		return nil
	case errors.Is(err, errNotYet):
		return retry{error: err, patience: forever, least: quickestDrainPoll}
	case isKept(err) || ctx.Err() != nil || r.superseded():
		// Under a new config, which may be the fix, the next Status resumes it.
		return err
	case !m.watch.warnedOfError:
		m.watch.warnedOfError = true
		m.log.Warn("cannot watch the removal, and will keep trying", "error", err)
	}
	return retry{error: err, patience: forever}
}

// deleteCheck reads the node, its work and the server afresh. It returns the server, or nil if that is gone.
func (r *Runner) deleteCheck(ctx context.Context, m *removal) (*cloud.Instance, error) {
	node, err := r.observer.Node(ctx, m.nodeID())
	if err := cmp.Or(err, checkClaim(node, m.claim)); err != nil {
		return nil, err
	}
	if node == nil || !node.Alive() {
		return r.readUndrained(ctx, m)
	}
	if m.watch.nextReport.IsZero() {
		m.watch.nextReport = time.Now().Add(firstDrainReport)
		r.checkClock(&r.nomadClock, "Nomad's", node.LastDrain.Started, m.drainSent)
	}
	age := time.Since(cmp.Or(m.drainSent, node.LastDrain.Started))
	leftovers, err := r.readWork(ctx, m, node, age)
	if err != nil {
		return nil, err
	}
	server, protected := m.justSeen, ""
	stopped := server != nil && server.State == cloud.Stopped
	err = guard.All(func() (err error) {
		if server == nil {
			server, err = r.observer.Reread(ctx, m.ref)
		}
		return err
	}, func() error {
		if !stopped {
			protected = r.liveObjection(ctx, m)
		}
		return nil
	})
	if err != nil || server == nil || server.State == cloud.Deleting {
		return server, err
	}
	if err := cmp.Or(checkServer(server, r.pool), keep(protected)); err != nil {
		return nil, err
	}
	if !m.watch.drained {
		m.watch.drained = true
		r.shared.Metrics.Drained(r.pool, age)
		m.log.Info("drained node", "node", node.ID)
		if len(leftovers) > 0 {
			m.log.Warn("the drain's deadline has passed, so the server goes although it is still needed", "by", describe(leftovers))
		}
		r.tag(ctx, m, node, "drained")
	}
	// The node is read last, to leave a veto the least time to be missed.
	if node, err = r.observer.Node(ctx, node.ID); err != nil {
		return nil, err
	}
	return server, checkLastRead(node, m.claim)
}

// readWork returns errNotYet until the node's work has really ended. It returns the leftovers that were not waited for.
func (r *Runner) readWork(ctx context.Context, m *removal, node *drain.Node, age time.Duration) ([]drain.Allocation, error) {
	complete := node.LastDrain.Status == drain.DrainComplete
	if !complete && time.Since(m.watch.workRead) < stallTime {
		return nil, errNotYet
	}
	allocations, err := r.nomad.NodeAllocations(ctx, node.ID)
	if err != nil {
		return nil, err
	}
	m.watch.workRead = time.Now()
	running, leftovers := splitWork(allocations, m.policy)
	// A token that may not see the work is shown none, so it is tried after the read.
	if complete || plan.Idle(running) {
		if err := r.observer.CanSeeWork(ctx, m.watch.workRead); errors.Is(err, drain.ErrDenied) {
			return nil, keep(err.Error())
		} else if err != nil {
			return nil, err
		}
	}
	err = checkWork(node, allocations, age, m.policy, m.progress.Reason)
	switch {
	case !errors.Is(err, errNotYet):
	case !complete && plan.Idle(running):
		err = cmp.Or(r.nudge(ctx, m), err)
	case time.Now().After(m.watch.nextReport):
		m.watch.nextReport = time.Now().Add(drainReportEvery)
		m.log.Info("the drain is waiting for allocations", "allocations", describe(append(running, leftovers...)), "for", age.Round(time.Second).String())
	}
	return leftovers, err
}

func describe(allocations []drain.Allocation) string {
	names := make([]string, len(allocations))
	for i, a := range allocations {
		names[i] = strings.TrimSuffix(fmt.Sprintf("%s (%.8s): %s", a.Name, a.ID, a.Leftover), ": ")
	}
	return plan.Abridge(names, 10)
}

// nudge wakes a drain that has nothing left to do. Nomad does not watch allocations that were already stopping
// when the drain began, so it would wait for the deadline. Only a new deadline makes it look again.
func (r *Runner) nudge(ctx context.Context, m *removal) error {
	m.watch.nextNudge = cmp.Or(m.watch.nextNudge, time.Now().Add(stallTime))
	if time.Now().Before(m.watch.nextNudge) {
		return nil
	}
	node, err := r.observer.Node(ctx, m.node.ID)
	if err != nil || !plan.Claimed(node, r.pool, m.ref.ID) || !node.Draining() {
		return err
	}
	m.watch.nextNudge = time.Now().Add(firstDrainReport)
	spec := m.policy.Drain
	spec.Deadline = max(spec.Deadline, nudgeDeadline)
	return r.nomad.Drain(ctx, node.ID, *node.LastDrain.Claim, spec)
}

// reclaim puts our claim back on a node that drained itself because we shut its server down. That is no veto.
// A client that shut down for another reason may have wiped a veto with our claim, so its server is kept.
func (r *Runner) reclaim(ctx context.Context, m *removal) error {
	if !m.shutDown() {
		server, err := r.observer.Server(ctx, m.ref)
		if err != nil {
			return err
		}
		if server != nil && !plan.ShutDownByUs(server) {
			return keep("its client drained itself, as it does when it shuts down")
		}
	}
	node, err := r.observer.Node(ctx, m.node.ID)
	if err != nil || !plan.SelfDrained(node) {
		return err
	}
	return r.nomad.Drain(ctx, node.ID, m.claim, m.policy.Drain)
}

// readUndrained takes a fresh look at the whole pool, since only that shows whether the server may be running work.
func (r *Runner) readUndrained(ctx context.Context, m *removal) (*cloud.Instance, error) {
	seen, err := r.observer.LookStrictly(ctx)
	if err != nil {
		return nil, err
	}
	if member := seen.Pool.Member(m.ref.ID); member != nil {
		if member.Node != nil {
			// It may have joined just before our stop, and drained itself. Giving the server back must undo that.
			m.joinedAs = member.Node.ID
		}
		return new(*member.Instance), checkUndrained(seen.Pool, member, m.nodeID(), m.claim)
	}
	server, err := r.observer.Server(ctx, m.ref)
	if err != nil || server == nil {
		return nil, err
	}
	return nil, cmp.Or(checkServer(server, r.pool), errNotYet)
}

// liveObjection asks the client itself, since protection takes some seconds to reach Nomad's servers.
func (r *Runner) liveObjection(ctx context.Context, m *removal) string {
	meta, err := r.nomad.LiveMeta(ctx, m.node.ID)
	if err != nil && ctx.Err() == nil && !m.stopped && !m.watch.warnedOfMeta {
		m.watch.warnedOfMeta = true
		m.log.Warn("cannot ask the client for its protection, so one set in the last seconds is not seen", "error", err)
	}
	return plan.NodeObjection(drain.NewProperties(meta))
}
