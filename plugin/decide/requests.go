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
	asked := lists.Filter(d.Servers, func(s *state.Server) bool {
		reason := s.Asked
		return (s.Phase.Counted() || s.Phase == state.SetAside || s.Phase == state.Foreign) && (reason == state.RetireAsked || reason == state.EmptyAsked)
	})
	// The idle go first, or work would move onto them, only to move again.
	idle := func(s *state.Server) bool { return isIdle(d.Pool, s) }
	asked = append(lists.Filter(asked, idle), slices.DeleteFunc(asked, idle)...)
	for _, s := range asked {
		reason := s.Asked
		objection, _ := Objection(d.Pool, s, reason)
		if objection == "" && s.HasLiveNode() && d.drainSlots <= 0 {
			d.delay(s, "retiring waits for room under max_concurrent_drains, or for a delete to succeed")
			continue
		}
		if keptByWork(d.Pool, s, reason, objection) {
			d.hinder(s, objection)
		}
		if objection == "" {
			objection = d.admitNow(s, reason)
		}
		if objection != "" {
			d.delay(s, fmt.Sprintf("%s is not retired yet, because %s", s.Name, objection))
			continue
		}
		d.retire(s, reason, askedText(reason), nil)
		d.retired[s] = true
	}
}

func isIdle(p *state.Pool, s *state.Server) bool { return state.Idle(p.Allocations(s)) }
