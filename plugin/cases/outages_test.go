package cases

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestCreateWhoseOutcomeIsUnknownMakesOneServer(t *testing.T) {
	for name, c := range map[string]struct {
		fault   sim.Fault
		creates int
	}{
		"its reply is lost":        {sim.Fault{Drop: true, Applied: true}, 2},
		"a proxy answers 504":      {sim.Fault{Status: http.StatusGatewayTimeout, Applied: true}, 2},
		"its reply is cut short":   {sim.Fault{Status: http.StatusOK, Body: `{"ser`, Applied: true}, 2},
		"the request itself, lost": {sim.Fault{Drop: true}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.attachEverything()
				r.cloud.Wire().Intercept(first(1, c.fault, sim.OpCreate))
				r.grow(2)
				r.drive(2, time.Minute)
				r.wantSize(2)
				r.wantRequests(c.creates, sim.OpCreate)
				r.wantAllAttached()
				r.wantNothingLeftBehind()
			})
		})
	}
}

func TestLostCreateThatShowsLateMakesOneServer(t *testing.T) {
	on(t, exo, func(t *testing.T, r *rig) {
		r.cloud.(*exosim.Sim).SetAppearAfter(bootTime)
		r.cloud.Wire().Intercept(first(1, sim.Fault{Drop: true, Applied: true}, sim.OpCreate))
		r.drive(1, time.Minute)
		r.wantSize(1)
		r.wantRequests(1, sim.OpCreate)
	})
}

func TestLostReplyToAnyOtherWriteChangesNothing(t *testing.T) {
	for _, op := range []sim.Op{sim.OpAttach, sim.OpMark, sim.OpDrain, sim.OpStop, sim.OpDelete, sim.OpRelease, sim.OpPurge} {
		t.Run(string(op), func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.attachEverything()
				r.set(keys{"stop_first": "true", "node_purge": "true"})
				lose := first(2, sim.Fault{Drop: true, Applied: true}, op)
				r.cloud.Wire().Intercept(lose)
				r.nomad.Wire().Intercept(lose)
				r.grow(2)
				r.wantAllAttached()
				r.mustScale(1)
				r.tick(30 * time.Second)
				r.wantSize(1)
				r.wantRequests(2, sim.OpCreate)
				r.wantAllAttached()
				r.wantNothingLeftBehind()
			})
		})
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	for _, op := range []sim.Op{sim.OpCreate, sim.OpDelete} {
		t.Run(string(op), func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				until := time.Now().Add(20 * time.Second)
				if op == sim.OpDelete {
					until = until.Add(time.Minute)
				}
				r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
					if request.Op == op && time.Now().Before(until) {
						return sim.Fault{Status: http.StatusTooManyRequests, RetryAfter: "20"}
					}
					return sim.Fault{}
				})
				end := time.Now().Add(time.Minute)
				r.mustScale(1)
				pass(time.Until(end))
				r.mustScale(0)
				r.wantSize(0)
				r.wantRequests(2, op)
			})
		})
	}
}

func TestBriefOutagesAreRetriedWithinOneScale(t *testing.T) {
	for _, op := range []sim.Op{sim.OpLookup, sim.OpList, sim.OpMark, sim.OpDelete, sim.OpNodes, sim.OpAllocs} {
		t.Run(string(op), func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				fail := first(2, unavailable, op)
				r.cloud.Wire().Intercept(fail)
				r.nomad.Wire().Intercept(fail)
				r.grow(2)
				r.mustScale(1)
				r.wantSize(1)
				if r.requests(op) <= 2 {
					t.Error("the request was not sent again")
				}
			})
		})
	}
}

func TestDrainThatNomadRefusesForAWhileIsSentByALaterScale(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.seed(2)
		r.nomad.Wire().Intercept(first(2, unavailable, sim.OpDrain))
		r.drive(1, 3*time.Minute)
		r.wantError(r.results[0], "503")
		r.wantSize(1)
		r.wantNothingLeftBehind()
	})
}

func TestExpiredTokenIsRenewed(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		simulator := r.cloud.(*novasim.Sim)
		r.cloud.Wire().SetLatency(50 * time.Millisecond)
		r.cloud.Wire().Intercept(once(sim.OpCreate, simulator.ExpireTokens))
		r.grow(8)
		r.wantSize(8)
		if logins := len(simulator.Logins()); logins != 2 {
			t.Errorf("%d logins, want 2", logins)
		}
		pass(48 * time.Hour)
		r.wantReady(8)
	})
}

