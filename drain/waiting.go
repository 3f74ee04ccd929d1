package drain

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/jsonstream"
)

// Queue is the jobs that wait for a node.
type Queue struct {
	Jobs []BlockedJob
	// System holds the system jobs that have no room on some node. No new node helps them.
	System []BlockedJob
	// Version changes whenever the scheduler has looked at any job, and so whenever it has placed or stopped anything.
	Version string
}

// BlockedJob is one with a blocked evaluation.
type BlockedJob struct {
	Key JobKey
	// Evaluation changes when the job does.
	Evaluation string
	// Revision changes when that evaluation places some of the job, and is blocked again.
	Revision uint64
	Since    time.Time
	Priority int
}

type evaluationReply struct {
	ID, Namespace, JobID, Type, QuotaLimitReached string
	CreateTime                                    int64
	ModifyIndex                                   uint64
	Priority                                      int
}

// Blocked implements Nomad. It leaves out sysbatch jobs, and work that is over its quota.
func (c *Client) Blocked(ctx context.Context) (queue Queue, err error) {
	r := request{what: "list Nomad's blocked evaluations", needs: readJobs, timeout: listTimeout}
	query := api.QueryOptions{Namespace: api.AllNamespacesNamespace, Params: map[string]string{"status": api.EvalStatusBlocked}}
	err = c.stream(ctx, r, "/v1/evaluations", query, func(body *json.Decoder, header http.Header) error {
		queue = Queue{Version: header.Get("X-Nomad-Index")}
		seen := map[JobKey]bool{}
		return jsonstream.Array(body, func(e *evaluationReply) error {
			key := JobKey{e.Namespace, e.JobID}
			if e.QuotaLimitReached != "" || seen[key] {
				return nil
			}
			seen[key] = true
			job := BlockedJob{Key: key, Evaluation: e.ID, Revision: e.ModifyIndex, Since: time.Unix(0, e.CreateTime), Priority: e.Priority}
			switch e.Type {
			case api.JobTypeService, api.JobTypeBatch:
				queue.Jobs = append(queue.Jobs, job)
			case api.JobTypeSystem:
				queue.System = append(queue.System, job)
			}
			return nil
		})
	})
	return queue, err
}

// Queued implements Nomad. An evaluation's own counts are frozen once it is blocked again, so it reads the summary.
func (c *Client) Queued(ctx context.Context, key JobKey) (map[string]int, error) {
	r := request{what: fmt.Sprintf("read the summary of the job %q in namespace %q", key.ID, key.Namespace), needs: readJobs, timeout: requestTimeout}
	type summaryReply struct {
		Summary map[string]struct{ Queued int }
	}
	reply, err := get[summaryReply](ctx, c, r, "/v1/job/"+url.PathEscape(key.ID)+"/summary", api.QueryOptions{Namespace: key.Namespace})
	if err != nil {
		return nil, err
	}
	queued := map[string]int{}
	for group, summary := range reply.Summary {
		if summary.Queued > 0 {
			queued[group] = summary.Queued
		}
	}
	return queued, nil
}

// BatchPlacements implements Nomad.
func (c *Client) BatchPlacements(ctx context.Context, since uint64) (byNode map[string][]Allocation, latest uint64, err error) {
	r := request{what: "list Nomad's latest allocations", needs: readJobs, timeout: listTimeout}
	query := api.QueryOptions{
		Namespace: api.AllNamespacesNamespace, Reverse: true, PerPage: 1000,
		Params: map[string]string{"resources": "true", "task_states": "false"},
	}
	err = c.stream(ctx, r, "/v1/allocations", query, func(body *json.Decoder, _ http.Header) error {
		byNode, latest = map[string][]Allocation{}, since
		return jsonstream.Array(body, func(a *allocationReply) error {
			latest = max(latest, a.CreateIndex)
			if a.CreateIndex > since && a.JobType == api.JobTypeBatch {
				byNode[a.NodeID] = append(byNode[a.NodeID], a.allocation())
			}
			return nil
		})
	})
	return byNode, latest, err
}
