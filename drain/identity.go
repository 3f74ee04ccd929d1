package drain

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// identityMaxAge is how long a new Nomad server may go unseen.
const identityMaxAge = 5 * time.Minute

// Identity tells one cluster from another. Nomad shows no ID of its own, so the IDs of its servers stand for it.
// The zero Identity is not known.
type Identity struct {
	// Alive and Former are sorted. Nomad lists a server that has left or failed for three days.
	Alive, Former []string
}

// Known is false if Nomad has not said.
func (i Identity) Known() bool { return len(i.Alive) > 0 }

// Has reports whether the name is this cluster's.
func (i Identity) Has(name string) bool {
	return slices.Contains(i.Alive, name) || slices.Contains(i.Former, name)
}

// Name returns the name to write where this one stands now, which may be none. It keeps one that will last.
func (i Identity) Name(written string) string {
	if !i.Known() || slices.Contains(i.Alive, written) {
		return written
	}
	return i.Alive[0]
}

// Identity implements Nomad.
func (c *Client) Identity(ctx context.Context) (Identity, error) {
	return c.identity.Get(ctx, time.Now().Add(-identityMaxAge))
}

func (c *Client) readIdentity(ctx context.Context, region string) (identity Identity, err error) {
	type membersReply struct {
		ServerRegion string
		Members      []struct {
			Status string
			Tags   struct{ ID, Region string }
		}
	}
	r := request{what: "list Nomad's servers", needs: nodeWrite, timeout: requestTimeout}
	reply, err := get[membersReply](ctx, c, r, "/v1/agent/members", api.QueryOptions{})
	if err != nil {
		return identity, err
	}
	for _, member := range reply.Members {
		switch {
		case member.Tags.ID == "" || member.Tags.Region != cmp.Or(region, reply.ServerRegion):
		case member.Status == "alive":
			identity.Alive = append(identity.Alive, member.Tags.ID)
		default:
			identity.Former = append(identity.Former, member.Tags.ID)
		}
	}
	slices.Sort(identity.Alive)
	slices.Sort(identity.Former)
	return identity, nil
}
