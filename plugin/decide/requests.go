package decide

import (
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

func askedText(r state.Reason) string { return "someone ran the command " + string(r) }

// retireAsked retires the servers that are to go with no successor.
func retireAsked(d *planner) {
	asked := lists.Filter(d.Servers, func(m *state.Server) bool {
		reason := m.Asked
		return (m.Phase.Counted() || m.Phase == state.SetAside || m.Phase == state.Foreign) && (reason == state.RetireAsked || reason == state.EmptyAsked)
	})
	// The idle go first, or work would move onto them, only to move again.
	idle := func(m *state.Server) bool { return isIdle(d.Pool, m) }
	asked = append(lists.Filter(asked, idle), slices.DeleteFunc(asked, idle)...)
	for _, m := range asked {
		reason := m.Asked
		objection, _ := Objection(d.Pool, m, reason)
		if objection == "" && m.HasLiveNode() && d.drainSlots <= 0 {
			d.hold(m, "retiring waits for room under max_concurrent_drains, or for a delete to succeed")
			continue
		}
		if keptByWork(d.Pool, m, reason, objection) {
			d.hinder(m, objection)
		}
		if objection == "" {
			objection = d.admitNow(m, reason)
		}
		if objection != "" {
			d.hold(m, fmt.Sprintf("%s is not retired yet, because %s", m.Name, objection))
			continue
		}
		d.retire(m, reason, askedText(reason), nil)
		d.retired[m] = true
	}
}

func isIdle(p *state.Pool, m *state.Server) bool { return state.Idle(p.Allocations(m)) }
