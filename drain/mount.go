package drain

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// volumeReaders leaves room for the other jobs that are read at the same time.
const volumeReaders = 8

// Mount is a group's request for a volume, and what Nomad says of the volumes that could serve it.
type Mount struct {
	Source                          string
	CSI, ReadOnly, PerAlloc, Sticky bool
	AccessMode, AttachmentMode      string
	// Volumes is by the name that VolumeName returns. It has no entry for a host volume that is static everywhere.
	Volumes map[string]Volume
	// Unjudged is set if they could not be read. It completes "the allocation has …".
	Unjudged string
}

// Volume is a CSI volume, or all the dynamic host volumes of one name, as one Mount may use it.
type Volume struct {
	// Barred says why no other node could mount it, or is empty.
	Barred string
	Plugin string
	// Topologies holds where a CSI volume can be reached. With none, that is everywhere.
	Topologies []map[string]string
	// Homes holds the IDs of the dynamic host volumes that would take one more allocation, in order.
	Homes []string
}

// VolumeName returns the volume that the allocation of this name, such as "db.main[2]", mounts.
func (m *Mount) VolumeName(allocationName string) string {
	if i := strings.LastIndex(allocationName, "["); m.PerAlloc && i >= 0 {
		return m.Source + allocationName[i:]
	}
	return m.Source
}

// SingleWriter is true if no other allocation on its node may mount the same source.
func (m *Mount) SingleWriter() bool { return m.AccessMode == singleWriter }

// volumeCache is what jobs share of their reads of volumes.
type volumeCache struct {
	// workListed is when the latest listing of allocations began. A count of attachments must be no older.
	workListed atomic.Pointer[time.Time]
	attached   *async.Shared[map[string]int]

	mu   sync.Mutex
	host map[string]*hostVolumeReply // by ID
}

// addVolumes fills in the job's mounts. One that cannot be read is Unjudged, since the rest of the job is still of use.
func (c *Client) addVolumes(ctx context.Context, key JobKey, job *Job) error {
	for _, group := range job.Groups {
		for i := range group.Mounts {
			mount := &group.Mounts[i]
			var err error
			if mount.CSI {
				err = c.addCSIVolumes(ctx, key, job, group.Count, mount)
			} else {
				err = c.addHostVolumes(ctx, key, mount)
			}
			switch {
			case err == nil:
			case ctx.Err() != nil:
				return err
			case errors.Is(err, ErrDenied) && !mount.CSI:
				mount.Unjudged = fmt.Sprintf("the dynamic host volume %q, which the Nomad token needs host-volume-read to see", mount.Source)
			default:
				mount.Unjudged = fmt.Sprintf("the volume %q, which is unreadable (%v)", mount.Source, err)
			}
		}
	}
	return nil
}

// knownNodes costs no request once the nodes have been listed. Whoever judges fit has just done that.
func (c *Client) knownNodes(ctx context.Context) ([]*Node, error) {
	return c.listing.Get(ctx, time.Time{})
}
