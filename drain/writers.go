package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/jsonstream"
)

const listJobs = `"list-jobs" in each of its namespace rules`

// Writer is a service's group that mounts a host volume for writing. Its job may be stopped.
type Writer struct {
	Job    JobKey
	Source string
	// Unreadable is true if its job could not be read, though others could. It may then mount any volume.
	Unreadable bool
	// NodeIDs holds where it runs or has run. It is empty once Nomad has collected all of its allocations.
	NodeIDs []string
	// EndedAt is Nomad's index at which it was stopped or scaled to 0, or else 0. No node that came later has run it.
	EndedAt uint64
}

// MayHaveWritten reports whether its data may lie in this volume of this node.
func (w Writer) MayHaveWritten(node *Node, volume string) bool {
	// With per_alloc, Nomad adds the allocation's index to the source.
	named := w.Unreadable || volume == w.Source || strings.HasPrefix(volume, w.Source+"[") || strings.Contains(w.Source, "${")
	if len(w.NodeIDs) == 0 {
		return named && (w.EndedAt == 0 || node.CreateIndex <= w.EndedAt)
	}
	return named && slices.Contains(w.NodeIDs, node.ID)
}

// Writers implements Nomad. It costs a few requests, and one more for each service that has changed or is a Writer.
func (c *Client) Writers(ctx context.Context, since time.Time) ([]Writer, error) {
	return c.writers.Get(ctx, since)
}

// CanListJobs returns ErrDenied unless the token can list the jobs of every namespace.
// Without that, Nomad answers as if there were none.
func (c *Client) CanListJobs(ctx context.Context) error {
	patterns, err := c.namespaces.Get(ctx, time.Now().Add(-rulesMaxAge))
	if err != nil {
		return err
	}
	for _, pattern := range append([]string{"*"}, patterns...) {
		r := request{what: "list jobs", needs: listJobs, timeout: requestTimeout}
		query := api.QueryOptions{Namespace: strings.ReplaceAll(pattern, "*", probeName), Prefix: probeName}
		if _, err := get[[]struct{}](ctx, c, r, "/v1/jobs", query); err != nil {
			return err
		}
	}
	return nil
}

// jobEdition changes whenever the job does.
type jobEdition struct {
	ID, Namespace, Type string
	JobModifyIndex      uint64
	Stop                bool
}

// mount is a Writer that has yet to be located.
type mount struct {
	Writer
	group string
}

// writerSearch keeps what each job mounts for writing. Only one search runs at a time.
type writerSearch struct {
	client *Client
	mounts map[jobEdition][]mount
}

func (s *writerSearch) run(ctx context.Context) ([]Writer, error) {
	services, err := s.client.listJobs(ctx, api.JobTypeService)
	if err != nil {
		return nil, err
	}
	mounts, found := make([][]mount, len(services)), make([][]Writer, len(services))
	err = async.Each(services, maxInFlight/2, func(i int, service jobEdition) (err error) {
		if mounts[i] = s.mounts[service]; mounts[i] == nil {
			if mounts[i], err = s.client.readMounts(ctx, service); err != nil {
				found[i], err = s.client.locateUnreadable(ctx, service, err)
				return err
			}
		}
		found[i], err = s.client.locate(ctx, mounts[i])
		return err
	})
	s.mounts = make(map[jobEdition][]mount, len(services))
	for i, service := range services {
		s.mounts[service] = mounts[i]
	}
	return slices.Concat(found...), async.First(err)
}

func (c *Client) listJobs(ctx context.Context, jobType string) (jobs []jobEdition, err error) {
	r := request{what: "list Nomad's jobs", needs: listJobs, timeout: listTimeout}
	query := api.QueryOptions{Namespace: api.AllNamespacesNamespace, Filter: fmt.Sprintf("Type == %q", jobType)}
	err = c.stream(ctx, r, "/v1/jobs", query, func(body *json.Decoder, _ http.Header) error {
		jobs = nil
		return jsonstream.Array(body, func(job *jobEdition) error {
			if job.Type == jobType {
				jobs = append(jobs, *job)
			}
			return nil
		})
	})
	// A token that may not see the jobs is shown none, so it is tried after the read.
	return jobs, cmp.Or(err, c.CanListJobs(ctx))
}

// readMounts returns nil only with an error.
func (c *Client) readMounts(ctx context.Context, service jobEdition) ([]mount, error) {
	key, mounts := JobKey{service.Namespace, service.ID}, []mount{}
	job, err := c.Job(ctx, key)
	if errors.Is(err, ErrNotFound) {
		return mounts, nil
	} else if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(job.Groups)) {
		group, writer := job.Groups[name], Writer{Job: key}
		if job.Stopped || group.Count == 0 {
			writer.EndedAt = service.JobModifyIndex
		}
		for _, volume := range group.HostVolumes {
			if writer.Source = volume.Name; !volume.ReadOnly {
				mounts = append(mounts, mount{writer, name})
			}
		}
	}
	return mounts, nil
}

// locateUnreadable keeps one service that cannot be read from holding up the nodes that never ran it.
func (c *Client) locateUnreadable(ctx context.Context, service jobEdition, readErr error) ([]Writer, error) {
	// CanSeeWork asks for a job too, so it fails if the fault is Nomad's or the token's.
	if c.CanSeeWork(ctx) != nil {
		return nil, readErr
	}
	return c.locate(ctx, []mount{{Writer: Writer{Job: JobKey{service.Namespace, service.ID}, Unreadable: true}}})
}

// locate finds the nodes on which one job's groups have had these mounts.
func (c *Client) locate(ctx context.Context, mounts []mount) (writers []Writer, err error) {
	if len(mounts) == 0 {
		return nil, nil
	}
	replicas, err := c.readReplicas(ctx, mounts[0].Job)
	for _, m := range mounts {
		for i := range replicas {
			if m.Unreadable || replicas[i].TaskGroup == m.group {
				m.NodeIDs = append(m.NodeIDs, replicas[i].NodeID)
			}
		}
		writers = append(writers, m.Writer)
	}
	return writers, err
}
