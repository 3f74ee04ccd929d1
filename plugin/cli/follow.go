package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/loop"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	// A look costs as much as the command status, so they grow further apart.
	quickestFollow, slowestFollow = time.Second, 15 * time.Second
	// pluginPatience is longer than a running plugin takes to begin what is due, at the agent's default interval.
	pluginPatience = 90 * time.Second
	// reminderEvery is how long a wait may go without a word.
	reminderEvery = 5 * time.Minute
)

// watch follows a request in one pool. It only reads, so to end it changes nothing.
type watch struct {
	pool     *openPool
	progress func(poolLook, *state.Server) requestView
	// adopts, if set, picks further servers to follow at each look.
	adopts  func(*state.Server) bool
	servers []*followed
	// troubled is true while the pool cannot be seen.
	troubled bool
}

type followed struct {
	ref  cloud.Ref
	view requestView
	// said is the last line about it, and since is when its view last changed.
	said          string
	saidAt, since time.Time
}

func newWatch(p *openPool, servers []namedServer, progress func(poolLook, *state.Server) requestView) *watch {
	w := &watch{pool: p, progress: progress}
	for _, s := range servers {
		w.servers = append(w.servers, &followed{ref: s.Ref, view: requestView{Pool: s.Pool, Name: s.Name, ID: s.ID}})
	}
	return w
}

// follow reports each change until the request is over everywhere, and ends the command.
func (in *invocation) follow(result outcome, watches []*watch) int {
	in.sayFindings()
	exitCode := exitOK
	for began := time.Now(); ; {
		over := true
		for _, w := range watches {
			over = w.look(in) && over
		}
		if over {
			break
		}
		pause := min(max(time.Since(began)/10, quickestFollow), slowestFollow)
		if in.timeout > 0 {
			pause = min(pause, in.timeout-time.Since(began))
		}
		if pause <= 0 {
			in.say(yellow, "Gave up waiting after %s. The request stays in force.", in.timeout)
			exitCode = exitWaiting
			break
		}
		time.Sleep(pause)
	}
	result.Requests = nil
	for _, w := range watches {
		for _, f := range w.servers {
			result.Requests = append(result.Requests, f.view)
		}
	}
	if slices.ContainsFunc(result.Requests, func(v requestView) bool { return v.Stage == stageWithdrawn }) {
		exitCode = exitFailed
	} else if exitCode == exitOK {
		in.say(green, "Done.")
	}
	return in.finish(result, exitCode)
}

// look reports what has changed, and whether the request is over. An outage is waited out.
func (w *watch) look(in *invocation) (over bool) {
	ctx, cancel := w.pool.target.bounded()
	defer cancel()
	defer w.pool.connection.reportLog(w.pool.muted())
	seen, err := w.pool.binding.Inspect(ctx, loop.Inspect{})
	if err == nil {
		err = w.update(in, newPoolLook(seen, w.pool.secrets))
	}
	if err == nil {
		w.troubled = false
		return !slices.ContainsFunc(w.servers, func(f *followed) bool { return !f.view.over() })
	}
	if !w.troubled {
		w.troubled = true
		in.say(yellow, "%s  cannot see the pool %s, and will keep trying: %s", state.Clock(time.Now()), w.pool.name(), err)
	}
	return false
}

func (w *watch) update(in *invocation, s poolLook) error {
	for _, m := range s.Servers {
		if w.adopts != nil && w.adopts(m) && !slices.ContainsFunc(w.servers, func(f *followed) bool { return f.ref.ID == m.ID }) {
			w.servers = append(w.servers, &followed{ref: m.Ref})
		}
	}
	for _, f := range w.servers {
		if f.view.over() {
			continue
		}
		view := f.view
		if m := s.Server(f.ref.ID); m != nil {
			view = w.progress(s, m)
		} else if server, err := w.pool.read(f.ref); err != nil || server != nil {
			// A listing that lacks a server is no proof that it is gone.
			return cmp.Or(err, fmt.Errorf("the cloud does not list %s, which still exists", f.view.Name))
		} else {
			view.Request, view.Stage, view.Text = in.command, stageDone, "it is gone"
			if in.command == "protect" {
				view.Stage, view.Text = stageWithdrawn, "it is gone: the protection came too late"
			}
		}
		f.report(in, view)
	}
	return nil
}

func (f *followed) report(in *invocation, view requestView) {
	if view.Stage != f.view.Stage || view.Text != f.view.Text {
		f.since = time.Now()
	}
	f.view = view
	text, tone := view.Text, plain
	switch {
	case view.Stage == decide.RequestDue && time.Since(f.since) > pluginPatience:
		text, tone = "the plugin has yet to begin; check that the agent runs with this policy, and see its log", yellow
	case view.Stage == decide.RequestWaiting:
		text, tone = "it has to wait: "+text, yellow
	case view.Stage == stageWithdrawn:
		tone = red
	}
	if text != f.said || time.Since(f.saidAt) >= reminderEvery {
		f.said, f.saidAt = text, time.Now()
		in.say(tone, "%s  %s: %s", state.Clock(time.Now()), view.Name, text)
	}
}
