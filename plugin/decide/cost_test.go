package decide

import (
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

func TestCostAfterCountsEachServerThatStaysOnce(t *testing.T) {
	// Each size's price is one digit of the total.
	p := &state.Pool{Local: new(state.Local)}
	p.Policy = &config.Policy{Prices: config.Prices{"plain": 1, "old": 10, "new": 100, "draining": 1000, "next": 10_000, "gone": 100_000}}
	add := func(size string, phase state.Phase, is cloud.State) *state.Server {
		m := &state.Server{Instance: &cloud.Instance{Ref: cloud.Ref{ID: size + string(phase)}, State: is, Traits: cloud.Traits{Size: size}}, Phase: phase}
		p.Servers = append(p.Servers, m)
		return m
	}
	plain, draining := add("plain", state.Unhealthy, cloud.Stopped), add("draining", state.Retiring, cloud.Running)
	old, successor := add("old", state.Serving, cloud.Running), add("new", state.Booting, cloud.Building)
	old.Successor, successor.Predecessor = successor, old
	add("gone", state.Retiring, cloud.Deleting)
	add("gone", state.Failed, cloud.Errored)
	if now, _ := CostOf(p).Hourly(); now != 1111 {
		t.Errorf("now it costs %v", now)
	}
	replace := state.Plan{Launch: []state.Launch{{Offer: cloud.Offer{SizeName: "next"}, Replaces: plain}}}
	for name, c := range map[string]struct {
		plans []state.Plan
		want  float64
	}{
		"left alone":              {nil, 101},
		"a drain taken back":      {[]state.Plan{{TakeBack: []*state.Server{draining}}}, 1101},
		"a successor that failed": {[]state.Plan{{Remove: []state.Removal{{Server: successor}}}}, 11},
		"a pair that both stay":   {[]state.Plan{{Unpair: []*state.Server{successor}}}, 111},
		"a replacement":           {[]state.Plan{replace}, 10_100},
		"a scale-in before it":    {[]state.Plan{{Remove: []state.Removal{{Server: plain}}}, replace}, 100},
	} {
		if got, _ := CostAfter(p, c.plans...).Hourly(); got != c.want {
			t.Errorf("with %s it costs %v, want %v", name, got, c.want)
		}
	}
}
