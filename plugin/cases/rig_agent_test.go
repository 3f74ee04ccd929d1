package cases

import (
	"errors"
	"maps"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"
)

// longestScale is past the default scale_timeout.
const longestScale = 3 * time.Hour

// sentPolicy returns the policy for one call.
func (r *rig) sentPolicy() keys {
	r.locked(func() { r.ignoresSystem = r.ignoresSystem || r.policy["node_drain_ignore_system_jobs"] == "true" })
	return maps.Clone(r.policy)
}

// status calls Status once.
func (r *rig) status() *sdk.TargetStatus {
	r.t.Helper()
	status, err := r.plugin().Status(r.sentPolicy())
	if err != nil || status == nil {
		r.t.Fatalf("Status = %v, %v; the agent would drop the policy", status, err)
	}
	return status
}

// tick lets time pass, with Status called at each interval.
func (r *rig) tick(d time.Duration) {
	r.t.Helper()
	r.everyInterval(d, func() bool { r.status(); return false })
}

// tickUntil ticks until the condition holds, and ends the test if it does not in time.
func (r *rig) tickUntil(within time.Duration, what string, holds func() bool) {
	r.t.Helper()
	if !holds() && !r.everyInterval(within, func() bool { r.status(); return holds() }) && !holds() {
		r.t.Fatalf("after %s, still waiting until %s", within, what)
	}
}

// drive is the agent with a policy that wants this count: at each interval it calls Status, and then Scale if the
// pool is ready, the count differs and no Scale is running. What Scale returns goes to r.results.
func (r *rig) drive(wanted int, d time.Duration) {
	r.t.Helper()
	collect := func() {
		if r.scaling != nil && r.scaling.returned() {
			r.results, r.scaling = append(r.results, r.scaling.err), nil
		}
	}
	r.everyInterval(d, func() bool {
		collect()
		if status := r.status(); status.Ready && status.Count != int64(wanted) && r.scaling == nil {
			r.scaling = r.beginScale(wanted)
		}
		return false
	})
	collect()
}

func (r *rig) everyInterval(d time.Duration, step func() (done bool)) (done bool) {
	r.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		next := time.Now().Add(min(r.interval, time.Until(end)))
		if step() {
			return true
		}
		pass(time.Until(next))
	}
	return false
}

// pass lets time pass with no call from the agent, and returns once all that was due has happened.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// scaleCall is a call of Scale that runs beside the test.
type scaleCall struct {
	rig  *rig
	done chan struct{}
	err  error
	took time.Duration
}

func (r *rig) beginScale(wanted int) *scaleCall {
	r.t.Helper()
	return r.beginAction(sdk.ScalingAction{Count: int64(wanted)})
}

func (r *rig) beginAction(action sdk.ScalingAction) *scaleCall {
	r.t.Helper()
	call, running, policy, began := &scaleCall{rig: r, done: make(chan struct{})}, r.plugin(), r.sentPolicy(), time.Now()
	go func() {
		defer close(call.done)
		call.err = running.Scale(action, policy)
		call.took = time.Since(began)
	}()
	return call
}

func (c *scaleCall) returned() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// wait returns Scale's error. Meanwhile Status is called at each interval, as the agent does.
func (c *scaleCall) wait() error {
	c.rig.t.Helper()
	for began := time.Now(); time.Since(began) < longestScale; c.rig.status() {
		select {
		case <-c.done:
			return c.err
		case <-time.After(c.rig.interval):
		}
	}
	c.rig.t.Fatalf("Scale has not returned after %s", longestScale)
	return nil
}

// scale calls Scale, and waits for it.
func (r *rig) scale(wanted int) error {
	r.t.Helper()
	return r.beginScale(wanted).wait()
}

func (r *rig) mustScale(wanted int) {
	r.t.Helper()
	if err := r.scale(wanted); err != nil {
		r.t.Fatalf("Scale(%d): %v", wanted, err)
	}
}

// grow has the plugin launch servers, waits until ordinary guests have joined and are marked so, and returns the pool.
func (r *rig) grow(wanted int) []server {
	r.t.Helper()
	r.mustScale(wanted)
	pass(joinTime)
	r.status()
	pass(time.Second)
	return r.servers()
}

func isNoOp(err error) bool {
	_, is := errors.AsType[*sdk.TargetScalingNoOpError](err)
	return is
}
