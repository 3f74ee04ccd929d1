package cli

import (
	"context"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const topicRecord = "record"

// healthView is what status adds from the pool's record, and its verdict.
type healthView struct {
	// Running is nil if no plugin has written the record, or it cannot be read.
	Running *runningView `json:"running"`
	// Troubles says why -strict fails.
	Troubles []troubleView `json:"troubles"`
	// unknown says why Running is nil, unless a finding does.
	unknown string
}

type runningView struct {
	record.Running
	SamePolicy bool `json:"same_policy"`
	// SilentSeconds is the time since the last heartbeat, once that is too long for a plugin that lives.
	SilentSeconds int `json:"silent_seconds,omitempty"`
	// joined and events are the record's.
	joined record.Joined
	events []event.Event
	// overdue is the end of a pause that the plugin is too old to end, once that has passed.
	overdue time.Time
}

// live is true unless the plugin has said that it stopped, or has gone silent.
func (v *runningView) live() bool { return v != nil && v.Stopped.IsZero() && v.SilentSeconds == 0 }

func (v *runningView) silence() time.Duration { return time.Duration(v.SilentSeconds) * time.Second }

func (c *connection) healthView(p *policy, s poolLook) healthView {
	ctx, cancel := p.target.bounded()
	defer cancel()
	records := record.NewClient(c.Nomad(), p.target.agent.StatePath)
	running, err := p.readRunning(ctx, records)
	view := healthView{Running: running, Troubles: []troubleView{}}
	switch {
	case !records.On():
		view.unknown = err.Error()
	case err != nil:
		view.Troubles = append(view.Troubles, trouble(troubleUnknown, "the pool's record cannot be read, so it may be stuck, and a plugin that cannot read it removes nothing: %s", s.secrets.Clean(err.Error())))
	case running == nil:
		view.unknown = "no plugin has written " + records.Path(p.settings.Pool.Name) + " yet, and a dry run never does"
	default:
		for i, o := range view.Running.Stuck {
			view.Running.Stuck[i].Why = s.secrets.Clean(o.Why)
		}
		p.warnOfOtherPolicy(view.Running)
		p.warnOfMisjoin(running.joined, s)
		if running.live() && !running.overdue.IsZero() {
			view.Troubles = append(view.Troubles, trouble(troubleStuck, "the pause was to end at %s, but the running plugin is a release that "+
				"does not know pause -for; run resume", moment(running.overdue)))
		}
	}
	view.Troubles = append(view.Troubles, troublesOf(p, s, view.Running, time.Now())...)
	return view
}

// readRunning returns nil if no plugin has written the record.
func (p *policy) readRunning(ctx context.Context, records record.Client) (*runningView, error) {
	stored, err := records.Read(ctx, p.settings.Pool.Name)
	if err != nil || stored.Running == nil {
		return nil, err
	}
	silence, err := records.Silence(ctx, p.settings.Pool.Name, stored)
	if err != nil {
		return nil, err
	}
	view := &runningView{
		Running: *stored.Running, SamePolicy: p.isRunAs(stored.Running.Policy), SilentSeconds: int(silence.Seconds()),
		joined: record.DecodeJoined(stored.Joined), events: stored.Events(),
	}
	if view.Version == "" && stored.Hold.Expired(time.Now()) {
		view.overdue = stored.Hold.Until
	}
	return view, nil
}

// warnOfMisjoin speaks only of a server that is gone, as the pool's notes tell of the others.
func (p *policy) warnOfMisjoin(joined record.Joined, s poolLook) {
	there := slices.ContainsFunc(s.Servers, func(m *state.Server) bool { return m.Name == joined.Server && m.Phase.Counted() && m.HasLiveNode() })
	if !there && report.Misjoined(joined, p.settings.Filter) {
		p.add(levelWarning, topicServers, "the last server to join, %s of %s, did so with class %q, datacenter %q and node pool %q, which the policy "+
			"does not name; fix the user data or the policy. This is shown until a server joins as the policy says",
			joined.Server, moment(joined.Created), joined.Class, joined.Datacenter, joined.NodePool)
	}
}

// warnIfOutdated keeps a person from trusting a plan that was made from another policy than the plugin's.
func (p *policy) warnIfOutdated(records record.Client) *runningView {
	ctx, cancel := p.target.bounded()
	defer cancel()
	running, err := p.readRunning(ctx, records)
	if err != nil {
		return nil // the look has reported a record that cannot be read
	}
	p.warnOfOtherPolicy(running)
	return running
}

func (p *policy) warnOfOtherPolicy(running *runningView) {
	const fix = "restart the agent, which does not reread an edited policy"
	switch {
	case !running.live() || running.SamePolicy:
	case p.settings.DryRun:
		p.add(levelWarning, topicRecord, "dry-run is on in this file, but the plugin last ran the pool without it (%s), and may still create and "+
			"delete servers; %s. If it was killed and has started since, this warning ends within three minutes", moment(running.Changed), fix)
	default:
		p.add(levelWarning, topicRecord, "this is not the policy that is running, so what is shown may not be what the plugin does; %s", fix)
	}
}

func (v healthView) writeRunning(out printer) {
	switch r := v.Running; {
	case v.unknown != "":
		out.line(plain, "What the running plugin knows is not shown: %s.", v.unknown)
	case r == nil:
	case r.SilentSeconds > 0:
		out.line(yellow, "The plugin has sent no heartbeat for %s. It has died, or runs as a dry run or with no access to the record.", r.silence())
	case !r.live():
		out.line(yellow, "The plugin stopped at %s. None has run the pool since, unless as a dry run or with no access to the record.", moment(r.Stopped))
	case r.Wanted != nil:
		out.line(plain, "The plugin wants %d. Its last news is from %s. %s", *r.Wanted, moment(r.Changed), r.versionText())
	default:
		out.line(plain, "The plugin has yet to see the pool. %s", r.versionText())
	}
}

func (v *runningView) versionText() string {
	if v.Version == "" {
		return "It is a release that does not give its version."
	}
	return "Its version is " + v.Version + "."
}

func (v healthView) writeTroubles(out printer) {
	var rows [][]string
	for _, t := range v.Troubles {
		rows = append(rows, []string{string(t.Kind), t.Text})
	}
	out.section("Troubles:", nil, rows)
}

// checkRecord cannot prove that the token may write, since check changes nothing.
func (c *connection) checkRecord(p *policy) {
	records := record.NewClient(c.Nomad(), p.target.agent.StatePath)
	if !records.On() {
		return
	}
	ctx, cancel := p.target.bounded()
	defer cancel()
	running, err := p.readRunning(ctx, records)
	if err != nil {
		p.add(levelError, topicRecord, "the plugin removes no server while it cannot read the pool's record, as the pool may be paused: %s", err)
		return
	}
	p.add(levelOK, topicRecord, "the token can read %s", records.Path(p.settings.Pool.Name))
	p.warnOfOtherPolicy(running)
	p.warnOfUnwrittenLog(running)
}

func moment(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }
