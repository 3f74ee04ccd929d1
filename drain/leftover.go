package drain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
)

// leftoverSearch finds what the ended allocations of one node still need it for.
type leftoverSearch struct {
	client   *Client
	claims   map[volumeKey]*volumeClaims // allocations often share a volume
	replicas map[JobKey][]replicaReply
}

// leftover is for an allocation in which no task runs.
func (s *leftoverSearch) leftover(ctx context.Context, a *nodeAllocationReply) (leftover, error) {
	if a.hasTask("pending") {
		return leftover{text: "a task of it still waits to run"}, nil
	}
	group := a.group()
	if group.EphemeralDisk.Migrate && a.awaitsRescheduling() {
		wanted, err := s.client.finished.stillNeeded(need{a.ID, "rescheduling"}, func() (bool, error) { return s.jobWanted(ctx, a) })
		if err != nil || wanted {
			return leftover{text: "its disk is to be copied when it is rescheduled", move: Delayed}, err
		}
	}
	if group.EphemeralDisk.Migrate && a.NextAllocation != "" {
		copying, err := s.client.finished.stillNeeded(need{a.ID, "disk"}, func() (bool, error) { return s.copying(ctx, a) })
		if err != nil || copying {
			return leftover{text: "its successor is still copying its disk", move: Copying}, err
		}
	}
	if moving, err := s.move(ctx, a); err != nil || moving.move != NoMove {
		return moving, err
	}
	for _, id := range group.csiVolumes(a.Name) {
		claimed, err := s.client.finished.stillNeeded(need{a.ID, "volume " + id}, func() (bool, error) { return s.claimed(ctx, a, id) })
		if err != nil || claimed {
			return leftover{text: fmt.Sprintf("it still claims the CSI volume %q", id)}, err
		}
	}
	return leftover{}, nil
}

func (r *allocationReply) group() groupReply {
	if r.Job != nil {
		for _, group := range r.Job.TaskGroups {
			if group.Name == r.TaskGroup {
				return group
			}
		}
	}
	return groupReply{}
}

// awaitsRescheduling is true during the delay between a failure and the placing of its successor.
func (r *nodeAllocationReply) awaitsRescheduling() bool {
	return r.ClientStatus == api.AllocClientStatusFailed && r.DesiredStatus == api.AllocDesiredStatusRun &&
		r.FollowupEvalID != "" && r.NextAllocation == ""
}

// jobWanted asks the job, since stopping that leaves a failed allocation as it was.
func (s *leftoverSearch) jobWanted(ctx context.Context, a *nodeAllocationReply) (bool, error) {
	job, err := s.client.Job(ctx, JobKey{a.Namespace, a.JobID})
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil && !job.Stopped, err
}

func (s *leftoverSearch) copying(ctx context.Context, a *nodeAllocationReply) (bool, error) {
	r := request{what: "read the successor of the allocation " + a.ID, needs: readJobs, timeout: requestTimeout}
	path := "/v1/allocation/" + url.PathEscape(a.NextAllocation)
	next, err := get[successorReply](ctx, s.client, r, path, api.QueryOptions{Namespace: a.Namespace})
	switch {
	case errors.Is(err, ErrNotFound):
		return false, nil
	case err != nil:
		return false, err
	case next.ID != a.NextAllocation:
		return false, fmt.Errorf("cannot %s: the reply is not that allocation", r.what)
	}
	return next.awaitsDisk(), nil
}

type successorReply struct {
	ID, DesiredStatus, ClientStatus string
	TaskStates                      map[string]struct {
		StartedAt time.Time
		Restarts  int
		Events    []struct{ Type string }
	}
}

// awaitsDisk looks past the status, which is also pending while an image is pulled or a task is restarted.
// A client sets up no task before it has the disk.
func (r *successorReply) awaitsDisk() bool {
	for _, task := range r.TaskStates {
		setUp := slices.ContainsFunc(task.Events, func(event struct{ Type string }) bool { return event.Type == api.TaskSetup })
		if setUp || task.Restarts > 0 || !task.StartedAt.IsZero() {
			return false
		}
	}
	return r.ClientStatus == api.AllocClientStatusPending && r.DesiredStatus == api.AllocDesiredStatusRun
}

// csiVolumes returns the IDs of those that the allocation of this name, such as "db.main[2]", mounts.
func (r *groupReply) csiVolumes(allocationName string) []string {
	var ids []string
	for _, name := range slices.Sorted(maps.Keys(r.Volumes)) {
		volume := r.Volumes[name]
		if volume.Type != "csi" {
			continue
		}
		if i := strings.LastIndex(allocationName, "["); volume.PerAlloc && i >= 0 {
			volume.Source += allocationName[i:]
		}
		ids = append(ids, volume.Source)
	}
	return ids
}

type volumeKey struct{ namespace, id string }

// volumeClaims is what we use of a CSI volume. Its maps are by allocation ID.
type volumeClaims struct {
	ID                      string
	ReadAllocs, WriteAllocs map[string]struct{}
}

// claimed reads the volume itself, since Nomad's listing by node leaves out those of stopped allocations.
func (s *leftoverSearch) claimed(ctx context.Context, a *nodeAllocationReply, volumeID string) (bool, error) {
	key := volumeKey{a.Namespace, volumeID}
	if s.claims[key] == nil {
		r := request{what: fmt.Sprintf("read the CSI volume %q", volumeID), needs: readJobs, timeout: requestTimeout}
		volume, err := get[volumeClaims](ctx, s.client, r, "/v1/volume/csi/"+url.PathEscape(volumeID), api.QueryOptions{Namespace: a.Namespace})
		switch {
		case errors.Is(err, ErrNotFound):
			volume = &volumeClaims{}
		case err != nil:
			return false, err
		case volume.ID != volumeID:
			return false, fmt.Errorf("cannot %s: the reply is not that volume", r.what)
		}
		s.claims[key] = volume
	}
	_, reads := s.claims[key].ReadAllocs[a.ID]
	_, writes := s.claims[key].WriteAllocs[a.ID]
	return reads || writes, nil
}

// need is one thing that an ended allocation may keep its node for.
type need struct{ allocationID, what string }

// finishedNeeds remembers those that are over. Nomad lists an ended allocation for hours, and without this every
// look at its node would ask about it again.
type finishedNeeds struct {
	mu   sync.Mutex
	over map[need]bool
}

// maxFinishedNeeds bounds the memory. Forgetting costs only requests.
const maxFinishedNeeds = 10_000

func (f *finishedNeeds) stillNeeded(n need, ask func() (bool, error)) (bool, error) {
	f.mu.Lock()
	over := f.over[n]
	f.mu.Unlock()
	if over {
		return false, nil
	}
	needed, err := ask()
	if needed || err != nil {
		return needed, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.over == nil || len(f.over) >= maxFinishedNeeds {
		f.over = map[need]bool{}
	}
	f.over[n] = true
	return false, nil
}
