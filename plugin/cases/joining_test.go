package cases

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const tokenHeader = "#cloud-config\ntoken: "

func (r *rig) useIntroTokens() {
	r.set(keys{"intro_token": "true", "user_data_template": r.writeFile(tokenHeader + "{{ .IntroToken }}")})
}

func tokenOf(s server) string { return strings.TrimPrefix(string(s.UserData), tokenHeader) }

func (r *rig) wantOwnTokens(ttl time.Duration) {
	r.t.Helper()
	for _, s := range r.servers() {
		want := drain.Introduction{NodeName: s.Name, NodePool: "default", TTL: ttl}
		if got, _ := r.nomad.Introduction(tokenOf(s)); got != want {
			r.t.Errorf("%s has a token for %+v", s.Name, got)
		}
		if said := r.everythingSaid(tokenOf(s)); len(said) > 0 {
			r.t.Errorf("a token is in %q", said[0])
		}
	}
}

func TestEachServerGetsItsOwnIntroToken(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.useIntroTokens()
		r.set(keys{"replace_on_drift": "true", "join_timeout": "10m"})
		servers := r.grow(3)
		r.wantOwnTokens(10 * time.Minute)
		r.restart()
		r.tick(20 * time.Minute)
		r.wantServers(servers...)
		r.wantRequests(3, sim.OpIntro)

		r.set(keys{"user_data_vars": "drift=1"})
		r.tick(20 * time.Minute)
		r.wantSize(3)
		r.wantRequests(6, sim.OpIntro)
		r.wantOwnTokens(10 * time.Minute)
	})
}

func TestIntroTokenNamesThePolicysNodePool(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.useIntroTokens()
		r.set(keys{"node_pool": "gpu"})
		r.mustScale(1)
		if got, _ := r.nomad.Introduction(tokenOf(r.servers()[0])); got.NodePool != "gpu" {
			t.Errorf("the token is for %+v", got)
		}
	})
}

func TestDryRunMakesNoIntroToken(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.useIntroTokens()
		r.grow(1)
		r.set(keys{"dry-run": "true", "min_size": "2", "replace_on_drift": "true", "user_data_vars": "drift=1"})
		r.forgetRequests()
		if err := r.beginAction(dryRunAction(4)).wait(); err != nil && !isNoOp(err) {
			t.Error(err)
		}
		r.tick(10 * time.Minute)
		r.wantNoWrites()
		r.wantRequests(0, sim.OpIntro)
	})
}

func TestNoServerIsMadeWithoutItsIntroToken(t *testing.T) {
	for want, fault := range map[string]sim.Fault{
		"Nomad 1.11 or later, and":  {Status: http.StatusNotFound},
		"on every server":           {Status: http.StatusInternalServerError, Body: "all servers should be running version 1.11.0 or later to use client intro tokens"},
		`node { policy = "write" }`: {Status: http.StatusForbidden, Body: "Permission denied"},
	} {
		t.Run(want, func(t *testing.T) {
			on(t, exo, func(t *testing.T, r *rig) {
				r.useIntroTokens()
				r.set(keys{"replace_on_drift": "true"})
				old := r.grow(1)
				r.nomad.Wire().Intercept(always(fault, sim.OpIntro))
				r.forgetRequests()
				r.wantError(r.scale(2), want)
				r.set(keys{"user_data_vars": "drift=1"})
				r.drive(2, 30*time.Minute)
				r.wantServers(old...)
				r.wantRequests(0, sim.OpCreate)
				// A request is sent up to four times, and there were 180 intervals.
				if asked := r.requests(sim.OpIntro); asked > 180 {
					t.Errorf("it asked %d times, and so does not back off", asked)
				}

				r.nomad.Wire().Intercept(nil)
				r.drive(2, 30*time.Minute)
				r.wantSize(2)
				r.wantOwnTokens(15 * time.Minute)
			})
		})
	}
}

func TestIntroTokenIsHiddenWhenTheCloudEchoesIt(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		const token = "hush.hush.hush"
		r.useIntroTokens()
		r.nomad.Wire().Intercept(always(sim.Fault{Status: http.StatusOK, Body: `{"JWT": "` + token + `"}`}, sim.OpIntro))
		r.cloud.Wire().Intercept(always(echoing("cannot take "+token), sim.OpCreate))
		err := r.scale(1)
		r.wantError(err, "cannot take (hidden)")
		if said := r.everythingSaid(token); len(said) > 0 {
			t.Errorf("the token is in %q", said[0])
		}
	})
}

func TestNoServerIsMadeFromAVariableThatTemplateEnvLeavesOut(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.env["GOSSIP_KEY"] = "hush-gossip"
		r.set(keys{"user_data_template": r.writeFile(`{{ env "GOSSIP_KEY" }}`)})
		r.grow(2)

		r.reload(keys{"template_env": "none"})
		r.wantError(r.scale(3), `env "GOSSIP_KEY" is not in the agent's template_env`)
		r.wantSize(2)
	})
}
