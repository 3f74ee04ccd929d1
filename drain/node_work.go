package drain

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/jsonstream"
)

// NodeAllocations implements Nomad. It costs one request, and one more for each successor, job and CSI volume that
// an ended allocation may still be waiting for.
func (c *Client) NodeAllocations(ctx context.Context, nodeID string) ([]Allocation, error) {
	replies, err := c.readNodeAllocations(ctx, nodeID)
	if err != nil {
		return nil, err
	}
	var all []Allocation
	search := leftoverSearch{client: c, claims: map[volumeKey]*volumeClaims{}, replicas: map[JobKey][]replicaReply{}}
	for _, reply := range replies {
		// The task states of a lost allocation are those from before its client fell silent.
		if reply.ClientStatus == api.AllocClientStatusLost {
			continue
		}
		a := reply.allocation()
		if !reply.running() {
			left, err := search.leftover(ctx, reply)
			if err != nil {
				return nil, err
			}
			if left.text == "" {
				continue
			}
			a.Leftover, a.Move, a.Overdue = left.text, left.move, left.overdue
		}
		all = append(all, a)
	}
	return all, nil
}

// LastAllocations implements Nomad.
func (c *Client) LastAllocations(ctx context.Context, nodeID string) ([]Allocation, error) {
	replies, err := c.readNodeAllocations(ctx, nodeID)
	if err != nil {
		return nil, err
	}
	var all []Allocation
	for _, reply := range replies {
		lost := reply.ClientStatus == api.AllocClientStatusLost
		if lost || reply.running() {
			a := reply.allocation()
			a.Stopping = a.Stopping && !lost
			all = append(all, a)
		}
	}
	return all, nil
}

func (c *Client) readNodeAllocations(ctx context.Context, nodeID string) ([]*nodeAllocationReply, error) {
	var replies []*nodeAllocationReply
	r := request{what: "list the allocations of the node " + nodeID, needs: nodeWrite, timeout: requestTimeout}
	err := c.stream(ctx, r, nodePath(nodeID)+"/allocations", api.QueryOptions{}, func(body *json.Decoder, _ http.Header) error {
		replies = nil
		return jsonstream.Array(body, func(reply *nodeAllocationReply) error {
			replies = append(replies, new(*reply))
			return nil
		})
	})
	return replies, err
}

// nodeAllocationReply is what we use of a whole allocation.
type nodeAllocationReply struct {
	allocationReply
	NextAllocation, FollowupEvalID string
	DesiredTransition              struct{ Migrate bool }
	TaskStates                     map[string]struct{ State string }
}

// running goes by the tasks too: an allocation is failed as soon as one task is, while the others run on.
func (r *nodeAllocationReply) running() bool { return !r.stopped() || r.hasTask("running") }

func (r *nodeAllocationReply) hasTask(state string) bool {
	for _, task := range r.TaskStates {
		if task.State == state {
			return true
		}
	}
	return false
}
