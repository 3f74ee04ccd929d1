package decide

import (
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// dueFor says whether and why the server should be replaced. One that has a successor has waited long enough.
func dueFor(p *state.Pool, m *state.Server) (state.Reason, string) {
	switch {
	case m.NeverJoined:
		return state.NeverJoined, m.Detail
	case m.Phase == state.Unhealthy && p.Policy.AutoRepair && isBroken(p, m):
		return state.Repair, m.Detail
	case m.Asked == state.ReplaceAsked:
		return state.ReplaceAsked, askedText(state.ReplaceAsked)
	case m.Phase != state.Serving && m.Successor == nil:
		return "", ""
	case p.Policy.ReplaceOnDrift && len(m.Drift) > 0:
		return state.Drifted, driftText(m)
	case p.Policy.MaxAge > 0 && p.OlderThan(m, p.Policy.MaxAge):
		return state.Aged, fmt.Sprintf("it is older than max_age (%s)", p.Policy.MaxAge)
	case swapText(p, m) != "":
		return state.Cheaper, swapText(p, m)
	}
	return "", ""
}

func isBroken(p *state.Pool, m *state.Server) bool {
	since := m.Memory.AilingSince
	switch {
	case m.Phase != state.Unhealthy:
		return false
	case m.Node != nil && !m.Node.Eligible && !state.SelfDrained(m.Node) && !m.PoweredOff():
		return false // someone is working on it
	case !p.DownSince(m).IsZero():
		since = p.DownSince(m)
	case m.PoweredOff() || m.State == cloud.Errored:
	case m.Node == nil && (m.Marks.Node == "" || !knowsItsNomad(p) && !p.MarkedOurs(m)):
		return false // it may be at work under a name, or in a Nomad, that we do not see
	}
	return m.Successor != nil || !since.IsZero() && p.Now.Sub(since) > p.Policy.UnhealthyTimeout
}

// repairsAnyway is true if the server gets a successor even though it may not be deleted.
func repairsAnyway(p *state.Pool, reason state.Reason) bool {
	return p.Policy.AutoRepair && (reason == state.Repair || reason == state.NeverJoined && knowsItsNomad(p))
}

func knowsItsNomad(p *state.Pool) bool { return p.Reach.Matched > 0 || p.Memory.Matched }

// inLine returns the servers that may get a successor: the sick, then those that a person named, then the oldest.
func inLine(p *state.Pool, retired map[*state.Server]bool) []*state.Server {
	var sick, named, rest []*state.Server
	for _, m := range p.Servers {
		switch asked := m.Asked; {
		case retired[m] || !m.Phase.Counted():
		case m.Phase == state.Unhealthy:
			sick = append(sick, m)
		case asked == state.ReplaceAsked:
			named = append(named, m)
		case m.Phase == state.Serving && asked == "":
			rest = append(rest, m)
		}
	}
	return slices.Concat(sick, named, rest)
}
