package report

import (
	"maps"
	"reflect"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// explainEvery keeps a busy pool from writing at each decision, since Nomad replicates a variable whole.
const explainEvery = 10 * time.Second

// explainer is the explanation that the pool's variable has yet to be given.
type explainer struct {
	explanation, explained *record.Explanation
	explaining             bool
	// boughtFor is by server ID, for the servers that this process has created.
	boughtFor map[string]purpose
}

type purpose struct {
	text    string
	created time.Time
}

func (r *Reporter) notePurpose(serverID, text string) {
	if r.explanation != nil {
		r.boughtFor[serverID] = purpose{r.clean(text), time.Now()}
	}
}

// Explain has the explanation written in the background, if it has changed.
func (r *Reporter) Explain(explain func() state.Explanation) {
	r.mu.Lock()
	wanted := !r.silent() && r.config.Records.On()
	r.mu.Unlock()
	if !wanted {
		return
	}
	e := explain()
	r.change(func() {
		if r.boughtFor == nil {
			r.boughtFor = map[string]purpose{}
		}
		r.explanation = r.storedForm(e)
		if !r.explaining && !reflect.DeepEqual(r.explanation, r.explained) {
			r.explaining = true
			r.background.Go(r.keepExplaining)
		}
	})
}

func (r *Reporter) storedForm(e state.Explanation) *record.Explanation {
	second := func(t time.Time) time.Time { return t.UTC().Round(time.Second) }
	stored := &record.Explanation{Policy: r.config.Digest, BootSeconds: int(e.Boot.Seconds()), BootedBy: second(e.BootedBy)}
	for _, o := range e.Work {
		stored.Work = append(stored.Work, record.Work{
			Namespace: o.Job.Namespace, Job: o.Job.ID, Group: o.Group, Kind: string(o.Kind), Count: o.Count, Since: second(o.Since), From: second(o.From),
			OnNodes: o.OnNodes, OnBooting: o.OnBooting, NewServers: o.NewServers, BeyondLimits: o.BeyondLimits, Limit: r.clean(o.Limit),
			Unplaceable: o.Unplaceable, Why: r.clean(o.Why),
		})
	}
	listed := map[string]bool{}
	for _, s := range e.Servers {
		server := record.Server{
			Name: r.clean(s.Name), ID: s.ID, NodeID: s.NodeID(), BoughtFor: r.boughtFor[s.ID].text,
			Keeps: r.clean(s.Why), Leaving: s.Fate == state.Leaves, Goes: second(s.At), Closes: s.Fate == state.Closes,
		}
		if s.Node != nil && s.Node.Name != s.Name {
			server.Node = r.clean(s.Node.Name)
		}
		stored.Servers, listed[s.ID] = append(stored.Servers, server), true
	}
	// A new server may take a while to be listed.
	maps.DeleteFunc(r.boughtFor, func(id string, p purpose) bool { return !listed[id] && time.Since(p.created) > state.AbsentTime })
	return stored
}

// keepExplaining leaves a failed write to a later decision. The record's own writer tells of a Nomad that refuses.
func (r *Reporter) keepExplaining() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for failed := false; !failed && !r.silent() && r.stopped.IsZero() && !reflect.DeepEqual(r.explanation, r.explained); {
		ctx, records, explanation := r.ctx, r.config.Records, r.explanation
		r.mu.Unlock()
		stamped := *explanation
		stamped.At = time.Now().UTC().Truncate(time.Second)
		err := records.Explain(ctx, r.pool, stamped)
		if failed = err != nil; failed {
			r.background.Log.Debug("cannot write the pool's explanation", "error", err)
			_ = async.Sleep(ctx, record.HeartbeatEvery)
		}
		_ = async.Sleep(ctx, explainEvery)
		if r.mu.Lock(); !failed {
			r.explained = explanation
		}
	}
	r.explaining = false
}
