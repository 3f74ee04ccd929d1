package drain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/jsonstream"
)

// Nodes implements Nomad.
func (c *Client) Nodes(ctx context.Context, since time.Time) ([]*Node, error) {
	return c.listing.Get(ctx, since)
}

// Node implements Nomad.
func (c *Client) Node(ctx context.Context, nodeID string) (*Node, error) {
	began := c.nodes.now()
	r := request{what: "read the node " + nodeID, needs: nodeWrite, timeout: requestTimeout}
	reply, err := get[nodeReply](ctx, c, r, nodePath(nodeID), api.QueryOptions{})
	if err != nil {
		return nil, err
	}
	if reply.ID != nodeID {
		return nil, fmt.Errorf("cannot %s: the reply is not that node", r.what)
	}
	return c.nodes.store(reply.node(), reply.ModifyIndex, began), nil
}

func nodePath(nodeID string) string { return "/v1/node/" + url.PathEscape(nodeID) }

type nodeStub struct {
	ID          string
	ModifyIndex uint64
}

func (c *Client) listNodes(ctx context.Context) ([]*Node, error) {
	began := c.nodes.now()
	var stubs []nodeStub
	r := request{what: "list Nomad's nodes", needs: nodeWrite, timeout: listTimeout}
	err := c.stream(ctx, r, "/v1/nodes", api.QueryOptions{}, func(body *json.Decoder, _ http.Header) error {
		stubs = stubs[:0]
		return jsonstream.Array(body, func(stub *nodeStub) error {
			if stub.ID == "" {
				return errors.New("a node in the reply has no ID")
			}
			stubs = append(stubs, *stub)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}

	nodes, missing := c.nodes.reconcile(stubs, began)
	// After one failure no more reads begin, but those under way finish and are kept for the next listing.
	proceed, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	err = async.Each(missing, maxInFlight, func(_, i int) error {
		if proceed.Err() != nil {
			return nil
		}
		node, err := c.Node(ctx, stubs[i].ID)
		if err != nil && !errors.Is(err, ErrNotFound) {
			fail(err)
		}
		nodes[i] = node
		return nil
	})
	if err := errors.Join(err, context.Cause(proceed)); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(nodes, func(n *Node) bool { return n == nil }), nil
}

// nodeCache keeps the newest read of each node. Reads that overlap are ordered by Nomad's index, and others by
// our own count, because the index starts again when a cluster is rebuilt or restored.
type nodeCache struct {
	mu      sync.Mutex
	entries map[string]*cachedNode
	stores  uint64
}

type cachedNode struct {
	node     *Node
	index    uint64
	storedAt uint64
}

func (c *nodeCache) now() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stores
}

// store returns the newer of the node and the one that is cached.
func (c *nodeCache) store(node *Node, index, readBegan uint64) *Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[node.ID]; e != nil && e.storedAt > readBegan && e.index >= index {
		return e.node
	}
	if c.entries == nil {
		c.entries = map[string]*cachedNode{}
	}
	c.stores++
	c.entries[node.ID] = &cachedNode{node, index, c.stores}
	return node
}

// reconcile returns the cached node for each stub, and the positions of those that have to be read.
// It forgets nodes that are no longer listed.
func (c *nodeCache) reconcile(stubs []nodeStub, listingBegan uint64) (nodes []*Node, missing []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	nodes = make([]*Node, len(stubs))
	kept := make(map[string]*cachedNode, len(stubs))
	for id, e := range c.entries {
		if e.storedAt > listingBegan {
			kept[id] = e
		}
	}
	for i, stub := range stubs {
		e := c.entries[stub.ID]
		if e != nil && stub.ModifyIndex != 0 && (e.index == stub.ModifyIndex || e.index > stub.ModifyIndex && e.storedAt > listingBegan) {
			nodes[i], kept[e.node.ID] = e.node, e
		} else {
			missing = append(missing, i)
		}
	}
	c.entries = kept
	return nodes, missing
}