func TestRepliesWithMissingFieldsAreSurvived(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.guestsAre(withInstanceID)
		switch simulator := r.cloud.(type) {
		case *novasim.Sim:
			simulator.OmitFields("addresses", "created", "updated", "image", "flavor", "locked", "security_groups",
				"OS-EXT-AZ:availability_zone", "OS-EXT-STS:task_state", "OS-EXT-STS:vm_state", "OS-SRV-USG:launched_at")
		case *exosim.Sim:
			simulator.SetSparse(true)
		}
		r.grow(3)
		r.tick(time.Minute)
		r.wantReady(3)
		r.wantRequests(3, sim.OpCreate)
		r.mustScale(1)
		r.wantSize(1)
		r.wantNothingLeftBehind()
	})
}

func TestRateLimitHolds(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["api_rate_limit"] = "5"
		call := r.beginScale(30)
		err := call.wait()
		// One second's worth may go at once.
		if sent := len(r.cloud.Wire().Requests()); err != nil || float64(sent) > 5*(call.took.Seconds()+1) {
			t.Errorf("Scale = %v after %d requests in %s", err, sent, call.took)
		}
	})
}

func TestOutageAtStartPasses(t *testing.T) {
	for name, wire := range map[string]func(*rig) *sim.Wire{
		"of the cloud": func(r *rig) *sim.Wire { return r.cloud.Wire() }, "of Nomad": func(r *rig) *sim.Wire { return r.nomad.Wire() },
	} {
		for how, fault := range map[string]sim.Fault{"503": unavailable, "dropped": {Drop: true}, "401": {Status: http.StatusUnauthorized}} {
			t.Run(name+", "+how, func(t *testing.T) {
				onBothClouds(t, func(t *testing.T, r *rig) {
					r.seed(1)
					wire(r).Intercept(always(fault))
					r.plugin()
					r.wantRequests(0)
					for range 10 {
						r.wantNotReady()
						pass(10 * time.Second)
					}
					r.wantLoggedOnce("[WARN]", "not ready")
					wire(r).Intercept(nil)
					if how == "401" {
						pass(2 * time.Minute) // a refused login rests, so as not to lock the user out
					}
					r.drive(2, 90*time.Second)
					r.wantReady(2)
				})
			})
		}
	}
}

func TestStatusTimeoutEndsALookThatHangs(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["status_timeout"] = "20s"
		r.cloud.Wire().Intercept(always(sim.Fault{Delay: time.Hour}, sim.OpList))
		r.wantNotReady()
		pass(20 * time.Second)
		r.wantLoggedOnce("[WARN]", "cannot see the pool")
	})
}

func TestFailedListingIsNeverAnEmptyPool(t *testing.T) {
	onBothCloudsWithEach(t, map[string]sim.Fault{
		"503": unavailable, "404": {Status: http.StatusNotFound, Body: `{"message": "Not found"}`},
		"an empty object": {Status: http.StatusOK, Body: `{}`}, "no body": {Status: http.StatusOK},
		"a proxy's page": {Status: http.StatusOK, Body: `<html>Maintenance</html>`},
	}, func(t *testing.T, r *rig, fault sim.Fault) {
		r.attachEverything()
		r.set(keys{"min_size": "2"})
		r.grow(2)
		r.restart()
		r.forgetRequests()
		r.cloud.Wire().Intercept(always(fault, sim.OpList))
		r.tick(30 * time.Second)
		r.wantNotReady()
		r.wantError(r.scale(3))
		r.wantNoWrites()
	})
}

func TestServerMissingFromAListingIsNotGoneUntilAReadAgrees(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.grow(2)
		r.forgetRequests()
		r.cloud.Wire().Intercept(always(sim.Fault{Status: http.StatusOK, Body: `{"servers": [], "instances": []}`}, sim.OpList))
		r.drive(2, 6*time.Minute)
		r.wantReady(2)
		r.wantNoWrites()
	})
}

func TestListingThatFailsOnItsSecondPageIsNoSmallerPool(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.seed(3)
		r.cloud.(*novasim.Sim).SetPageSize(2)
		var pages atomic.Int64
		r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
			if request.Op == sim.OpList && pages.Add(1)%2 == 0 {
				return sim.Fault{Status: http.StatusForbidden}
			}
			return sim.Fault{}
		})
		r.wantNotReady()
		r.wantError(r.scale(3))
		r.wantNoWrites()
	})
}

func TestOneZoneThatCannotBeListedStopsAllChange(t *testing.T) {
	on(t, exo, func(t *testing.T, r *rig) {
		r.grow(3)
		dark := r.cloud.Zones()[2]
		r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
			if request.Zone == dark {
				return unavailable
			}
			return sim.Fault{}
		})
		r.forgetRequests()
		r.tick(time.Minute)
		r.wantNotReady()
		r.wantError(r.scale(4), dark)
		r.wantError(r.scale(1), dark)
		r.wantNoWrites()
		r.wantLogged("[WARN]", dark)
		r.cloud.Wire().Intercept(nil)
		r.tick(time.Minute)
		r.wantReady(3)
	})
}

func TestCloudOutageInTheMiddleOfAScalePasses(t *testing.T) {
	for name, c := range map[string]struct {
		from   sim.Op
		wanted int
	}{"out": {sim.OpAttach, 4}, "in": {sim.OpDrain, 1}} {
		t.Run(name, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.attachEverything()
				r.interval = 30 * time.Second
				r.grow(2)
				outage := once(c.from, func() { r.cloud.Wire().Intercept(always(unavailable)) })
				r.cloud.Wire().Intercept(outage)
				r.nomad.Wire().Intercept(outage)
				r.drive(c.wanted, 5*time.Minute)
				r.wantNotReady()
				r.cloud.Wire().Intercept(nil)
				r.drive(c.wanted, 7*time.Minute)
				r.wantReady(c.wanted)
				r.wantSize(c.wanted)
				r.wantAllAttached()
				r.wantNothingLeftBehind()
			})
		})
	}
}

func TestBrokenPoolSlowsNoOther(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig) (wanted int64){
		"its drains hang": func(r *rig) int64 {
			for _, s := range r.seed(20) {
				r.runBatch(s)
			}
			return 0
		},
		"its creates hang": func(r *rig) int64 {
			r.cloud.Wire().Intercept(always(sim.Fault{Delay: time.Hour}, sim.OpCreate))
			return 40
		},
		"it has a wrong name": func(r *rig) int64 { r.set(keys{r.imageKey: "no-such-image"}); return 4 },
	}, func(t *testing.T, r *rig, breakIt func(*rig) (wanted int64)) {
		healthy := with(r.policy, keys{"pool_name": "healthy", "name_prefix": "healthy-"})
		r.beginAction(sdk.ScalingAction{Count: breakIt(r)})
		pass(2 * time.Second)
		r.cloud.Wire().Intercept(nil)
		r.policy = healthy
		began := time.Now()
		r.wantReady(0)
		r.mustScale(2)
		r.wantReady(2)
		if took := time.Since(began); took > 2*bootTime {
			t.Errorf("the healthy pool took %s", took)
		}
	})
}

func TestReadsAndOtherPoolsGoOnWhileCreatesHang(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		const hung = 32 // twice api_concurrency
		healthy := r.policy
		r.cloud.Wire().Intercept(first(hung, sim.Fault{Delay: time.Hour}, sim.OpCreate))
		for _, name := range []string{"first", "second"} {
			r.policy = with(healthy, keys{"pool_name": name, "name_prefix": name + "-"})
			r.beginAction(sdk.ScalingAction{Count: hung / 2})
		}
		pass(10 * time.Second)
		r.wantRequests(hung, sim.OpCreate)

		r.policy = healthy
		began := time.Now()
		r.wantReady(0)
		if took := time.Since(began); took > 0 {
			t.Errorf("the reads waited for %s", took)
		}
		r.mustScale(2)
		r.wantReady(2)
		r.mustScale(1)
		r.wantReady(1)
		// No hung create has timed out yet, or it would be looked for and sent again.
		if took := time.Since(began); took > time.Minute {
			t.Errorf("the healthy pool took %s", took)
		}
	})
}

func TestErrorsNeverMakeTheAgentThinkThePluginDead(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		wantDefused := func(err error) {
			t.Helper()
			if err == nil || strings.Contains(err.Error(), "EOF") || strings.Contains(err.Error(), "connection refused") {
				t.Errorf("want an error without the agent's trigger words, got %v", err)
			}
		}
		_, err := r.plugin().Status(with(r.policy, keys{"node_selector_strategy": "EOF connection refused"}))
		wantDefused(err)
		for _, fault := range []sim.Fault{{Drop: true}, {Status: http.StatusBadRequest, Body: `{"message": "upstream: connection refused"}`}} {
			r.cloud.Wire().Intercept(always(fault))
			wantDefused(r.scale(1))
		}
	})
}
