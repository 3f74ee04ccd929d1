package cli

import (
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// The stages at which a request is over, and which no plan therefore has.
const (
	stageDone      decide.RequestStage = "done"
	stageWithdrawn decide.RequestStage = "withdrawn"
)

type requestView struct {
	Pool    string              `json:"pool"`
	Name    string              `json:"name"`
	ID      string              `json:"id"`
	Request string              `json:"request"`
	Stage   decide.RequestStage `json:"stage"`
	Text    string              `json:"text"`
	Force   bool                `json:"force,omitempty"`
	// Loses is what -force would cost. Only a command's plan has it.
	Loses []string `json:"loses,omitempty"`
}

func newRequestView(m *state.Server, request string, stage decide.RequestStage, text string) requestView {
	return requestView{Pool: m.Pool, Name: m.Name, ID: m.ID, Request: request, Stage: stage, Text: text}
}

func (v requestView) over() bool { return v.Stage == stageDone || v.Stage == stageWithdrawn }

type holdView struct {
	Kind   state.HoldKind `json:"kind"`
	By     string         `json:"by,omitempty"`
	At     time.Time      `json:"at,omitzero"`
	Until  time.Time      `json:"until,omitzero"`
	Why    string         `json:"why,omitempty"`
	Force  bool           `json:"force,omitempty"`
	Unread bool           `json:"unread,omitempty"`
}

func newHoldView(hold state.Hold) *holdView {
	if !hold.On() {
		return nil
	}
	return new(holdView(hold))
}

func (v *holdView) write(out printer) {
	switch {
	case v == nil:
	case v.Force:
		out.line(yellow, "No server is launched, and each is removed with -force, as %s.", state.Hold(*v))
	case state.Hold(*v).MayRemove():
		out.line(yellow, "No server is launched, as %s.", state.Hold(*v))
	default:
		out.line(yellow, "No launch or removal begins, as %s.", state.Hold(*v))
	}
}

// requestViews returns the pool's open requests. It is never nil, so that JSON has a list.
func (s poolLook) requestViews() []requestView {
	views := []requestView{}
	for _, m := range s.Servers {
		if asked := m.Asked; asked != "" {
			views = append(views, s.removalView(m, asked))
		}
	}
	return views
}

// removalView says how far the server's removal has come, which was asked for with this command.
func (s poolLook) removalView(m *state.Server, asked state.Reason) requestView {
	if m.Asked == "" && m.State != cloud.Deleting {
		text := "someone has withdrawn the request"
		if m.Phase == state.Foreign {
			text = "it is foreign, so only retire -force applies to it: " + m.Detail
		} else if m.Marks.Protected {
			text = "someone has protected it, which withdraws the request"
		} else if m.SparedUntil.After(time.Now()) {
			text = "someone has cancelled its drain, which withdraws the request"
		}
		return newRequestView(m, string(asked), stageWithdrawn, text)
	}
	stage, text := decide.ProgressOf(s.Pool, m, s.intents)
	if !s.seesWork && m.Phase != state.Retiring {
		stage, text = decide.RequestWaiting, "what comes next cannot be told without the allocations"
	}
	view := newRequestView(m, string(asked), stage, s.secrets.Clean(text+s.forceRemark(m, stage)+s.stopRemark(m, stage)))
	view.Force = m.AskedByForce()
	return view
}

func writeRequests(out printer, requests []requestView) {
	var rows [][]string
	for _, r := range requests {
		if r.Force {
			r.Request += " -force"
		}
		rows = append(rows, []string{r.Name, r.Request, string(r.Stage), r.Text})
	}
	out.section("Requests:", nil, rows)
}

// showPlan writes what a command asks of one pool, before the question. It adds their losses to the requests.
func (in *invocation) showPlan(p *openPool, s poolLook, heading string, requests []requestView) {
	s.addLosses(requests)
	if p.warnIfOutdated(p.records()); in.json {
		return
	}
	var rows [][]string
	for _, r := range requests {
		server, allocations := s.serverView(s.Server(r.ID), ""), "?"
		if server.Allocations != nil {
			allocations = orDash(lists.Abridge(server.Allocations, mostAllocations))
		}
		if r.Stage == decide.RequestWaiting {
			r.Text = "it has to wait: " + r.Text
		}
		rows = append(rows, []string{r.Name, orDash(server.Zone), string(server.Phase), server.node(), allocations, r.Text})
	}
	out := in.printerTo(in.Stdout)
	out.line(bold, "Pool %s (%s, count %d): %s", p.name(), p.target.Name, s.Count, heading)
	out.section("", []string{"SERVER", "ZONE", "PHASE", "NODE", "ALLOCATIONS", "WHAT HAPPENS"}, rows)
	writeLosses(out, requests)
	out.gap()
}

func (s serverView) protection() string {
	if s.Protected {
		return "protected"
	}
	return ""
}
