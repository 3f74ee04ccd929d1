package record

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// The explanation is a variable beside the record, since it changes far more often.
const (
	whySuffix = "~why"
	itemWhy   = "why"
)

// Explanation is what the running plugin has last decided about the waiting work and each server.
// It is a stored format: docs/reference/formats.md.
type Explanation struct {
	At time.Time `json:"at"`
	// Policy is the digest of the policy that it was decided under.
	Policy      string    `json:"policy"`
	BootSeconds int       `json:"boot_seconds"`
	BootedBy    time.Time `json:"booted_by,omitzero"`
	Work        []Work    `json:"work,omitempty"`
	Servers     []Server  `json:"servers,omitempty"`
	// Cut is true if some of those did not fit the variable.
	Cut bool `json:"cut,omitempty"`
}

// Work is what some allocations get. It has the meaning of a state.Outcome.
type Work struct {
	Namespace    string    `json:"namespace"`
	Job          string    `json:"job"`
	Group        string    `json:"group"`
	Kind         string    `json:"kind"`
	Count        int       `json:"count"`
	Since        time.Time `json:"since,omitzero"`
	From         time.Time `json:"from,omitzero"`
	OnNodes      int       `json:"on_nodes,omitempty"`
	OnBooting    int       `json:"on_booting,omitempty"`
	NewServers   int       `json:"new_servers,omitempty"`
	BeyondLimits int       `json:"beyond_limits,omitempty"`
	Limit        string    `json:"limit,omitempty"`
	Unplaceable  int       `json:"unplaceable,omitempty"`
	Why          string    `json:"why,omitempty"`
}

// Server is what a server was bought for, and what keeps it or when it goes. It is the stored form of a state.Prospect.
type Server struct {
	Name      string    `json:"name"`
	ID        string    `json:"id"`
	Node      string    `json:"node,omitempty"`
	NodeID    string    `json:"node_id,omitempty"`
	BoughtFor string    `json:"bought_for,omitempty"`
	Keeps     string    `json:"keeps,omitempty"`
	Goes      time.Time `json:"goes,omitzero"`
	Leaving   bool      `json:"leaving,omitempty"`
	Closes    bool      `json:"closes,omitempty"`
}

// Explanation returns nil if the pool has none.
func (c Client) Explanation(ctx context.Context, pool string) (*Explanation, error) {
	v, err := c.nomad.Variable(ctx, c.path(pool, whySuffix))
	return explanationIn(v), err
}

func explanationIn(v drain.Variable) *Explanation {
	if v.Items[itemFormat] != format {
		return nil
	}
	return fromJSON[*Explanation](v.Items[itemWhy])
}

// Explain replaces the pool's explanation. A server keeps what it was bought for, which only an earlier process may know.
func (c Client) Explain(ctx context.Context, pool string, e Explanation) error {
	v, err := c.nomad.Variable(ctx, c.path(pool, whySuffix))
	if err != nil {
		return err
	}
	boughtFor := map[string]string{}
	if before := explanationIn(v); before != nil {
		for _, server := range before.Servers {
			boughtFor[server.ID] = server.BoughtFor
		}
	}
	e.Servers = append([]Server(nil), e.Servers...)
	for i := range e.Servers {
		if server := &e.Servers[i]; server.BoughtFor == "" {
			server.BoughtFor = boughtFor[server.ID]
		}
	}
	for {
		v.Items = map[string]string{itemFormat: format, itemPool: pool, itemWhy: toJSON(e)}
		if v.Size() <= drain.MaxVariableSize {
			return c.nomad.PutVariable(ctx, v)
		}
		if e.Cut = true; len(e.Work) > len(e.Servers) {
			e.Work = e.Work[:len(e.Work)*3/4]
		} else {
			e.Servers = e.Servers[:len(e.Servers)*3/4]
		}
	}
}

// Found is a pool whose record a token can see.
type Found struct {
	Client
	Pool string
}

// Find returns the pools that have ever sent a heartbeat, under any state_path.
func Find(ctx context.Context, nomad *drain.Client) (pools []Found, err error) {
	paths, err := nomad.VariablePaths(ctx)
	if err != nil {
		return nil, err
	}
	for _, found := range paths {
		slash := max(strings.LastIndex(found, "/"), 0)
		// A long name ends in a hash, and not in the suffix.
		if !strings.HasSuffix(found, heartbeatSuffix) && !strings.Contains(found[slash+1:], "~~") {
			continue
		}
		v, err := nomad.Variable(ctx, found)
		if errors.Is(err, drain.ErrDenied) {
			continue
		} else if err != nil {
			return nil, err
		}
		if pool := (Found{NewClient(nomad, found[:slash]), v.Items[itemPool]}); pool.path(pool.Pool, heartbeatSuffix) == found {
			pools = append(pools, pool)
		}
	}
	return pools, nil
}
