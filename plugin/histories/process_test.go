package histories

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin"
)

// process is one life of the plugin. Nothing that it asks after its death takes effect.
type process struct {
	*world
	name          string
	plugin        *plugin.Plugin
	calls         sync.WaitGroup
	started, died time.Time
	dry           bool
	wrongNomad    bool
	scales        map[*pool]*scale // the latest call for each pool
	// known is when it first heard of each server, and missed when a listing last left out one that it could not know.
	known, missed map[*machine]time.Time
	// lastOutage is when an outage last failed one of its requests.
	lastOutage time.Time
	heard      map[*pool]heard
	// shown holds the nodes that a listing has shown it, and matched those that a whole look has shown beside their servers.
	shown, matched map[*node]bool
	// sawData holds the nodes whose last work it has read while they were dead with data, until such a look shows them alive.
	// A return between two looks does not clear that rating, in a mark or in memory.
	sawData map[*node]bool
	// identified is when it last asked Nomad which cluster it is.
	identified time.Time
}

// dyingTime is longer than a dead process's calls take to return.
const dyingTime = 300 * time.Millisecond

// scale is one Scale call.
type scale struct {
	began   time.Time
	running bool
	// belowNeed is true if max made it smaller than the work asked for.
	belowNeed bool
	wanted    int
	worked    int        // how many servers did as it began
	counted   []*machine // those that it must have been counting all along
}

var (
	errDead     = errors.New("the process is dead")
	errInjected = cloud.Errorf(cloud.ErrTransient, "injected fault: connection refused")
)

func (w *world) startProcess(wrongNomad bool) *process {
	p := &process{
		world: w, started: time.Now(), wrongNomad: wrongNomad, heard: map[*pool]heard{}, shown: map[*node]bool{}, matched: map[*node]bool{},
		scales: map[*pool]*scale{}, known: map[*machine]time.Time{}, missed: map[*machine]time.Time{}, sawData: map[*node]bool{},
	}
	w.look(func() {
		w.seen["process"]++
		p.name = fmt.Sprint("p", w.seen["process"])
		p.tell("the plugin starts; at the wrong Nomad: %t", wrongNomad)
	})
	p.plugin = plugin.New(plugin.Options{
		Driver: modelAccount{p}.driver(), Nomad: modelNomad{p}, Getenv: func(string) string { return "" },
		Log: hclog.New(&hclog.LoggerOptions{Output: p, DisableTime: true}),
	})
	return p
}

func (p *process) tell(format string, args ...any) { p.world.tell(p.name+": "+format, args...) }

// Write adds the plugin's log to the story. A panic that the plugin survived shows there.
func (p *process) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	text := strings.TrimSpace(string(line))
	p.tell("    %s", text)
	p.require(ruleAgent, !strings.Contains(text, "internal error"), "the plugin panicked")
	return len(line), nil
}

func (p *process) dead() bool { return !p.died.IsZero() }

// ranBeside is true for another process that was alive at the same time. Neither knows what the other is about to do.
func (p *process) ranBeside(other *process) bool {
	return other != nil && other != p && (!other.dead() || other.died.After(p.started))
}

// call is one request: it takes time, may fail before or after its effect, and may be the process's last.
// A read has no lostReply.
func (p *process) call(ctx context.Context, request string, toCloud bool, lostReply error, effect func() error) (err error) {
	time.Sleep(p.wire.latency(p.name + request))
	p.look(func() {
		switch {
		case p.dead():
			err = cmp.Or(ctx.Err(), errDead)
			return
		case ctx.Err() != nil:
			err = ctx.Err()
		case toCloud && p.weather.cloudDown || !toCloud && p.weather.nomadDown:
			p.lastOutage, err = time.Now(), errInjected
			if !toCloud {
				p.absent = time.Now()
			}
		case p.chance(p.weather.fail):
			err = errInjected
		case lostReply == nil:
			err = effect()
		default:
			err = p.write(lostReply, effect)
		}
		if errors.Is(err, errInjected) {
			p.noteUnanswered(request)
		}
		if *tellRequests {
			p.tell("  (%s: %v)", request, err)
		}
	})
	return err
}

func (w *world) noteUnanswered(request string) {
	for _, m := range w.machines {
		if strings.HasSuffix(request, m.ID) {
			m.unanswered = time.Now()
		}
	}
}

func (p *process) write(lostReply error, effect func() error) error {
	if err := effect(); err != nil {
		return err
	}
	p.stir()
	p.require(8, !p.dry, "a write in a dry run")
	if p.chance(p.weather.crash) {
		p.kill()
		return errDead
	}
	if p.chance(p.weather.loseReply) {
		p.tell("  (the reply is lost)")
		return lostReply
	}
	return nil
}

func (p *process) kill() {
	if !p.dead() {
		p.tell("the plugin is killed")
		p.died, p.absent = time.Now(), time.Now()
		p.seen["crash"]++
		go p.plugin.Close()
	}
}

func (p *process) isDead() (dead bool) {
	p.look(func() { dead = p.dead() })
	return dead
}

func (p *process) stop() {
	if p != nil {
		p.look(p.kill)
		p.plugin.Close()
		p.calls.Wait()
		p.mourn()
	}
}

// mourn reports whether the process is dead, and then returns no sooner than a fixed time after its death. What a dead
// one still does has no effect and no fixed order, so the time that it takes must not move the rest of the history.
func (p *process) mourn() (dead bool) {
	if dead = p.isDead(); dead {
		time.Sleep(time.Until(p.died.Add(dyingTime)))
	}
	return dead
}
