package cases

import (
	"os"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestHaltedRolloutSoonNoticesAChange(t *testing.T) {
	write := func(r *rig, text string) {
		if err := os.WriteFile(r.policy["user_data_template"], []byte(text), 0o600); err != nil {
			r.t.Fatal(err)
		}
	}
	onBothCloudsWithEach(t, map[string]func(*rig){
		"image":    func(r *rig) { r.cloud.PublishImage() },
		"template": func(r *rig) { write(r, "#!/bin/sh\necho mended\n") },
		"template, after one that does not parse": func(r *rig) {
			write(r, "{{")
			r.tick(6 * time.Minute)
			write(r, "#!/bin/sh\necho mended\n")
		},
	}, func(t *testing.T, r *rig, change func(*rig)) {
		r.set(keys{"user_data_template": r.writeFile("#!/bin/sh\n")})
		r.outdated(1)
		r.guestsAre(neverJoins)
		r.interval = 5 * time.Second
		r.tickUntil(15*time.Minute, "it halts", func() bool { return len(r.log.with("[WARN]", "halted")) > 0 })
		resolves := 0
		r.beforeProviderCall(func(method string) {
			if method == "Resolve" {
				r.locked(func() { resolves++ })
			}
		})
		r.tick(5 * time.Minute)
		r.beforeProviderCall(nil)
		r.locked(func() {
			if resolves == 0 || resolves > 14 {
				t.Errorf("names were resolved %d times in five minutes", resolves)
			}
		})
		change(r)
		r.tickUntil(40*time.Second, "a successor is launched", func() bool { return r.requests(sim.OpCreate) > 3 })
	})
}

func TestDrainThatIsTakenBackIsNoPurchase(t *testing.T) {
	for name, test := range map[string]struct{ replicas, bought int }{"alone": {1, 0}, "beside a purchase": {2, 1}} {
		t.Run(name, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.keepHolds()
				r.byDemand(nil)
				r.runBatch(r.growFirst(1)[0])
				r.hold("empty")
				r.tickUntilDraining(1)
				r.nomad.Submit(needing(5000), test.replicas, 0)
				r.hold("")
				r.follow(time.Minute, noMax)
				r.wantLoggedOnce("keeping server")
				r.wantRequests(1+test.bought, sim.OpCreate)
				if all := r.log.with("buying servers"); len(all) != test.bought || len(r.log.with("buying servers", "servers=1", "1 ×")) != test.bought {
					t.Errorf("the log says %q", all)
				}
			})
		})
	}
}
