package rounds

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// retryAfter stands in for the minute after which Nomad tries a job again whose plans lost too many races.
const retryAfter = 5 * time.Second

// placement is what Nomad has done with the work.
type placement struct {
	// byNode has a job for each allocation.
	byNode map[string][]job
	// byJob holds the names of the allocations.
	byJob map[string][]string
}

// settle waits until Nomad has placed all that it can on the nodes that there are.
func (w *world) settle() (p placement) {
	retried := time.Now()
	w.await("the scheduler has done what it can", func() (err error) {
		pending, _, err := w.nomad.API().Evaluations().List(&api.QueryOptions{Params: map[string]string{"status": api.EvalStatusPending}})
		if w.must(err); len(pending) > 0 {
			return fmt.Errorf("%s has yet to be evaluated", pending[0].JobID)
		}
		if p, err = w.placement(); err != nil {
			return err
		}
		name, err := w.unsettledJob(p)
		if err != nil && time.Since(retried) > retryAfter {
			w.Logf("Nomad is asked again, since %v", err)
			_, _, failure := w.nomad.API().Jobs().ForceEvaluate(name, nil)
			w.must(failure)
			retried = time.Now()
		}
		return err
	})
	for _, s := range w.servers {
		s.hadWork = s.hadWork || slices.ContainsFunc(p.byNode[s.nodeID], func(j job) bool { return j.kind != api.JobTypeSystem })
	}
	return p
}

// placement also ends the allocations that Nomad has stopped, as their clients would. It then has to be asked again.
func (w *world) placement() (p placement, stopping error) {
	allocations, _, err := w.nomad.API().Allocations().List(nil)
	w.must(err)
	p = placement{byNode: map[string][]job{}, byJob: map[string][]string{}}
	jobs := slices.Concat(w.system, w.submitted)
	for _, a := range allocations {
		if a.DesiredStatus == api.AllocDesiredStatusRun {
			j := jobs[slices.IndexFunc(jobs, func(j job) bool { return j.name == a.JobID })]
			p.byNode[a.NodeID], p.byJob[j.name] = append(p.byNode[a.NodeID], j), append(p.byJob[j.name], a.Name)
		} else if a.ClientStatus == api.AllocClientStatusPending {
			stopping = errors.Join(fmt.Errorf("%s is stopping", a.Name), w.nomad.EndAllocation(w.Context(), a.ID, a.NodeID))
		}
	}
	return p, stopping
}

// unsettledJob returns one whose next allocation has room, or whose summary is not yet right.
func (w *world) unsettledJob(p placement) (name string, why error) {
	summaries, _, err := w.nomad.API().Jobs().List(nil)
	w.must(err)
	for _, j := range w.submitted {
		missing := j.count - len(p.byJob[j.name])
		if missing == 0 {
			continue
		}
		for _, s := range w.servers {
			if w.hasRoom(p, j, s) && w.takesWork(s) {
				return j.name, fmt.Errorf("%s has room on %s", j.name, s.Name)
			}
		}
		stub := summaries[slices.IndexFunc(summaries, func(stub *api.JobListStub) bool { return stub.ID == j.name })]
		if queued := stub.JobSummary.Summary[group].Queued; queued != missing {
			return j.name, fmt.Errorf("%s lacks %d allocations, and %d are queued", j.name, missing, queued)
		}
	}
	return "", nil
}

func (w *world) hasRoom(p placement, j job, s *server) bool {
	index, sameValue := 0, 0
	for slices.Contains(p.byJob[j.name], fmt.Sprintf("%s.%s[%d]", j.name, group, index)) {
		index++
	}
	for _, other := range w.servers {
		for _, running := range p.byNode[other.nodeID] {
			if running.name == j.name && other.node.Meta[j.property] == s.node.Meta[j.property] {
				sameValue++
			}
		}
	}
	return j.fits(index, s.node, p.byNode[s.nodeID]) && (j.property == "" || sameValue < j.perValue)
}

// takesWork is false once the plugin has begun to remove the server.
func (w *world) takesWork(s *server) bool {
	nodes, _, err := w.nomad.API().Nodes().PrefixList(s.nodeID)
	w.must(err)
	return len(nodes) == 1 && nodes[0].SchedulingEligibility == api.NodeSchedulingEligible
}
