package drain

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/jsonstream"
)

// mayAttach is wider than notStopped: the scheduler counts the volumes of batch work that has ended by itself.
const mayAttach = `DesiredStatus == "run" or (` + notStopped + `)`

// limited is false for the number that Nomad gives a plugin that states no limit.
func (p CSIPlugin) limited() bool { return p.MaxVolumes < math.MaxInt32 }

// attachedIfLimited returns Job.Attached, or nil if no node limits one of these plugins.
func (c *Client) attachedIfLimited(ctx context.Context, plugins map[string]bool) (map[string]int, error) {
	nodes, err := c.knownNodes(ctx)
	limits := func(node *Node) bool {
		return slices.ContainsFunc(node.CSIPlugins, func(p CSIPlugin) bool { return plugins[p.ID] && p.limited() })
	}
	if err != nil || !slices.ContainsFunc(nodes, limits) {
		return nil, err
	}
	var since time.Time
	if listed := c.volumes.workListed.Load(); listed != nil {
		since = *listed
	}
	return c.volumes.attached.Get(ctx, since)
}

// attachmentCount counts each node's CSI volumes, of all plugins together. It goes by the allocations, since Nomad's
// listing of a node's volumes needs more than read-job, and misses those with per_alloc. Only one count runs at a time.
type attachmentCount struct {
	client *Client
	last   map[string]nodeAttachments
}

type nodeAttachments struct {
	// work names the allocations that the count is for.
	work  []string
	count int
}

// run costs one request, and one more for each node with a limit whose allocations have changed.
func (a *attachmentCount) run(ctx context.Context) (map[string]int, error) {
	nodes, err := a.client.knownNodes(ctx)
	if err != nil {
		return nil, err
	}
	work, err := a.listWork(ctx)
	if err != nil {
		return nil, err
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool {
		return !n.Alive() || len(work[n.ID]) == 0 || !slices.ContainsFunc(n.CSIPlugins, CSIPlugin.limited)
	})
	found := make([]nodeAttachments, len(nodes))
	err = async.Each(nodes, volumeReaders, func(i int, node *Node) (err error) {
		if found[i] = a.last[node.ID]; !slices.Equal(found[i].work, work[node.ID]) {
			found[i].work = work[node.ID]
			found[i].count, err = a.countOn(ctx, node.ID)
		}
		return err
	})
	if err != nil {
		return nil, async.First(err)
	}
	counts := make(map[string]int, len(nodes))
	a.last = make(map[string]nodeAttachments, len(nodes))
	for i, node := range nodes {
		a.last[node.ID], counts[node.ID] = found[i], found[i].count
	}
	return counts, nil
}

func (a *attachmentCount) listWork(ctx context.Context) (byNode map[string][]string, err error) {
	r := request{what: "list Nomad's allocations", needs: readJobs, timeout: listTimeout}
	query := api.QueryOptions{Namespace: api.AllNamespacesNamespace, Filter: mayAttach, Params: map[string]string{"task_states": "false"}}
	err = a.client.stream(ctx, r, "/v1/allocations", query, func(body *json.Decoder, _ http.Header) error {
		byNode = map[string][]string{}
		return jsonstream.Array(body, func(reply *allocationReply) error {
			byNode[reply.NodeID] = append(byNode[reply.NodeID], fmt.Sprint(reply.ID, " ", reply.JobVersion))
			return nil
		})
	})
	return byNode, err
}

func (a *attachmentCount) countOn(ctx context.Context, nodeID string) (int, error) {
	replies, err := a.client.readNodeAllocations(ctx, nodeID)
	volumes := map[volumeKey]bool{}
	for _, reply := range replies {
		if group := reply.group(); reply.DesiredStatus == api.AllocDesiredStatusRun || !reply.stopped() {
			for _, id := range group.csiVolumes(reply.Name) {
				volumes[volumeKey{reply.Namespace, id}] = true
			}
		}
	}
	return len(volumes), err
}
