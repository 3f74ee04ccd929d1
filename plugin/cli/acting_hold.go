package cli

import (
	"cmp"
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// holdCommand records its request in the pool's record. The kind is empty for one that ends the hold.
type holdCommand struct {
	kind  record.HoldKind
	event event.Kind
	force bool
	// period is 0 unless the pause ends by itself.
	period time.Duration
}

var (
	emptyCommand  = holdCommand{kind: record.HeldEmpty, event: event.Emptied}
	pauseCommand  = holdCommand{kind: record.Paused, event: event.Paused}
	resumeCommand = holdCommand{event: event.Resumed}
)

func pauseFlags(flags *flag.FlagSet, o *options) {
	waitFlags(flags, o)
	flags.Func("for", "End the pause by itself after this `duration`, such as 2h or 3d. It replaces the end of an earlier pause", periodFlag(&o.pauseFor))
}

func (c holdCommand) run(in *invocation) int {
	if in.only == "" {
		return in.misuse("name the pool with -pool")
	}
	c.force, c.period = in.force, in.pauseFor
	open, looks := in.openRecords, c.kind == record.HeldEmpty || in.wait
	if looks {
		open = in.open
	}
	pools := open()
	defer closeAll(pools)
	if len(pools) > 1 {
		var names []string
		for _, p := range pools {
			names = append(names, fmt.Sprintf("%s (%s)", p.Name, p.File))
		}
		return in.misuse("-pool %s fits %s; choose one with -policy, or by the policy's name", in.only, strings.Join(names, ", "))
	}
	if len(pools) == 1 && pools[0].name() != "" && !looks {
		// A bad edit of the files is a time to pause, and that needs only the pool's name.
		in.findings.demoteErrors()
	}
	if len(pools) == 0 || in.failing() {
		return in.finish(outcome{}, exitFailed)
	}
	p, result := pools[0], outcome{}
	if c.kind == record.HeldEmpty {
		if result.Requests = c.showPlan(in, p); in.failing() {
			return in.finish(result, exitFailed)
		}
		if code := in.confirm(result.Requests); code != exitOK {
			return in.finish(result, code)
		}
	}
	hold, err := c.record(in, p)
	if err != nil {
		p.add(levelError, topicRequest, "nothing was recorded: %s", err)
		return in.finish(result, exitFailed)
	}
	if result.Recorded, result.Hold = true, newHoldView(hold); !in.wait {
		return in.finish(result, exitOK)
	}
	w := newWatch(p, nil, c.progress)
	w.adopts = func(m *state.Server) bool {
		return c.kind == record.HeldEmpty && m.Phase != state.Foreign || m.Phase == state.Retiring
	}
	return in.follow(result, []*watch{w})
}

func (c holdCommand) showPlan(in *invocation, p *openPool) (views []requestView) {
	// Nobody should be asked about a request that could not be recorded.
	ctx, cancel := p.target.bounded()
	defer cancel()
	if _, err := p.records().Read(ctx, p.name()); err != nil {
		p.add(levelError, topicRequest, "nothing was recorded: %s", err)
		return nil
	}
	s, ok := p.lookIf(func(reading *state.Reading) {
		reading.SupposedHold = &state.Hold{Kind: state.HeldEmpty, Force: c.force}
	})
	if !ok {
		return nil
	}
	var foreign []string
	for _, m := range s.Servers {
		if m.Phase == state.Foreign {
			foreign = append(foreign, m.Name)
		} else {
			views = append(views, c.progress(s, m))
		}
	}
	if len(foreign) > 0 {
		p.add(levelWarning, topicRequest, "empty leaves foreign servers alone, even with -force: %s; status says why, and retire -force removes one",
			lists.Abridge(foreign, mostNames))
	}
	in.showPlan(p, s, "retire "+counted(len(views), "server"), views)
	in.say(plain, "The count goes from %d to 0, and stays there until resume, whatever min, min_size and the work want.", s.Count)
	return views
}

func (c holdCommand) progress(s poolLook, m *state.Server) requestView {
	switch {
	case c.kind == record.Paused && m.Phase == state.Retiring:
		return newRequestView(m, "pause", decide.RequestUnderway, "its removal began before the pause, and goes on")
	case c.kind == record.Paused:
		return newRequestView(m, "pause", stageDone, "it stays")
	case m.Phase == state.Foreign:
		return newRequestView(m, string(state.EmptyAsked), stageDone, "it is left alone: "+m.Detail)
	case s.Hold.Kind == state.HoldUnknown || s.Hold.Unread:
		return newRequestView(m, string(state.EmptyAsked), decide.RequestWaiting, "the pool's record cannot be read")
	case s.Hold.Kind != state.HeldEmpty:
		return newRequestView(m, string(state.EmptyAsked), stageWithdrawn, s.Hold.String())
	}
	return s.removalView(m, state.EmptyAsked)
}

// request returns the hold to store, which is nil for resume, and the event that tells of it.
func (c holdCommand) request(in *invocation, now time.Time) (*record.Hold, event.Event) {
	asked := event.Event{Time: now.UTC().Truncate(time.Second), Kind: c.event, By: in.person(), Why: in.reason()}
	if c.kind == "" {
		return nil, asked
	}
	hold := &record.Hold{Kind: c.kind, By: asked.By, At: asked.Time, Why: in.why, Force: c.force}
	if c.period > 0 {
		hold.Kind, hold.Until = record.PausedUntil, asked.Time.Add(max(c.period.Round(time.Second), time.Second))
		asked.Until, asked.Why = hold.Until, strings.TrimSuffix("until "+moment(hold.Until)+": "+asked.Why, ": ")
	}
	return hold, asked
}

func sameHold(a, b *record.Hold) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Kind == b.Kind && a.Force == b.Force && a.Until.Equal(b.Until)
}

// withReasonOf keeps the reason for a pause whose end is moved, unless a new one is given.
func withReasonOf(old, wanted *record.Hold) *record.Hold {
	if old == nil || wanted == nil || old.Kind == record.HeldEmpty || wanted.Kind == record.HeldEmpty {
		return wanted
	}
	moved := *wanted
	moved.Why = cmp.Or(wanted.Why, old.Why)
	return &moved
}

// record returns the hold that is now in force. One that is already so keeps its person and its time.
func (c holdCommand) record(in *invocation, p *openPool) (state.Hold, error) {
	ctx, cancel := p.target.bounded()
	defer cancel()
	wanted, asked := c.request(in, time.Now())
	var before record.Record
	var after *record.Hold
	err := p.records().Update(ctx, p.name(), func(r *record.Record) error {
		before = *r
		if r.DropExpiredHold(time.Now()); !sameHold(r.Hold, wanted) {
			r.Hold = withReasonOf(r.Hold, wanted)
			r.Add(asked)
		}
		after = r.Hold
		return nil
	})
	if err != nil {
		return state.Hold{}, err
	}
	hold := observe.HoldOf(after)
	if before.Hold == after {
		in.say(plain, "Pool %s: nothing has changed, as %s.", p.name(), hold)
	} else {
		in.sayChange(p, observe.HoldOf(before.Hold), hold)
	}
	if !hold.Until.IsZero() && before.Running != nil && before.Running.Version == "" {
		p.add(levelWarning, topicRequest, "the plugin that last ran this pool is a release that does not know -for, and it stays paused until resume")
	}
	const doubt = "%s, so none may be reading it; check that the agent runs with this state_path, and that its token may use the variable %s"
	switch path := p.records().Path(p.name()); {
	case !hold.On():
	case before.Running == nil:
		p.add(levelWarning, topicRequest, doubt, "no plugin has written this pool's record yet", path)
	case !before.Running.Stopped.IsZero():
		p.add(levelWarning, topicRequest, doubt, "no plugin has written this pool's record since one stopped at "+moment(before.Running.Stopped), path)
	default:
		// The hold is recorded, so a heartbeat that cannot be read fails nothing.
		if silence, _ := p.records().Silence(ctx, p.name(), before); silence > 0 {
			p.add(levelWarning, topicRequest, doubt, "the plugin has sent no heartbeat for "+silence.Truncate(time.Second).String(), path)
		}
	}
	return hold, nil
}

func (in *invocation) sayChange(p *openPool, was, hold state.Hold) {
	switch {
	case was.Kind == hold.Kind && hold.Force:
		in.say(plain, "Pool %s: %s, now with -force.", p.name(), hold)
	case was.Kind == hold.Kind && was.Force:
		in.say(plain, "Pool %s: %s, and the earlier -force is withdrawn.", p.name(), hold)
	case was.On():
		in.say(plain, "Pool %s: %s. Until now, %s.", p.name(), hold, strings.Replace(was.String(), "the pool is ", "it had been ", 1))
	default:
		in.say(plain, "Pool %s: %s.", p.name(), hold)
	}
	if was.Force && !hold.Force {
		in.say(plain, "A drain that began with -force goes on so, unless you protect its server.")
	}
	if was.Kind == state.HeldEmpty && !hold.Until.IsZero() {
		in.say(plain, "When the pause ends, the pool scales again, and is not held empty.")
	}
}

// demoteErrors makes warnings of the errors so far.
func (fs findings) demoteErrors() {
	for i := range fs {
		if fs[i].Level == levelError {
			fs[i].Level = levelWarning
		}
	}
}
