package drain

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

const (
	// probeName is that of no namespace, so only a rule for "*" covers it, and of no job.
	probeName = "0-autoscaler-probe-0"
	// probeNode is the ID of no node, and of no volume.
	probeNode = "00000000-0000-0000-0000-000000000000"
	// rulesMaxAge is how long an edit of the token's policies may go unseen.
	rulesMaxAge = time.Minute
)

// CanSeeWork implements Nomad. Nomad checks the token before it looks for a job, so asking for one that does
// not exist shows whether a namespace is readable.
func (c *Client) CanSeeWork(ctx context.Context) error {
	if err := c.canReadJobs(ctx, "*", "read jobs in every namespace", readJobs); err != nil {
		return err
	}
	// The closest rule wins, so any other rule may take away what "*" grants.
	patterns, err := c.namespaces.Get(ctx, time.Now().Add(-rulesMaxAge))
	if err != nil {
		return err
	}
	for _, pattern := range patterns {
		needs := fmt.Sprintf(`"read-job" in its rule for namespace %q too`, pattern)
		if err := c.canReadJobs(ctx, pattern, fmt.Sprintf("read jobs in namespace %q", pattern), needs); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) canReadJobs(ctx context.Context, pattern, what, needs string) error {
	r := request{what: what, needs: needs, timeout: requestTimeout}
	query := api.QueryOptions{Namespace: strings.ReplaceAll(pattern, "*", probeName)}
	if _, err := get[struct{}](ctx, c, r, "/v1/job/"+probeName, query); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// CanReadHostVolumes returns ErrDenied unless the token can read dynamic host volumes in every namespace.
// A Nomad that has no such volumes needs nothing.
func (c *Client) CanReadHostVolumes(ctx context.Context) error {
	patterns, err := c.namespaces.Get(ctx, time.Now().Add(-rulesMaxAge))
	if err != nil {
		return err
	}
	for _, pattern := range append([]string{"*"}, patterns...) {
		if err := c.canReadHostVolumes(ctx, pattern); err != nil {
			return err
		}
	}
	return nil
}

// canReadHostVolumes asks for one that does not exist, since a listing is empty to a token that may not see it.
func (c *Client) canReadHostVolumes(ctx context.Context, pattern string) error {
	r := hostVolumeRequest(pattern)
	query := api.QueryOptions{Namespace: strings.ReplaceAll(pattern, "*", probeName)}
	_, err := get[struct{}](ctx, c, r, hostVolumePath+probeNode, query)
	// An older Nomad lacks the route, and answers 404 too.
	if reply, answered := errors.AsType[*refusal](err); answered && reply.status == http.StatusNotFound {
		return nil
	}
	return err
}

// namespacesWithOwnRules returns the names and patterns, other than "*", in the token's policies.
// Nomad shows a token its own policies, but hides a denied namespace from every listing.
func (c *Client) namespacesWithOwnRules(ctx context.Context) ([]string, error) {
	r := request{what: "read the Nomad token's policies", needs: readJobs, timeout: requestTimeout}
	policies, err := get[[]struct{ Name string }](ctx, c, r, "/v1/acl/policies", api.QueryOptions{})
	if err != nil {
		return nil, unlessWithheld(err)
	}
	if len(*policies) > 1 {
		// A management token is shown everyone's policies, and is bound by none.
		self, err := get[struct{ Type string }](ctx, c, r, "/v1/acl/token/self", api.QueryOptions{})
		if err == nil && self.Type == "management" {
			return nil, nil
		}
	}
	type policyReply struct {
		RulesJSON struct{ Namespaces []struct{ Name string } }
	}
	var patterns []string
	for _, stub := range *policies {
		policy, err := get[policyReply](ctx, c, r, "/v1/acl/policy/"+url.PathEscape(stub.Name), api.QueryOptions{})
		if err != nil {
			if err := unlessWithheld(err); err != nil {
				return nil, err
			}
			continue
		}
		for _, rule := range policy.RulesJSON.Namespaces {
			if rule.Name != "*" && !slices.Contains(patterns, rule.Name) {
				patterns = append(patterns, rule.Name)
			}
		}
	}
	return patterns, nil
}

// unlessWithheld drops an error that means that there are no policies to see: ACLs are off, or the token is a
// workload identity, which older Nomads cannot look up.
func unlessWithheld(err error) error {
	reply, answered := errors.AsType[*refusal](err)
	if errors.Is(err, ErrDenied) || errors.Is(err, ErrNotFound) ||
		answered && (reply.status == http.StatusBadRequest || strings.Contains(reply.body, "token lookup failed")) {
		return nil
	}
	return err
}

// CanChangeNodes returns ErrDenied unless the token may drain, tag and purge nodes. It changes nothing: it makes a
// node that does not exist eligible, and Nomad checks the token before it looks for the node.
func (c *Client) CanChangeNodes(ctx context.Context) error {
	r := request{what: "change nodes", needs: nodeWrite, timeout: requestTimeout}
	err := c.do(ctx, r, func(ctx context.Context) error {
		_, err := c.api.Nodes().ToggleEligibility(probeNode, true, new(api.WriteOptions).WithContext(ctx))
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}
