package drain

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

const introPath = "/v1/acl/identity/client-introduction-token"

// ErrNoIntroductions means that this Nomad is too old to make introduction tokens.
var ErrNoIntroductions = errors.New("this Nomad makes no introduction tokens")

// Introduction says which node a token lets in, and for how long.
type Introduction struct {
	NodeName string
	NodePool string        // empty is "default", and not any
	TTL      time.Duration // Nomad cuts it to its servers' max_identity_ttl
}

// Introduce implements Nomad. Nomad signs a token and stores nothing, so the request is safe to repeat.
func (c *Client) Introduce(ctx context.Context, node Introduction) (token string, err error) {
	r := request{what: "make an introduction token", needs: nodeWrite, timeout: requestTimeout}
	wanted := &api.ACLIdentityClientIntroductionTokenRequest{NodeName: node.NodeName, NodePool: node.NodePool, TTL: node.TTL}
	err = c.do(ctx, r, func(ctx context.Context) error {
		reply, _, err := c.api.ACLIdentity().CreateClientIntroductionToken(wanted, new(api.WriteOptions).WithContext(ctx))
		if err != nil {
			return err
		}
		if token = reply.JWT; token == "" {
			return errors.New("the reply holds none")
		}
		return nil
	})
	return token, explainTooOld(err)
}

// CanIntroduce returns ErrNoIntroductions if the Nomad agent that we talk to is too old. It makes no token: a Nomad
// that has the endpoint refuses a GET with 405, and one that lacks it answers 404.
func (c *Client) CanIntroduce(ctx context.Context) error {
	r := request{what: "ask whether Nomad makes introduction tokens", needs: nodeWrite, timeout: requestTimeout}
	_, err := get[struct{}](ctx, c, r, introPath, api.QueryOptions{})
	if reply, answered := errors.AsType[*refusal](err); answered && reply.status == http.StatusMethodNotAllowed {
		return nil
	}
	return explainTooOld(err)
}

func explainTooOld(err error) error {
	reply, answered := errors.AsType[*refusal](err)
	switch {
	case !answered:
		return err
	case reply.status == http.StatusNotFound:
		return fmt.Errorf("%w: they need Nomad 1.11 or later, and %s answers 404", ErrNoIntroductions, introPath)
	// In the middle of an upgrade, the agent that we talk to may be newer than a server.
	case strings.Contains(reply.body, "all servers should be running version"), strings.Contains(reply.body, "can't find method"):
		return fmt.Errorf("%w: they need Nomad 1.11 or later on every server", ErrNoIntroductions)
	}
	return err
}
