package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"
	"unique"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/jsonstream"
)

// notStopped excludes, so that a status that a later Nomad adds counts as running.
const notStopped = `ClientStatus != "complete" and ClientStatus != "failed" and ClientStatus != "lost"`

var errPagesOverlap = errors.New("the pages overlap")

// Allocations implements Nomad.
func (c *Client) Allocations(ctx context.Context) (map[string][]Allocation, error) {
	c.volumes.workListed.Store(new(time.Now()))
	byNode, err := c.listAllocations(ctx, c.pageSize)
	if errors.Is(err, errPagesOverlap) {
		return c.listAllocations(ctx, 0)
	}
	return byNode, err
}

func (c *Client) listAllocations(ctx context.Context, pageSize int) (map[string][]Allocation, error) {
	r := request{what: "list Nomad's allocations", needs: readJobs, timeout: listTimeout}
	query := api.QueryOptions{
		Namespace: api.AllNamespacesNamespace, Filter: notStopped, PerPage: int32(pageSize),
		Params: map[string]string{"resources": "true", "task_states": "false"},
	}
	byNode, tokens := map[string][]Allocation{}, map[string]bool{}
	var reached uint64
	for {
		var page allocationPage
		err := c.stream(ctx, r, "/v1/allocations", query, func(body *json.Decoder, header http.Header) error {
			page = allocationPage{byNode: map[string][]Allocation{}, last: reached, next: header.Get("X-Nomad-NextToken")}
			return jsonstream.Array(body, page.add)
		})
		if err != nil {
			return nil, err
		}
		// Older Nomads compare page tokens as text, so a page that should start at index 1000 starts at 999 or before.
		if tokens[page.next] || len(page.byNode) > 0 && page.first < reached {
			return nil, errPagesOverlap
		}
		for nodeID, allocations := range page.byNode {
			if earlier := byNode[nodeID]; earlier != nil {
				allocations = append(earlier, allocations...)
			}
			byNode[nodeID] = allocations
		}
		if page.next == "" {
			return byNode, nil
		}
		query.NextToken, tokens[page.next], reached = page.next, true, page.last
	}
}

// allocationPage is kept apart until it is whole, since a read that breaks off begins the page again.
type allocationPage struct {
	byNode map[string][]Allocation
	// These are the create indexes of its first and its last allocation.
	first, last uint64
	next        string
}

func (p *allocationPage) add(reply *allocationReply) error {
	if reply.stopped() {
		return nil
	}
	if len(p.byNode) == 0 {
		p.first = reply.CreateIndex
	}
	p.byNode[reply.NodeID], p.last = append(p.byNode[reply.NodeID], reply.allocation()), reply.CreateIndex
	return nil
}

// OwnNode implements Nomad.
func (c *Client) OwnNode(ctx context.Context) (string, error) {
	if c.allocID == "" {
		return "", nil
	}
	if known := c.ownNode.Load(); known != nil {
		return *known, nil
	}
	var nodeID string
	r := request{what: "find the node that the agent runs on", needs: readJobs, timeout: requestTimeout}
	query := api.QueryOptions{Namespace: api.AllNamespacesNamespace}
	reply, err := get[struct{ NodeID string }](ctx, c, r, "/v1/allocation/"+url.PathEscape(c.allocID), query)
	if err == nil {
		nodeID = reply.NodeID
	} else if errors.Is(err, ErrNotFound) {
		// Either the agent runs in another cluster, or Nomad hides the allocation from this token.
		err = c.CanSeeWork(ctx)
	}
	if err != nil {
		return "", err
	}
	c.ownNode.Store(&nodeID)
	return nodeID, nil
}

// allocationReply is what we use of an allocation. A listing has its JobType, and a node's has the whole Job.
type allocationReply struct {
	ID, Name, NodeID                     string
	Namespace, JobID, JobType, TaskGroup string
	DesiredStatus, ClientStatus          string
	CreateIndex, JobVersion              uint64
	DeploymentStatus                     struct{ Healthy *bool }
	Job                                  *jobReply
	AllocatedResources                   struct {
		Shared struct {
			DiskMB   int64
			Networks []networkReply
			Ports    []portReply
		}
		TaskLifecycles map[string]lifecycle
		Tasks          map[string]struct {
			amounts
			Networks []networkReply
			Devices  []struct {
				Vendor, Type, Name string
				DeviceIDs          []string
			}
		}
	}
}

func (r *allocationReply) stopped() bool {
	return r.ClientStatus == api.AllocClientStatusComplete || r.ClientStatus == api.AllocClientStatusFailed ||
		r.ClientStatus == api.AllocClientStatusLost
}

func (r *allocationReply) allocation() Allocation {
	jobType, version := r.JobType, r.JobVersion
	if r.Job != nil {
		jobType, version = r.Job.Type, r.Job.Version
	}
	a := Allocation{
		ID: r.ID, Name: r.Name, Job: JobKey{shared(r.Namespace), shared(r.JobID)}, Group: shared(r.TaskGroup),
		System:    jobType == api.JobTypeSystem,
		Batch:     jobType == api.JobTypeBatch || jobType == api.JobTypeSysbatch,
		Pinned:    jobType == api.JobTypeSystem || jobType == api.JobTypeSysbatch,
		Stopping:  r.stopped() || r.DesiredStatus == api.AllocDesiredStatusStop || r.DesiredStatus == api.AllocDesiredStatusEvict,
		Protected: r.Job != nil && r.Job.protected(),
		Version:   version, Health: r.health(),
	}
	if group := r.group(); a.Service() {
		a.StickyDisk = group.stickyDisk()
	}
	held := &r.AllocatedResources
	a.Ports = appendPorts(nil, held.Shared.Ports)
	addNetworks := func(networks []networkReply) {
		for _, network := range networks {
			a.Ports = appendPorts(appendPorts(a.Ports, network.ReservedPorts), network.DynamicPorts)
		}
	}
	addNetworks(held.Shared.Networks)
	var tasks footprint
	for name, task := range held.Tasks {
		tasks.add(held.TaskLifecycles[name], len(task.CPU.Held), task.CPU.Shares, task.Memory.MemoryMB)
		addNetworks(task.Networks)
		for _, device := range task.Devices {
			a.Devices = append(a.Devices, Device{Vendor: device.Vendor, Type: device.Type, Model: device.Name, Count: len(device.DeviceIDs)})
		}
	}
	a.Resources, a.Cores, a.CoresCPU = tasks.peak(held.Shared.DiskMB), tasks.cores, tasks.coresCPU
	a.SharedPorts = sharedPorts(held.Shared.Ports)
	slices.Sort(a.Ports)
	slices.SortFunc(a.Devices, func(a, b Device) int {
		return cmp.Or(cmp.Compare(a.Vendor, b.Vendor), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Model, b.Model), a.Count-b.Count)
	})
	return a
}

// shared stores once a string that thousands of allocations repeat.
func shared(s string) string { return unique.Make(s).Value() }
