package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

const (
	hostVolumePath = "/v1/volume/host/"

	onlyReader   = string(api.HostVolumeAccessModeSingleNodeReader)
	anyWriter    = string(api.HostVolumeAccessModeSingleNodeWriter)
	singleWriter = string(api.HostVolumeAccessModeSingleNodeSingleWriter)

	// maxCachedVolumes bounds the memory. Forgetting costs only requests.
	maxCachedVolumes = 50_000
)

// hostVolumeReply is what the scheduler asks of a dynamic host volume. A listing has only the first two lines.
type hostVolumeReply struct {
	ID, Name, NodeID, State string
	ModifyIndex             uint64
	RequestedCapabilities   []capabilityReply
	Allocations             []struct{}
}

func hostVolumeRequest(namespace string) request {
	return request{
		what:  fmt.Sprintf("read dynamic host volumes in namespace %q", namespace),
		needs: fmt.Sprintf(`"host-volume-read" in its rule for namespace %q`, namespace), timeout: requestTimeout,
	}
}

// names is true if some allocation of the group would mount the host volume of this name.
func (m *Mount) names(volume string) bool {
	return !m.PerAlloc && volume == m.Source || m.PerAlloc && strings.HasPrefix(volume, m.Source+"[")
}

// addHostVolumes asks nothing unless some node has a dynamic volume of the mount's name.
func (c *Client) addHostVolumes(ctx context.Context, key JobKey, mount *Mount) error {
	nodes, err := c.knownNodes(ctx)
	offers := func(node *Node) bool {
		return slices.ContainsFunc(node.HostVolumes, func(v HostVolume) bool { return v.ID != "" && mount.names(v.Name) })
	}
	if err != nil || !slices.ContainsFunc(nodes, offers) {
		return err
	}
	volumes, err := c.readHostVolumes(ctx, key.Namespace, mount)
	if err != nil {
		return err
	}
	var claims []struct{}
	if mount.Sticky {
		query := api.QueryOptions{Namespace: key.Namespace, Params: map[string]string{"job_id": key.ID}}
		reply, err := get[[]struct{}](ctx, c, hostVolumeRequest(key.Namespace), "/v1/volumes/claims", query)
		if err != nil {
			return err
		}
		claims = *reply
	}
	mount.Volumes = mount.homesIn(volumes, len(claims) > 0)
	return nil
}

// readHostVolumes returns the namespace's volumes that the mount names.
func (c *Client) readHostVolumes(ctx context.Context, namespace string, mount *Mount) ([]*hostVolumeReply, error) {
	query := api.QueryOptions{Namespace: namespace, Prefix: mount.Source, Params: map[string]string{"type": "host"}}
	listing, err := get[[]hostVolumeReply](ctx, c, hostVolumeRequest(namespace), "/v1/volumes", query)
	if err != nil {
		return nil, err
	}
	if len(*listing) == 0 {
		return nil, c.canReadHostVolumes(ctx, namespace)
	}
	stubs := slices.DeleteFunc(*listing, func(v hostVolumeReply) bool { return !mount.names(v.Name) })
	volumes := make([]*hostVolumeReply, len(stubs))
	err = async.Each(stubs, volumeReaders, func(i int, stub hostVolumeReply) (err error) {
		volumes[i], err = c.readHostVolume(ctx, namespace, stub)
		return err
	})
	return slices.DeleteFunc(volumes, func(v *hostVolumeReply) bool { return v == nil }), async.First(err)
}

// readHostVolume returns nil for one that has gone. It reads an unchanged one again only if its users matter.
func (c *Client) readHostVolume(ctx context.Context, namespace string, stub hostVolumeReply) (*hostVolumeReply, error) {
	cache := &c.volumes
	cache.mu.Lock()
	known := cache.host[stub.ID]
	cache.mu.Unlock()
	if known != nil && known.ModifyIndex == stub.ModifyIndex && !known.exclusive() {
		return known, nil
	}
	volume, err := get[hostVolumeReply](ctx, c, hostVolumeRequest(namespace), hostVolumePath+url.PathEscape(stub.ID), api.QueryOptions{Namespace: namespace})
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.host == nil || len(cache.host) >= maxCachedVolumes {
		cache.host = map[string]*hostVolumeReply{}
	}
	cache.host[stub.ID] = volume
	return volume, nil
}

// exclusive is true if one of its users may be a single writer.
func (r *hostVolumeReply) exclusive() bool {
	return slices.ContainsFunc(r.RequestedCapabilities, func(c capabilityReply) bool { return c.AccessMode == singleWriter })
}

// homesIn returns Mount.Volumes. claimed is true if the job has a claim on any sticky volume.
func (m *Mount) homesIn(volumes []*hostVolumeReply, claimed bool) map[string]Volume {
	// Nomad keeps a single writer apart from every other mount of its source on the node, even with per_alloc.
	busy := map[string]bool{}
	for _, v := range volumes {
		busy[v.NodeID] = busy[v.NodeID] || v.exclusive() && len(v.Allocations) > 0
	}
	byName := map[string]Volume{}
	for _, v := range slices.SortedFunc(slices.Values(volumes), func(a, b *hostVolumeReply) int { return cmp.Compare(a.ID, b.ID) }) {
		volume := byName[v.Name]
		if claimed {
			volume.Barred = fmt.Sprintf("a claim ties it to its sticky volume %q; see nomad volume claim list", v.Name)
		} else if !busy[v.NodeID] && m.canUse(v) {
			volume.Homes = append(volume.Homes, v.ID)
		}
		byName[v.Name] = volume
	}
	return byName
}

func (m *Mount) canUse(v *hostVolumeReply) bool {
	plain, contrary := anyWriter, onlyReader
	if m.ReadOnly {
		plain, contrary = onlyReader, anyWriter
	}
	wanted := capabilityReply{cmp.Or(m.AccessMode, plain), cmp.Or(m.AttachmentMode, string(api.HostVolumeAttachmentModeFilesystem))}
	return v.State == string(api.HostVolumeStateReady) && wanted.AccessMode != contrary && slices.Contains(v.RequestedCapabilities, wanted)
}
