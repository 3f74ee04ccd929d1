package decide

import "github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"

// stoppedText says why a server that a person has stopped stays.
const stoppedText = "someone stopped it; start it, retire it, or set auto_repair = true to have it deleted"

// staysStopped lasts through the boot after a person starts the server again, in which its node is still down.
func staysStopped(p *state.Pool, m *state.Server) bool {
	seenOff := m.Memory.SeenStopped
	booting := !seenOff.IsZero() && m.Ailing() && p.Now.Sub(seenOff) <= p.Policy.JoinTimeout
	return !p.Policy.DeleteStopped && (m.StoppedByPerson() || booting)
}

// canBeSetAside is true for a dead server that only a person can let go. In a pair it would keep a successor for good,
// and a place in the count.
func canBeSetAside(p *state.Pool, m *state.Server) bool {
	return takesMarks(m) && (staysStopped(p, m) || !m.HasLiveNode() && Harm(p, m, state.Repair) != "")
}

// retireSetAside removes the servers that were set aside, once nothing keeps them. Their places are taken already.
func retireSetAside(d *planner) {
	for _, m := range d.Servers {
		if m.Phase != state.SetAside || d.retired[m] || d.Hold.On() {
			continue
		}
		reason := m.Asked
		// A process that has just started cannot know that a person has just started the server.
		since := m.Memory.AilingSince
		if reason == "" && d.Policy.AutoRepair && !since.IsZero() && d.Now.Sub(since) > d.Policy.UnhealthyTimeout {
			reason = state.Repair
		}
		switch objection, _ := Objection(d.Pool, m, reason); {
		case reason != "" && objection == "" && !m.HasLiveNode():
			d.retire(m, reason, m.Detail, nil)
		case reason == state.ReplaceAsked && objection != "": // retireAsked speaks for the other requests
			d.hold(m, m.Name+" is not removed yet, because "+objection)
			if keptByWork(d.Pool, m, reason, objection) {
				d.hinder(m, objection)
			}
		}
	}
}
