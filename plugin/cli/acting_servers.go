package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// serverCommand records its request in the marks of the servers that it is given.
type serverCommand struct {
	// removal is the request of a command that has the server go.
	removal state.Reason
	// protected is what the others make of its protection.
	protected bool
	// force is true if the removal may cost the work anything.
	force bool
}

var (
	replaceCommand   = serverCommand{removal: state.ReplaceAsked}
	retireCommand    = serverCommand{removal: state.RetireAsked}
	protectCommand   = serverCommand{protected: true}
	unprotectCommand = serverCommand{}
)

// edited returns the marks with the request in them.
func (c serverCommand) edited(s namedServer, marks cloud.Marks) cloud.Marks {
	switch {
	case c.removal != "":
		marks.Request, marks.Force = string(c.removal), ""
		if c.force {
			marks.Force = s.force
		}
		if s.unrecordedVeto.After(marks.SparedUntil) {
			marks.SparedUntil = s.unrecordedVeto.Truncate(time.Second)
		}
	case c.protected:
		// Otherwise an unprotect, months later, would remove the server.
		marks.Protected, marks.Request, marks.Force = true, "", ""
	default:
		marks.Protected = false
	}
	return marks
}

func (c serverCommand) changes(s namedServer, marks cloud.Marks) cloud.MarkChanges {
	wanted := c.edited(s, marks)
	changes := marks.ChangesTo(wanted)
	if marks.Protected && !wanted.Protected {
		changes[cloud.ProtectedMark] = ""
	}
	if wanted.Protected && !marks.Protected {
		changes[cloud.ProtectedMark] = "true"
	}
	return changes
}

func (c serverCommand) run(in *invocation) int {
	if len(in.servers) == 0 {
		return in.misuse("name at least one server")
	}
	c.force = in.force
	pools := in.open()
	defer closeAll(pools)
	if in.failing() {
		return in.finish(outcome{}, exitFailed)
	}
	servers := in.find(pools)
	for _, s := range servers {
		if why := c.refusal(s); why != "" {
			in.about("server "+s.Name).add(levelError, topicRequest, "nothing was recorded, because %s", why)
		}
	}
	var result outcome
	var watches []*watch
	for _, p := range pools {
		own := slices.DeleteFunc(slices.Clone(servers), func(s namedServer) bool { return s.pool != p })
		if len(own) > 0 && !in.failing() {
			result.Requests = append(result.Requests, c.showPlan(in, p, own)...)
			watches = append(watches, newWatch(p, own, c.progress))
		}
	}
	if in.failing() {
		return in.finish(result, exitFailed)
	}
	if code := in.confirm(result.Requests); code != exitOK {
		return in.finish(result, code)
	}
	for _, s := range servers {
		c.record(in, s)
	}
	if result.Recorded = !in.failing(); result.Recorded && in.wait {
		return in.follow(result, watches)
	}
	return in.finish(result, exitOK)
}

// refusal says why the request is not worth recording, or cannot be.
func (c serverCommand) refusal(s namedServer) string {
	removes := c.removal != ""
	switch {
	case s.State == cloud.Deleting && removes:
		return ""
	case s.State == cloud.Deleting:
		return "it is already being deleted"
	case s.Phase == state.Foreign && (c.removal != state.RetireAsked || !c.force):
		return "it is foreign, and only retire -force touches such a server: " + s.Detail
	case c.force && s.force == "":
		return "it is foreign, and Nomad's identity, which the request has to carry, cannot be read; run check"
	case s.Phase == state.Foreign && s.Marks.Protected:
		return "it is foreign and protected; unprotect it from its own cluster, or remove its key " + cloud.ProtectedMark + " by hand"
	case !removes && !c.protected && s.Marks.Protected && s.Phase == state.Retiring:
		return "the plugin has yet to call its removal off, and would now finish it; run protect -wait first"
	case removes && s.Marks.Protected:
		return "it is protected; run unprotect first"
	case removes && s.Marks.Retiring != "" && state.Vetoed(s.Instance, s.Node, s.pool.name()):
		return "someone has cancelled its drain, and the plugin, which has yet to note that, would withdraw the request; try again in a moment"
	case len(c.changes(s, s.Marks)) == 0:
		return ""
	case s.Locked:
		return "it is locked, and so takes no marks and is never removed; unlock it first"
	case s.State == cloud.Building:
		return "the cloud is still building it, and it takes no marks; try again once it runs"
	case removes && s.Phase == state.Ignored:
		return s.Detail + ", so the plugin never touches it"
	}
	return ""
}

// showPlan says what the plugin would do next with each server.
func (c serverCommand) showPlan(in *invocation, p *openPool, servers []namedServer) (views []requestView) {
	s, ok := p.lookIf(func(reading *state.Reading) {
		for i, instance := range reading.Instances {
			if j := slices.IndexFunc(servers, func(s namedServer) bool { return s.ID == instance.ID }); j >= 0 {
				reading.Instances[i].Marks = c.edited(servers[j], instance.Marks)
			}
		}
	})
	if !ok {
		return nil
	}
	var rows []*state.Server
	for _, server := range servers {
		if m := s.Server(server.ID); m != nil {
			view := c.progress(s, m)
			if c.protected && server.Marks.Request != "" {
				view.Text += "; the request to " + server.Marks.Request + " it is withdrawn"
			}
			if c.removal != "" && !c.force && server.Marks.Force != "" {
				view.Text += "; the earlier -force is withdrawn"
			}
			rows, views = append(rows, m), append(views, view)
		}
	}
	in.showPlan(p, s, fmt.Sprintf("%s %s", in.command, counted(len(rows), "server")), views)
	if c.removal == state.RetireAsked {
		in.say(plain, "%s", countAfterRetiring(s, rows, c.force))
	}
	return views
}

func countAfterRetiring(s poolLook, servers []*state.Server, force bool) string {
	after := s.Count
	for _, m := range servers {
		// A pair counts as one, which lasts until both have gone.
		if m.Phase.Counted() && !m.Outgoing && m.Predecessor == nil && (m.Successor == nil || slices.Contains(servers, m.Successor)) {
			after--
		}
	}
	if after == s.Count {
		return fmt.Sprintf("The count stays at %d.", s.Count)
	}
	text := fmt.Sprintf("The count goes from %d to %d. ", s.Count, after)
	if floor := s.Floor(after); floor > after {
		return text + fmt.Sprintf("min_size then tops the pool up to %d; replace would launch first, and drain after.", floor)
	}
	if s.Policy.Demand.On && force {
		return text + "The drain waits for no room, so work that lacks it is down until a new server has joined."
	}
	if s.Policy.Demand.On {
		return text + "If the work lacks room without them, that room is bought first, as far as the pool's limits allow."
	}
	return text + "If the policy then wants more, new servers are launched; replace would launch first, and drain after."
}

// progress says how far the request has come for a server that is still there.
func (c serverCommand) progress(s poolLook, m *state.Server) requestView {
	view := newRequestView(m, "unprotect", stageDone, "it may be picked again")
	switch {
	case c.removal != "":
		return s.removalView(m, c.removal)
	case c.protected && !m.Marks.Protected:
		return newRequestView(m, "protect", stageWithdrawn, "someone has taken its protection off")
	case c.protected && m.Phase == state.Retiring:
		return newRequestView(m, "protect", decide.RequestDue, "its removal is to be called off, unless it is too late")
	case c.protected:
		return newRequestView(m, "protect", stageDone, "it stays, whatever the policy wants")
	case m.Asked != "":
		view.Text, view.Force = fmt.Sprintf("the command %s applies to it again", m.Asked), m.AskedByForce()
	default:
		if why, _ := decide.Objection(s.Pool, m, state.ScaleIn); why != "" {
			view.Text = "it is still not picked, because " + why
		}
	}
	return view
}

// record writes the marks, from a read that is not as old as the question, and reads them back.
func (c serverCommand) record(in *invocation, s namedServer) {
	about := in.about("server " + s.Name)
	switch err := c.mark(s); {
	case errors.Is(err, cloud.ErrConflict):
		about.add(levelError, topicRequest, "it takes no marks in the state %s; try again once it runs or is stopped; "+
			"or set auto_repair; or drain its node and delete it by hand, and the plugin releases what it leaves: %s", s.CloudState, err)
		return
	case err != nil:
		about.add(levelError, topicRequest, "the request is not recorded: %s", err)
		return
	}
	request := in.command
	if c.force {
		request += " -force"
	}
	in.say(plain, "Recorded: %s %s.", request, s.Name)
	if !s.pool.records().On() {
		return
	}
	ctx, cancel := s.pool.target.bounded()
	defer cancel()
	asked := event.Event{Time: time.Now(), Kind: event.Requested, Server: s.Name, ServerID: s.ID, Reason: in.command, By: in.person(), Why: in.reason()}
	if err := s.pool.records().Update(ctx, s.pool.name(), func(r *record.Record) error { r.Add(asked); return nil }); err != nil {
		about.add(levelWarning, topicRequest, "the request is in force, but history will not show who made it: %s", err)
	}
}

func (c serverCommand) mark(s namedServer) error {
	// After a write, the next turn is the read that checks it. On Exoscale a write of the plugin's may have undone ours.
	const mostWrites = 3
	for writes := 0; ; writes++ {
		server, err := s.pool.read(s.Ref)
		switch {
		case err != nil:
			return err
		case (server == nil || server.State == cloud.Deleting) && c.removal != "":
			return nil
		case server == nil || server.State == cloud.Deleting:
			return errors.New("the server has just gone")
		case c.removal != "" && server.Marks.Protected:
			return errors.New("someone has just protected it")
		case len(c.changes(s, server.Marks)) == 0:
			return nil
		case writes == mostWrites && server.Marks.Protected && !c.protected:
			return fmt.Errorf("it has the key %s in another spelling; remove that by hand", cloud.ProtectedMark)
		case writes == mostWrites:
			return errors.New("the cloud took the write, and does not show it")
		}
		ctx, cancel := s.pool.target.bounded()
		err = s.pool.binding.Mark(ctx, s.Ref, c.changes(s, server.Marks))
		if cancel(); err != nil {
			return err
		}
	}
}
