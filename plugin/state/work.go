package state

import (
	"slices"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Work is what runs in the cluster. Its Allocations must not change once a plan has seen it.
type Work struct {
	// Began is when its read began. One that is Cached has none.
	Began       time.Time
	Allocations map[string][]drain.Allocation // by node ID
	// Last holds what the nodes of decide.Silent ran when they went down, by node ID.
	Last map[string][]drain.Allocation
	// Jobs holds those read so far, with nil for one that is gone. Plan.Unread asks for more.
	Jobs map[drain.JobKey]*drain.Job
	// SystemJobs holds all that a new node may be given. It is nil unless work waits or is near, and they could be read.
	SystemJobs map[drain.JobKey]*drain.Job
	// Deployments holds the status of those that have not proven their version.
	Deployments map[drain.Deployment]string
	// Writers is read only if a node MayHoldData.
	Writers Writers

	// Cached is true if it comes from a cache. OldJobs holds the Jobs that do, in one that does not. No removal may rest on either.
	Cached  bool
	OldJobs map[drain.JobKey]bool

	tally  sync.Once
	groups map[GroupKey]*Replicas
	// nodes is apart from groups, since only a saving or a forced removal asks where a group runs.
	survey sync.Once
	nodes  map[GroupKey][]string
	// sources count the replicas of an Excerpt, by job.
	sources map[drain.JobKey]*Work
}

// Writers is the services that write to static host volumes.
type Writers struct {
	All []drain.Writer
	// Unseen says why they could not be read, or is empty.
	Unseen string
}

// GroupKey names a task group.
type GroupKey struct {
	Job   drain.JobKey
	Group string
}

func GroupOf(a *drain.Allocation) GroupKey { return GroupKey{a.Job, a.Group} }

// Family returns the key that the group shares with those of the other jobs that one parent has started.
func (k GroupKey) Family() GroupKey { return GroupKey{k.Job.Parent(), k.Group} }

// Replicas counts the allocations of one service's group. Only stopping counts those that are on their way out.
type Replicas struct {
	Healthy, Unproven, Unhealthy, Stopping int
	OldestVersion                          uint64
}

func (r *Replicas) Running() int { return r.Healthy + r.Unproven + r.Unhealthy }

func (r *Replicas) add(a *drain.Allocation) {
	if a.Stopping {
		r.Stopping++
		return
	}
	if r.Running() == 0 || a.Version < r.OldestVersion {
		r.OldestVersion = a.Version
	}
	switch a.Health {
	case drain.Healthy:
		r.Healthy++
	case drain.Unproven:
		r.Unproven++
	default:
		r.Unhealthy++
	}
}

func (w *Work) count() {
	w.groups = map[GroupKey]*Replicas{}
	for _, allocations := range w.Allocations {
		for i := range allocations {
			a := &allocations[i]
			if !a.Service() {
				continue
			}
			group := w.groups[GroupOf(a)]
			if group == nil {
				group = new(Replicas)
				w.groups[GroupOf(a)] = group
			}
			group.add(a)
		}
	}
}

// ReplicasOf counts a group in the whole cluster.
func (w *Work) ReplicasOf(key GroupKey) Replicas {
	if source := w.sources[key.Job]; source != nil {
		return source.ReplicasOf(key)
	}
	w.tally.Do(w.count)
	if group := w.groups[key]; group != nil {
		return *group
	}
	return Replicas{}
}

// NodesOf returns the IDs of the nodes that run a service's group, in no order. They must not be changed.
func (w *Work) NodesOf(key GroupKey) []string {
	if source := w.sources[key.Job]; source != nil {
		return source.NodesOf(key)
	}
	w.survey.Do(func() {
		w.nodes = map[GroupKey][]string{}
		for nodeID, allocations := range w.Allocations {
			for _, here := range SharesOf(allocations) {
				w.nodes[GroupOf(here.Example)] = append(w.nodes[GroupOf(here.Example)], nodeID)
			}
		}
	})
	return w.nodes[key]
}

// HealthyBeyond counts a group's healthy replicas on all nodes but this one.
func (w *Work) HealthyBeyond(nodeID string, key GroupKey) int {
	healthy := w.ReplicasOf(key).Healthy
	for _, here := range SharesOf(w.Allocations[nodeID]) {
		if GroupOf(here.Example) == key {
			healthy -= here.Healthy
		}
	}
	return healthy
}

// Share is the part of a group that one node has yet to give up.
type Share struct {
	Example          *drain.Allocation
	Running, Healthy int
}

func SharesOf(allocations []drain.Allocation) []Share {
	// This is inlined, so the shares of a usual node stay on the caller's stack.
	return appendShares(make([]Share, 0, 16), allocations)
}

func appendShares(shares []Share, allocations []drain.Allocation) []Share {
	for i := range allocations {
		a := &allocations[i]
		if !ToMove(*a) {
			continue
		}
		at := slices.IndexFunc(shares, func(s Share) bool { return GroupOf(s.Example) == GroupOf(a) })
		if at < 0 {
			at, shares = len(shares), append(shares, Share{Example: a})
		}
		shares[at].Running++
		if a.Health == drain.Healthy {
			shares[at].Healthy++
		}
	}
	return shares
}

// ToMove reports whether the allocation is a service's that a drain would still have to move.
func ToMove(a drain.Allocation) bool { return a.Service() && !a.Stopping }

// JobName is for people.
func JobName(key drain.JobKey) string {
	if key.Namespace == "default" || key.Namespace == "" {
		return key.ID
	}
	return key.Namespace + "/" + key.ID
}

func (k GroupKey) String() string { return "group " + k.Group + " of job " + JobName(k.Job) }

// Idle reports whether nothing but system jobs is among the allocations.
func Idle(allocations []drain.Allocation) bool {
	return !slices.ContainsFunc(allocations, func(a drain.Allocation) bool { return !a.System })
}
