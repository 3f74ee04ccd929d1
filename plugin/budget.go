package plugin

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

// recountEvery is how often the servers of a policy that has been removed are counted, under the agent's budget.
const recountEvery = 5 * time.Minute

// Neighbours is the way to the agent's other targets, for the budget that they share. A relay.Listener is one.
type Neighbours interface {
	// Name is the one that the others know this target by.
	Name() string
	Exchange(ctx context.Context, own func() json.RawMessage) (map[string]json.RawMessage, error)
}

// Spending answers another target's Exchange. It is nil without a config.
func (p *Plugin) Spending(theirs json.RawMessage) json.RawMessage {
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	if target == nil {
		return nil
	}
	return target.Spending(theirs)
}

// neighbours returns nil if there is no way to any. The caller holds the lock.
func (p *Plugin) neighbours() Neighbours {
	if p.relay != nil {
		return p.relay
	}
	return p.options.Neighbours
}

func (p *Plugin) exchange(ctx context.Context, own func() json.RawMessage) (map[string]json.RawMessage, error) {
	p.mu.Lock()
	neighbours := p.neighbours()
	p.mu.Unlock()
	if neighbours == nil {
		return nil, nil
	}
	return neighbours.Exchange(ctx, own)
}

// introduce tells the target its name. The caller holds the lock.
func (p *Plugin) introduce() {
	if neighbours := p.neighbours(); neighbours != nil {
		p.target.Introduce(neighbours.Name())
	}
}

// forgetOnceFree drops what is remembered of a pool that the agent no longer asks about. Its servers stay, so they draw on
// the agent's budget for as long as they exist. Otherwise: a policy's schedule ends, other pools take its money, and it
// comes back to a budget that is spent twice.
func (p *Plugin) forgetOnceFree(policy *config.Policy) {
	name := policy.Pool.Name
	for {
		p.mu.Lock()
		target, isBack := p.target, p.pools[name] != nil
		p.mu.Unlock()
		if target == nil || isBack {
			return
		}
		if !target.Bind(policy).StillCosts(p.life) {
			break
		}
		select {
		case <-p.life.Done():
		case <-time.After(recountEvery):
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.target != nil && p.pools[name] == nil {
		p.target.Forget(name)
	}
}
