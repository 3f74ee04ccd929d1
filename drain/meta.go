package drain

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"
)

const (
	// metaTimeout is short because a server holds a call to a frozen client until their connection times out.
	metaTimeout = 3 * time.Second
	// metaQueueTimeout bounds the wait behind calls to other frozen clients.
	metaQueueTimeout = 15 * time.Second
)

// SetMeta implements Nomad.
func (c *Client) SetMeta(ctx context.Context, nodeID string, meta map[string]*string) error {
	if len(meta) == 0 {
		return nil
	}
	r := request{what: "set the metadata of the node " + nodeID, write: true}
	return c.askClient(ctx, r, nodeID, func(query *api.QueryOptions) error {
		_, err := c.api.Nodes().Meta().Apply(&api.NodeMetaApplyRequest{NodeID: nodeID, Meta: meta}, query)
		return err
	})
}

// LiveMeta implements Nomad.
func (c *Client) LiveMeta(ctx context.Context, nodeID string) (map[string]string, error) {
	var meta map[string]string
	r := request{what: "read the metadata of the node " + nodeID}
	err := c.askClient(ctx, r, nodeID, func(query *api.QueryOptions) error {
		reply, err := c.api.Nodes().Meta().Read(nodeID, query)
		if err == nil {
			meta = reply.Meta
		}
		return err
	})
	return meta, err
}

// askClient sends a request that a server passes on to the node's own agent.
func (c *Client) askClient(ctx context.Context, r request, nodeID string, send func(*api.QueryOptions) error) error {
	if nodeID == "" {
		// Nomad would take it to mean whichever client we talk to.
		return fmt.Errorf("cannot %swithout its ID", r.what)
	}
	select {
	case c.metaSlots <- struct{}{}:
		defer func() { <-c.metaSlots }()
	case <-time.After(metaQueueTimeout):
		return fmt.Errorf("cannot %s: calls to other clients held it up for %s", r.what, metaQueueTimeout)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	r.needs, r.timeout = nodeWrite, metaTimeout
	return c.do(ctx, r, func(ctx context.Context) error { return send(new(api.QueryOptions).WithContext(ctx)) })
}
