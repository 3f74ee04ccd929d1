package drain

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// csiVolumeReply is what the scheduler asks of a CSI volume.
type csiVolumeReply struct {
	ID, PluginID, AccessMode string
	Schedulable              bool
	ResourceExhausted        time.Time
	RequestedCapabilities    []capabilityReply
	Topologies               []topologyReply
	WriteAllocs              map[string]struct{} // by allocation ID
	Allocations              []struct{ ID, Namespace, JobID string }
}

type capabilityReply struct{ AccessMode, AttachmentMode string }

// addCSIVolumes reads the volume of each of so many allocations, or the one that they share.
func (c *Client) addCSIVolumes(ctx context.Context, key JobKey, job *Job, count int, mount *Mount) error {
	ids := []string{mount.Source}
	if mount.PerAlloc {
		ids = make([]string, max(count, 0))
		for i := range ids {
			ids[i] = fmt.Sprintf("%s[%d]", mount.Source, i)
		}
	}
	volumes := make([]Volume, len(ids))
	err := async.Each(ids, volumeReaders, func(i int, id string) (err error) {
		volumes[i], err = c.readCSIVolume(ctx, key, id, mount.ReadOnly)
		return err
	})
	if err != nil {
		return async.First(err)
	}
	mount.Volumes = make(map[string]Volume, len(ids))
	plugins := map[string]bool{}
	for i, id := range ids {
		mount.Volumes[id], plugins[volumes[i].Plugin] = volumes[i], true
	}
	attached, err := c.attachedIfLimited(ctx, plugins)
	if attached != nil {
		job.Attached = attached
	}
	return err
}

func (c *Client) readCSIVolume(ctx context.Context, key JobKey, id string, readOnly bool) (Volume, error) {
	r := request{what: fmt.Sprintf("read the CSI volume %q", id), needs: readJobs, timeout: requestTimeout}
	reply, err := get[csiVolumeReply](ctx, c, r, "/v1/volume/csi/"+url.PathEscape(id), api.QueryOptions{Namespace: key.Namespace})
	switch {
	case errors.Is(err, ErrNotFound):
		return Volume{Barred: fmt.Sprintf("the CSI volume %q does not exist", id)}, nil
	case err != nil:
		return Volume{}, err
	case reply.ID != id:
		return Volume{}, fmt.Errorf("cannot %s: the reply is not that volume", r.what)
	}
	volume := Volume{Plugin: reply.PluginID}
	if why := reply.refuses(key, readOnly); why != "" {
		volume.Barred = fmt.Sprintf("the CSI volume %q %s", id, why)
	}
	for _, topology := range reply.Topologies {
		volume.Topologies = append(volume.Topologies, topology.Segments)
	}
	return volume, nil
}

// refuses says why the scheduler would place no allocation of the job with this volume, or "".
// The job's own claim on a volume with one writer is no obstacle: the successor waits for it.
func (r *csiVolumeReply) refuses(job JobKey, readOnly bool) string {
	switch {
	case !r.Schedulable || !r.ResourceExhausted.IsZero():
		return "is not schedulable; see nomad volume status"
	case readOnly:
		return ""
	case !r.writable():
		return "cannot be claimed for writing"
	case r.AccessMode == "" || r.AccessMode == string(api.CSIVolumeAccessModeMultiNodeMultiWriter):
		return ""
	}
	own := map[string]bool{}
	for _, a := range r.Allocations {
		own[a.ID] = JobKey{a.Namespace, a.JobID} == job
	}
	for id := range r.WriteAllocs {
		if !own[id] {
			return "has its one writer in another job"
		}
	}
	return ""
}

// writable goes by the mode of its claims, or by its capabilities while it has none.
func (r *csiVolumeReply) writable() bool {
	writes := func(c capabilityReply) bool {
		return slices.Contains([]api.CSIVolumeAccessMode{
			api.CSIVolumeAccessModeSingleNodeWriter, api.CSIVolumeAccessModeMultiNodeSingleWriter, api.CSIVolumeAccessModeMultiNodeMultiWriter,
		}, api.CSIVolumeAccessMode(c.AccessMode))
	}
	if r.AccessMode == "" {
		return slices.ContainsFunc(r.RequestedCapabilities, writes)
	}
	return writes(capabilityReply{AccessMode: r.AccessMode})
}
