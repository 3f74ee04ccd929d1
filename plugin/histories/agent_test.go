package histories

import (
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"
)

// agent calls the plugin as the Autoscaler does: Status on every tick, and one Scale at a time for each pool.
type agent struct {
	*world
	t      *testing.T
	active *process
	// second runs beside the active one. It gets Status calls if secondPolled, and never a Scale.
	second       *process
	secondPolled bool
	dryRun       bool
	last         map[*pool]sdk.TargetStatus
}

func (a *agent) start(wrongNomad bool) *process {
	p := a.startProcess(wrongNomad)
	a.configure(p)
	return p
}

func (a *agent) configure(p *process) {
	config := map[string]string{"nomad_address": "http://nomad.invalid"}
	if a.rules.keepsRecord {
		config["state_path"] = statePath
	}
	if err := p.plugin.SetConfig(config); err != nil {
		a.t.Fatal(err)
	}
}

func (a *agent) restart(wrongNomad bool) {
	a.active.stop()
	a.active = a.start(wrongNomad)
}

// startSecond adds a process that only gets Status calls. With takeOver it gets all calls instead, and the first
// goes on with what it has begun, as after an agent has lost its lock.
func (a *agent) startSecond(takeOver bool) {
	a.stopSecond()
	a.second, a.secondPolled = a.start(false), !takeOver
	if takeOver {
		a.active, a.second = a.second, a.active
	}
	a.look(func() {
		a.seen["second process"]++
		a.tell("%s scales, and %s gets Status calls: %t", a.active.name, a.second.name, a.secondPolled)
	})
}

func (a *agent) stopSecond() {
	a.second.stop()
	a.second = nil
}

func (a *agent) setDryRun(on bool) {
	a.dryRun = on
	a.look(func() {
		a.active.dry = false
		if a.second != nil {
			a.second.dry = false
		}
		a.tell("dry-run = %t", on)
	})
}

func (a *agent) keys(p *pool) map[string]string {
	if !a.dryRun {
		return p.keys
	}
	keys := maps.Clone(p.keys)
	keys["dry-run"] = "true"
	return keys
}

// tick begins the pools' Scale calls together, so that they compete.
func (a *agent) tick() {
	if a.active.isDead() {
		a.restart(false)
	}
	if a.second != nil && a.secondPolled && !a.second.isDead() {
		a.poll(a.second)
	}
	a.last = a.poll(a.active)
	for _, p := range a.pools {
		if status := a.last[p]; status.Ready && int(status.Count) != p.wanted {
			a.scale(p, int(status.Count))
		}
	}
	synctest.Wait()
}

func (a *agent) poll(p *process) map[*pool]sdk.TargetStatus {
	statuses := map[*pool]sdk.TargetStatus{}
	var calls sync.WaitGroup
	for _, pool := range a.pools {
		calls.Go(func() {
			began := time.Now()
			status, err := p.plugin.Status(a.keys(pool))
			a.look(func() {
				a.require(ruleAgent, err == nil, "Status failed: %v", err)
				a.require(ruleAgent, time.Since(began) < 7500*time.Millisecond, "Status missed the agent's deadline")
				if err == nil {
					statuses[pool] = *status
					p.checkNotEmpty(pool, *status)
				}
				// A slower answer may be that of an earlier look.
				if err == nil && status.Ready && time.Since(began) < time.Second {
					p.noteMatched(pool)
				}
			})
		})
	}
	calls.Wait()
	if p.mourn() {
		clear(statuses)
	}
	a.look(func() {
		if p.dry = a.dryRun && !p.dead(); p.dry || p.wrongNomad {
			a.absent = time.Now()
		}
	})
	return statuses
}

func (a *agent) scale(pool *pool, from int) {
	p, keys, wanted := a.active, a.keys(pool), pool.wanted
	var call *scale
	a.look(func() {
		if earlier := p.scales[pool]; earlier == nil || !earlier.running {
			p.tell("Scale %s from %d to %d", pool.name, from, wanted)
			call = p.beginScale(pool)
		}
	})
	if call == nil {
		return
	}
	p.calls.Go(func() {
		err := p.plugin.Scale(sdk.ScalingAction{Count: int64(wanted)}, keys)
		a.look(func() {
			call.running = false
			p.tell("Scale %s to %d: %v", pool.name, wanted, err)
			for _, words := range []string{"connection refused", "EOF", "internal error"} {
				a.require(ruleAgent, err == nil || !strings.Contains(err.Error(), words), "Scale's error holds %q", words)
			}
		})
	})
}
