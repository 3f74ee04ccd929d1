package plan

import (
	"slices"
	"sync"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Work is what runs in the cluster. Its Allocations must not change once a plan has seen it.
type Work struct {
	Allocations map[string][]drain.Allocation // by node ID
	// Last holds what the nodes in Pool.Silent ran when they went down, by node ID.
	Last map[string][]drain.Allocation
	// Jobs holds those read so far, with nil for one that is gone. Plan.Unread asks for more.
	Jobs map[drain.JobKey]*drain.Job
	// Deployments holds the status of those that have not proven their version.
	Deployments map[drain.Deployment]string
	// Writers is read only if a node MayHoldData.
	Writers Writers

	tally  sync.Once
	groups map[groupKey]*replicas
}

// Writers is the services that write to static host volumes.
type Writers struct {
	All []drain.Writer
	// Unseen says why they could not be read, or is empty.
	Unseen string
}

type groupKey struct {
	job   drain.JobKey
	group string
}

func groupOf(a *drain.Allocation) groupKey { return groupKey{a.Job, a.Group} }

// replicas counts the allocations of one service's group. Only stopping counts those that are on their way out.
type replicas struct {
	healthy, unproven, unhealthy, stopping int
	oldestVersion                          uint64
	nodeIDs                                []string
}

func (r *replicas) running() int { return r.healthy + r.unproven + r.unhealthy }

func (r *replicas) add(a *drain.Allocation, nodeID string) {
	if a.Stopping {
		r.stopping++
		return
	}
	if r.running() == 0 || a.Version < r.oldestVersion {
		r.oldestVersion = a.Version
	}
	if len(r.nodeIDs) == 0 || r.nodeIDs[len(r.nodeIDs)-1] != nodeID {
		r.nodeIDs = append(r.nodeIDs, nodeID)
	}
	switch a.Health {
	case drain.Healthy:
		r.healthy++
	case drain.Unproven:
		r.unproven++
	default:
		r.unhealthy++
	}
}

func (w *Work) count() {
	w.groups = map[groupKey]*replicas{}
	for nodeID, allocations := range w.Allocations {
		for i := range allocations {
			a := &allocations[i]
			if !a.Service() {
				continue
			}
			group := w.groups[groupOf(a)]
			if group == nil {
				group = new(replicas)
				w.groups[groupOf(a)] = group
			}
			group.add(a, nodeID)
		}
	}
}

// replicasOf counts a group in the whole cluster.
func (w *Work) replicasOf(key groupKey) replicas {
	w.tally.Do(w.count)
	if group := w.groups[key]; group != nil {
		return *group
	}
	return replicas{}
}

// share is the part of a group that one node has yet to give up.
type share struct {
	example          *drain.Allocation
	running, healthy int
}

func sharesOf(allocations []drain.Allocation) (shares []share) {
	for i := range allocations {
		a := &allocations[i]
		if !ToMove(*a) {
			continue
		}
		at := slices.IndexFunc(shares, func(s share) bool { return groupOf(s.example) == groupOf(a) })
		if at < 0 {
			at, shares = len(shares), append(shares, share{example: a})
		}
		shares[at].running++
		if a.Health == drain.Healthy {
			shares[at].healthy++
		}
	}
	return shares
}

// ToMove reports whether the allocation is a service's that a drain would still have to move.
func ToMove(a drain.Allocation) bool { return a.Service() && !a.Stopping }

// jobName is for people.
func jobName(key drain.JobKey) string {
	if key.Namespace == "default" || key.Namespace == "" {
		return key.ID
	}
	return key.Namespace + "/" + key.ID
}

func (k groupKey) String() string { return "group " + k.group + " of job " + jobName(k.job) }
