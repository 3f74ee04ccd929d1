package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// slot is the room of some allocations of a periodic launch, which a later launch may take over.
type slot struct {
	family state.GroupKey
	size   drain.Resources
	count  int
	// freeForOwn is when the next launch of its own job can count on it, and freeForOthers when any can.
	// Either is zero for never.
	freeForOwn, freeForOthers time.Time
}

// slots holds them by what their work asks of a node besides its size.
type slots map[string][]slot

// askedOf is the same for two groups only if each can run wherever the other does, given the room.
func askedOf(periodic *drain.Periodic, group string) string {
	job, g := periodic.Job, periodic.Job.Groups[group]
	isDistinct := func(c drain.Constraint) bool {
		return c.Operator == "distinct_hosts" || c.Operator == "distinct_property"
	}
	if g.Unjudged != "" || len(g.Mounts) > 0 || slices.ContainsFunc(slices.Concat(job.Constraints, g.Constraints), isDistinct) {
		return fmt.Sprintf("%q %q", periodic.Key, group)
	}
	return fmt.Sprint(job.Datacenters, job.NodePool, job.Constraints, g.Constraints, g.Cores, g.Drivers, g.StaticPorts, g.Devices, g.NetworkModes, g.HostNetworks)
}

// take gives the room that is free by then to a launch, that of its own job first. It returns how many find none.
// Those have a slot from then on too.
func (all slots) take(asked string, next slot, at time.Time) (missing int) {
	list, missing := all[asked], next.count
	var taken []slot
	for _, own := range []bool{true, false} {
		for i := 0; i < len(list) && missing > 0; i++ {
			s, free := &list[i], list[i].freeForOthers
			if own {
				free = s.freeForOwn
			}
			holds := s.size.CPU >= next.size.CPU && s.size.MemoryMB >= next.size.MemoryMB && s.size.DiskMB >= next.size.DiskMB
			if own != (s.family == next.family) || free.IsZero() || free.After(at) || !holds {
				continue
			}
			part := next
			part.size, part.count = s.size, min(s.count, missing)
			s.count, missing, taken = s.count-part.count, missing-part.count, append(taken, part)
		}
	}
	next.count = missing
	all[asked] = slices.DeleteFunc(slices.Concat(list, taken, []slot{next}), func(s slot) bool { return s.count == 0 })
	return missing
}

// slotOf returns the room of a group's launch that begins, or began, at that time. It goes by how long the last run took.
// Its own next launch counts on that, or a job that runs every minute would hold two servers. Other jobs allow for a
// longer run, since they could lose a boot by it.
func slotOf(p *state.Pool, periodic *drain.Periodic, group string, count int, began time.Time, runs state.RunTimes) slot {
	s := slot{family: state.GroupKey{Job: periodic.Key, Group: group}, size: periodic.Job.Groups[group].Resources, count: count}
	switch age := p.Now.Sub(began); {
	case runs.Lasted > 0 && age <= 2*runs.Lasted:
		s.freeForOwn = began.Add(runs.Lasted)
		s.freeForOthers = laterOf(s.freeForOwn, p.Now).Add(runs.Lasted/4 + min(p.Memory.Answers.Interval, state.AbsentTime))
	case age <= leadOf(p):
		// With no run to go by, or after twice its time, only a launch that has outlasted a boot is taken to go on.
		s.freeForOwn = began
	}
	if periodic.ProhibitOverlap {
		s.freeForOwn = began // Nomad skips the next launch, or else that takes this room
	}
	return s
}
