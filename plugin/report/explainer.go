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

// explainer writes the variable that `why` reads.
type explainer struct {
	*outlet
	explanation, explained *record.Explanation
	explaining             bool
	// boughtFor is by server ID, for the servers that this process has created.
	boughtFor map[string]purpose
}

type purpose struct {
	text    string
	created time.Time
}

func (x *explainer) notePurpose(serverID, text string) {
	if x.explanation != nil {
		x.boughtFor[serverID] = purpose{x.clean(text), time.Now()}
	}
}

// Explain has the explanation written in the background, if it has changed.
func (r *Reporter) Explain(explain func() state.Explanation) {
	r.mu.Lock()
	wanted := !r.silent() && r.config.Records.On()
	r.mu.Unlock()
	if wanted {
		e := explain()
		r.change(func() { r.explainer.take(e) })
	}
}

func (x *explainer) take(e state.Explanation) {
	x.explanation = x.storedForm(e)
	if !x.explaining && !reflect.DeepEqual(x.explanation, x.explained) {
		x.explaining = true
		x.background.Go(x.keepExplaining)
	}
}

func (x *explainer) storedForm(e state.Explanation) *record.Explanation {
	second := func(t time.Time) time.Time { return t.UTC().Round(time.Second) }
	stored := &record.Explanation{Policy: x.config.Digest, BootSeconds: int(e.Boot.Seconds()), BootedBy: second(e.BootedBy)}
	for _, o := range e.Work {
		stored.Work = append(stored.Work, record.Work{
			Namespace: o.Job.Namespace, Job: o.Job.ID, Group: o.Group, Kind: string(o.Kind), Count: o.Count, Since: second(o.Since), From: second(o.From),
			OnNodes: o.OnNodes, OnBooting: o.OnBooting, NewServers: o.NewServers, BeyondLimits: o.BeyondLimits, Limit: x.clean(o.Limit),
			Unplaceable: o.Unplaceable, Why: x.clean(o.Why),
		})
	}
	listed := map[string]bool{}
	for _, s := range e.Servers {
		server := record.Server{
			Name: x.clean(s.Name), ID: s.ID, NodeID: s.NodeID(), BoughtFor: x.boughtFor[s.ID].text,
			Keeps: x.clean(s.Why), Leaving: s.Fate == state.Leaves, Goes: second(s.At), Closes: s.Fate == state.Closes,
		}
		if s.Node != nil && s.Node.Name != s.Name {
			server.Node = x.clean(s.Node.Name)
		}
		stored.Servers, listed[s.ID] = append(stored.Servers, server), true
	}
	// A new server may take a while to be listed.
	maps.DeleteFunc(x.boughtFor, func(id string, p purpose) bool { return !listed[id] && time.Since(p.created) > state.AbsentTime })
	return stored
}

// keepExplaining leaves a failed write to a later decision. The record's own writer tells of a Nomad that refuses.
func (x *explainer) keepExplaining() {
	x.mu.Lock()
	defer x.mu.Unlock()
	for failed := false; !failed && !x.silent() && x.stopped.IsZero() && !reflect.DeepEqual(x.explanation, x.explained); {
		ctx, records, explanation := x.ctx, x.config.Records, x.explanation
		x.mu.Unlock()
		stamped := *explanation
		stamped.At = time.Now().UTC().Truncate(time.Second)
		err := records.Explain(ctx, x.pool, stamped)
		if failed = err != nil; failed {
			x.background.Log.Debug("cannot write the pool's explanation", "error", err)
			_ = async.Sleep(ctx, record.HeartbeatEvery)
		}
		_ = async.Sleep(ctx, explainEvery)
		if x.mu.Lock(); !failed {
			x.explained = explanation
		}
	}
	x.explaining = false
}
