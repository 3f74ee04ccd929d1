package cli

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// serverAnswer is what a server was bought for, and what has become or will become of it.
type serverAnswer struct {
	record.Server
	Pool string `json:"pool"`
	// Removed is zero unless it has gone, and RemovedFor then says why.
	Removed    time.Time `json:"removed,omitzero"`
	RemovedFor string    `json:"removed_for,omitempty"`
}

func isNamed(s record.Server, name string) bool {
	hasID := func(id string) bool { return len(name) >= shortestID && strings.HasPrefix(id, name) }
	return s.Name == name || s.Node == name || hasID(s.ID) || hasID(s.NodeID)
}

// serversNamed goes by the explanation, and for a server that is not in it by the events.
func (p recordedPool) serversNamed(name string) (answers []serverAnswer) {
	if p.explanation != nil {
		for _, s := range p.explanation.Servers {
			if isNamed(s, name) {
				answers = append(answers, serverAnswer{Server: s, Pool: p.name})
			}
		}
	}
	for _, told := range p.serversInEvents() {
		at := slices.IndexFunc(answers, func(a serverAnswer) bool { return a.ID == told.ID })
		switch {
		case at >= 0 && told.Removed.IsZero():
			answers[at].BoughtFor = cmp.Or(answers[at].BoughtFor, told.BoughtFor)
		case at >= 0:
			answers[at] = told
		case isNamed(told.Server, name):
			answers = append(answers, told)
		}
	}
	return answers
}

func (p recordedPool) serversInEvents() (servers []serverAnswer) {
	keeps := "its pool is sized by the agent's count, so it stays until that falls; `plan -count N` shows which would go"
	if p.explanation != nil {
		keeps = "the plugin has not listed it lately"
	}
	for _, e := range p.record.Events() {
		if e.ServerID == "" {
			continue
		}
		at := slices.IndexFunc(servers, func(s serverAnswer) bool { return s.ID == e.ServerID })
		if at < 0 {
			at, servers = len(servers), append(servers, serverAnswer{Pool: p.name, Server: record.Server{Name: e.Server, ID: e.ServerID, Keeps: keeps}})
		}
		s, why := &servers[at], strings.Trim(e.Reason+": "+e.Why, ": ")
		s.Leaving = e.Kind == event.Draining
		s.Node, s.NodeID = cmp.Or(e.Node, s.Node), cmp.Or(e.NodeID, s.NodeID)
		switch e.Kind {
		case event.Created:
			s.BoughtFor = cmp.Or(e.For, e.Why)
		case event.Draining:
			s.Keeps = "it is being drained, for " + why
		case event.RemovalFailed:
			s.Keeps = "its removal has failed, for " + why
		case event.Kept:
			s.Keeps = "its last removal was given up, for " + why
		case event.Removed:
			s.Keeps, s.Removed, s.RemovedFor = "", e.Time, why
		default:
		}
	}
	return servers
}

func (s serverAnswer) write(out printer) {
	out.line(bold, "%s, of the pool %s", s.Name, s.Pool)
	out.line(plain, "  Bought for: %s", cmp.Or(s.BoughtFor, "that is no longer recorded"))
	switch {
	case !s.Removed.IsZero():
		out.line(plain, "  Removed: at %s, for %s", moment(s.Removed), s.RemovedFor)
	case s.Closes:
		out.line(plain, "  Closes: at %s, unless work needs it by then, and goes once its batch work has ended", state.Clock(s.Goes))
	case s.Leaving:
		out.line(plain, "  Leaves: %s", s.Keeps)
	case !s.Goes.IsZero():
		out.line(plain, "  Goes: at %s, unless work needs it by then", state.Clock(s.Goes))
	default:
		out.line(plain, "  Stays: %s", s.Keeps)
	}
}

// addProspects gives the servers what the running plugin has said of them. Only that knows its timers.
func (c *connection) addProspects(p *policy, view *statusView) {
	if !p.byDemand() || !view.Running.live() {
		return
	}
	ctx, cancel := p.target.bounded()
	defer cancel()
	found := record.Found{Client: record.NewClient(c.Nomad(), p.target.agent.StatePath), Pool: view.Pool}
	explanation, _ := currentExplanation(ctx, found, &view.Running.Running) // a record that cannot be read is a trouble already
	if explanation == nil {
		return
	}
	byID := map[string]record.Server{}
	for _, s := range explanation.Servers {
		byID[s.ID] = s
	}
	// A process that has restarted does not know what the one before it bought for.
	for _, e := range view.Running.events {
		if s, listed := byID[e.ServerID]; listed && e.Kind == event.Created {
			s.BoughtFor = cmp.Or(s.BoughtFor, e.For, e.Why)
			byID[e.ServerID] = s
		}
	}
	lists := [][]serverView{view.Servers}
	if view.Demand != nil {
		lists = append(lists, view.Demand.Unneeded)
	}
	for _, servers := range lists {
		for i := range servers {
			s := &servers[i]
			told := byID[s.ID]
			s.BoughtFor, s.Keeps, s.Leaving, s.Goes, s.Closes = told.BoughtFor, told.Keeps, told.Leaving, told.Goes, told.Closes
		}
	}
}

// prospect is short, for a column.
func (s serverView) prospect() string {
	keeps, _, _ := strings.Cut(s.Keeps, "; ")
	keeps, _, _ = strings.Cut(keeps, ": ")
	switch {
	case s.Closes:
		return "closes at " + state.Clock(s.Goes)
	case !s.Goes.IsZero():
		return "goes at " + state.Clock(s.Goes)
	case keeps == "":
		return ""
	case s.Leaving:
		return "leaves: " + keeps
	}
	return "stays: " + keeps
}
