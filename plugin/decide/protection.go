package decide

import (
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// ServerObjection says why the server may not be removed, or "".
func ServerObjection(instance *cloud.Instance) string {
	switch {
	case instance.Marks.Protected:
		return "the server has " + cloud.ProtectedMark
	case instance.Locked:
		return "the server is locked"
	}
	return ""
}

// NodeObjection says why a node with this metadata may not be removed, or "".
func NodeObjection(meta drain.Properties) string {
	if meta.Protected() {
		return "its node has the meta " + drain.MetaProtected
	}
	return ""
}

// WorkObjection says what protects a node with these allocations from a removal for this reason, or "".
func WorkObjection(allocations []drain.Allocation, policy *config.Policy, reason state.Reason) string {
	mustBeEmpty := reason == state.ScaleIn && (policy.Strategy == config.Empty || policy.Strategy == config.EmptyIgnoreSystem)
	for i := range allocations {
		switch a := &allocations[i]; {
		case a.Stopping:
		case a.Protected:
			return protectedJob(a.Job)
		case mustBeEmpty && (!a.System || policy.Strategy == config.Empty):
			return fmt.Sprintf("it runs %s, and node_selector_strategy is %s", a.Name, policy.Strategy)
		}
	}
	return ""
}

func protectedJob(job drain.JobKey) string {
	return fmt.Sprintf("it runs job %s, which has the meta %s", job.ID, drain.MetaProtected)
}

// awaited returns the allocations that must stop before the node's server may go.
func awaited(allocations []drain.Allocation, policy *config.Policy) []drain.Allocation {
	return slices.DeleteFunc(slices.Clone(allocations), func(a drain.Allocation) bool {
		return a.System && policy.Drain.IgnoreSystemJobs
	})
}

func protectingJob(p *state.Pool, s *state.Server) (why, fix string) {
	for _, a := range p.Allocations(s) {
		switch job := p.Work.Jobs[a.Job]; {
		case a.Stopping:
		case a.Protected || job != nil && job.Protected:
			return protectedJob(a.Job), "take that meta off, or stop the job"
		case job != nil && job.Unreadable != "":
			return "it runs a job that may protect it: " + job.Unreadable, "make that job readable, or stop it"
		}
	}
	return "", ""
}
