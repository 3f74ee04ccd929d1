package plan

// stoppedText says why a server that a person has stopped stays.
const stoppedText = "someone stopped it; start it, retire it, or set auto_repair = true to have it deleted"

// StoppedByPerson reports whether the server is off, and not through our doing.
func (m *Member) StoppedByPerson() bool {
	return m.poweredOff() && m.RetiringFor == "" && !m.Marks.Restart
}

// staysStopped lasts through the boot after a person starts the server again, in which its node is still down.
func (p *Pool) staysStopped(m *Member) bool {
	seenOff, wasOff := p.memory.SeenStopped[m.ID]
	booting := wasOff && m.Ailing() && p.now.Sub(seenOff) <= p.policy.JoinTimeout
	return !p.policy.DeleteStopped && (m.StoppedByPerson() || booting)
}

// canBeSetAside is true for a dead server that only a person can let go. In a pair it would keep a successor for good,
// and a place in the count.
func (p *Pool) canBeSetAside(m *Member) bool {
	return takesMarks(m) && (p.staysStopped(m) || !m.hasLiveNode() && p.Harm(m, Repair) != "")
}

// retireSetAside removes the servers that were set aside, once nothing keeps them. Their places are taken already.
func (r *replacer) retireSetAside(retired map[*Member]bool) {
	for _, m := range r.Members {
		if m.Phase != SetAside || retired[m] || r.Hold().On() {
			continue
		}
		reason := r.Asked(m)
		// A process that has just started cannot know that a person has just started the server.
		since, seen := r.memory.UnhealthySince[m.ID]
		if reason == "" && r.policy.AutoRepair && seen && r.now.Sub(since) > r.policy.UnhealthyTimeout {
			reason = Repair
		}
		switch objection, _ := r.Objection(m, reason); {
		case reason != "" && objection == "" && !m.hasLiveNode():
			r.retire(m, reason, m.Detail, nil)
		case reason == ReplaceAsked && objection != "": // retireAsked speaks for the other requests
			r.hold(m, m.Name+" is not removed yet, because "+objection)
			if r.keptByWork(m, reason, objection) {
				r.hinder(m, objection)
			}
		}
	}
}
