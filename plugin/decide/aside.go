package decide

import "github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"

// stoppedText says why a server that a person has stopped stays.
const stoppedText = "someone stopped it; start it, retire it, or set auto_repair = true to have it deleted"

// staysStopped lasts through the boot after a person starts the server again, in which its node is still down.
func staysStopped(p *state.Pool, s *state.Server) bool {
	seenOff := s.Memory.SeenStopped
	booting := !seenOff.IsZero() && s.Ailing() && p.Now.Sub(seenOff) <= p.Policy.JoinTimeout
	return !p.Policy.DeleteStopped && (s.StoppedByPerson() || booting)
}

// canBeSetAside is true for a dead server that only a person can let go. In a pair it would keep a successor for good,
// and a place in the count.
func canBeSetAside(p *state.Pool, s *state.Server) bool {
	return takesMarks(s) && (staysStopped(p, s) || !s.HasLiveNode() && harm(p, s, state.Repair) != "")
}

// retireSetAside removes the servers that were set aside, once nothing keeps them. Their places are taken already.
func retireSetAside(d *planner) {
	for _, s := range d.Servers {
		if s.Phase != state.SetAside || d.retired[s] || d.Hold.On() {
			continue
		}
		reason := s.Asked
		// A process that has just started cannot know that a person has just started the server.
		since := s.Memory.AilingSince
		if reason == "" && d.Policy.AutoRepair && !since.IsZero() && d.Now.Sub(since) > d.Policy.UnhealthyTimeout {
			reason = state.Repair
		}
		switch objection, _ := Objection(d.Pool, s, reason); {
		case reason != "" && d.mayDiscard(s, reason):
			d.retire(s, reason, s.Detail, nil)
		case reason == state.ReplaceAsked && objection != "": // retireAsked speaks for the other requests
			d.delay(s, s.Name+" is not removed yet, because "+objection)
			if keptByWork(d.Pool, s, reason, objection) {
				d.hinder(s, objection)
			}
		}
	}
}
