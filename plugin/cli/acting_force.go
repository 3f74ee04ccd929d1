package cli

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const forces = "It waits while a service might not come back or data would be lost, unless given -force.\n"

func removalFlags(flags *flag.FlagSet, o *options) {
	waitFlags(flags, o)
	flags.BoolVar(&o.force, "force", false, "Accept an outage or the loss of data. Protection still holds, and batch work is still waited for")
}

// reason is -why for history, which should also show who accepted a loss.
func (in *invocation) reason() string {
	if !in.force {
		return in.why
	}
	return strings.TrimSuffix("with -force: "+in.why, ": ")
}

// addLosses says of each forced request what it would cost.
func (s poolLook) addLosses(requests []requestView) {
	losses := decide.LossesOf(s.Pool)
	for i, r := range requests {
		lost, forced := losses[r.ID]
		if forced && !s.seesWork {
			lost = append(lost, "whatever its work has there, which cannot be told without the allocations")
		}
		requests[i].Loses = s.cleaned(lost)
	}
}

func writeLosses(out printer, requests []requestView) {
	var rows [][]string
	for _, r := range requests {
		for _, loss := range r.Loses {
			rows = append(rows, []string{r.Name, loss})
		}
	}
	out.section("-force accepts these losses:", nil, rows)
	if len(rows) == 0 && slices.ContainsFunc(requests, func(r requestView) bool { return r.Force }) {
		out.gap()
		out.line(plain, "Nothing would be lost as things stand, but -force also accepts any loss that arises before the delete.")
	}
}

// question names the servers that would lose something, since a long plan may have scrolled away.
func question(requests []requestView) string {
	var names, losses []string
	for _, r := range requests {
		if len(r.Loses) > 0 {
			names, losses = append(names, r.Name), append(losses, r.Loses...)
		}
	}
	if len(names) == 0 {
		return "Go ahead?"
	}
	return fmt.Sprintf("Work or data on %s may be lost for good (%s). Go ahead?", lists.Abridge(names, mostNames), lists.Abridge(losses, mostAllocations))
}

// stopRemark says how a forced drain ends, which may otherwise seem to hang.
func (s poolLook) stopRemark(m *state.Server, stage decide.RequestStage) string {
	forced := m.AskedByForce() && stage == decide.RequestDue
	if m.Phase == state.Retiring {
		forced = m.Node != nil && m.Node.Draining() && m.Node.LastDrain.Claim != nil && m.Node.LastDrain.Claim.Forced
	}
	allocations := s.Allocations(m)
	if !forced || !slices.ContainsFunc(allocations, state.ToMove) {
		return ""
	}
	const remark = "; services that Nomad does not move, even their last replicas, are stopped after a minute without progress"
	if slices.ContainsFunc(allocations, func(a drain.Allocation) bool { return a.Batch && !a.Stopping }) {
		return remark + ", once the batch work has ended"
	}
	return remark
}

// forceRemark says where -force, or the lack of it, does not have the effect that a person would expect.
func (s poolLook) forceRemark(m *state.Server, stage decide.RequestStage) string {
	switch forced := m.AskedByForce(); {
	case m.Phase != state.Retiring:
		// Only the running plugin knows why it spares a server.
		if forced && stage == decide.RequestWaiting && m.SparedUntil.After(time.Now()) {
			return "; if the running plugin gave that drain up itself, -force ends the sparing"
		}
	case m.Node == nil || !m.Node.Draining() || m.Node.LastDrain.Claim == nil:
	case forced && !m.Node.LastDrain.Claim.Forced:
		return "; -force has no effect on this drain, which began without it, and applies if the plugin gives the drain up"
	case !forced && m.Node.LastDrain.Claim.Forced:
		return "; this drain began with -force, and goes on so unless you protect the server"
	}
	return ""
}
