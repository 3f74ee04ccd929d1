package cases

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

func TestPoolGrowsFromZeroAndEmptiesTwice(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.set(keys{"node_purge": "true"})
		for range 2 {
			r.wantReady(0)
			r.grow(4)
			r.wantReady(4)
			r.wantSize(4)
			r.wantNothingLeftBehind()
			r.mustScale(0)
			r.wantSize(0)
			r.wantNothingLeftBehind()
			if nodes := r.nomad.Nodes(); len(nodes) > 0 {
				t.Errorf("nodes were not purged: %v", nodes)
			}
		}
	})
}

func TestZonesFillEmptiestFirst(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		for _, zone := range []int{0, 0, 0, 2} {
			r.add(cloudtest.Machine{Zone: r.cloud.Zones()[zone]})
		}
		r.mustScale(5)
		r.wantZones(3, 1, 1)
		r.mustScale(7)
		r.wantZones(3, 2, 2)
	})
}

func TestListedZonesBoundPlacement(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"evenly_split_azs": "false", r.zonesKey: r.cloud.Zones()[1]})
		r.mustScale(3)
		r.wantZones(0, 3, 0)
	})
}

func TestCreatesRunConcurrentlyUnderTheCapAndOneListingWatchesThem(t *testing.T) {
	for given, limit := range map[string]int{"": 16, "4": 4} {
		t.Run("api_concurrency="+given, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				const servers = 40
				if given != "" {
					r.config["api_concurrency"] = given
				}
				r.cloud.Wire().SetLatency(200 * time.Millisecond)
				r.mustScale(servers)
				r.wantSize(servers)
				if peak := r.cloud.Wire().Peak(); peak != limit {
					t.Errorf("%d requests were in flight at once, want %d", peak, limit)
				}
				if gets := r.requests(sim.OpGet); gets >= servers/2 {
					t.Errorf("%d reads of single servers", gets)
				}
			})
		})
	}
}

func TestUserDataIsRenderedForEachServer(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.env["REGION"] = "north"
		template := fmt.Sprintf(`{{.Name}} {{.AZ}} {{.PoolName}} worker-{{.ShortRandomUUID}} {{.Vars.role}} {{env "REGION"}} {{file %q | base64}}`,
			r.writeFile("hi"))
		r.set(keys{"user_data_template": r.writeFile(template), "user_data_vars": "role=batch"})
		r.mustScale(3)
		r.wantSize(3)
		for _, s := range r.servers() {
			if wanted := fmt.Sprintf("%s %s workers %[1]s batch north aGk=", s.Name, s.Zone); string(s.UserData) != wanted {
				t.Errorf("user data is %q, want %q", s.UserData, wanted)
			}
		}
	})
}

func TestGzipHelpsUserDataPastTheCloudsLimit(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		text := "#cloud-config\n" + strings.Repeat("# a long line\n", r.driver().MaxUserData/10)
		r.set(keys{"user_data_template": r.writeFile(text)})
		r.wantError(r.scale(1), "user_data_gzip")
		r.wantNoWrites()
		r.set(keys{"user_data_gzip": "true"})
		reader, err := gzip.NewReader(bytes.NewReader(r.grow(1)[0].UserData))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(reader); err != nil || string(got) != text {
			t.Errorf("unpacked %d bytes of %d: %v", len(got), len(text), err)
		}
	})
}

func TestWrongNameOrTemplateFailsScaleOutOnlyAndBeforeAnyWrite(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{r.imageKey: "no-such-image", "security_groups": "no-such-group", "user_data_template": r.writeFile("{{.Hostname}}")})
		for range 2 {
			r.add(cloudtest.Machine{Labels: r.ourMarks(nil)}, neverJoins)
		}
		r.wantReady(2)
		r.wantError(r.scale(3), "no-such-image", "no-such-group", "Hostname")
		r.wantNoWrites()
		r.seed(1)
		r.mustScale(1)
		r.wantSize(1)
	})
}

func TestNewImageUnderTheSameNameIsPickedUp(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		old := r.grow(1)[0]
		r.cloud.PublishImage()
		r.grow(2)
		r.tick(20 * time.Second)
		r.wantLoggedOnce("differs", "image")
		r.wantLogged("differs", old.Name)
	})
}

func TestWaitForJoinHoldsScaleUntilTheNodesAreReady(t *testing.T) {
	for wait, nodes := range map[string]int{"true": 3, "false": 0} {
		t.Run(wait, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, r *rig) {
				r.set(keys{"wait_for_join": wait})
				delay := time.Duration(0)
				r.guestsAre(func(_ cloudtest.Machine, g *guest) { delay += 20 * time.Second; g.After = delay })
				call := r.beginScale(3)
				if err := call.wait(); err != nil || len(r.nomad.Nodes()) != nodes || call.took > 80*time.Second {
					t.Errorf("Scale = %v after %s, with %d nodes; want %d", err, call.took, len(r.nomad.Nodes()), nodes)
				}
			})
		})
	}
}

func TestWaitForJoinNamesTheServerThatDoesNotJoin(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"wait_for_join": "true", "join_timeout": "1m"})
		r.guestsAre(neverJoins)
		call := r.beginScale(1)
		err := call.wait()
		r.wantError(err, r.servers()[0].Name, "join")
		if call.took > 90*time.Second {
			t.Errorf("Scale took %s", call.took)
		}
	})
}

func TestScaleGoesByTheCountAlone(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.seed(2)
		if err := r.beginAction(sdk.ScalingAction{Count: 3, Direction: sdk.ScaleDirectionDown}).wait(); err != nil {
			t.Error(err)
		}
		r.wantSize(3)
		r.wantNoOp(r.scale(3))
	})
}

func TestOverlappingScalesTakeTurns(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.cloud.Wire().SetLatency(50 * time.Millisecond)
		for _, wanted := range []int{4, 2} {
			one, other := r.beginScale(wanted), r.beginScale(wanted)
			errs := [2]error{one.wait(), other.wait()}
			if !(errs[0] == nil && isNoOp(errs[1]) || errs[1] == nil && isNoOp(errs[0])) {
				t.Errorf("want one success and one no-op, got %v", errs)
			}
			r.wantSize(wanted)
			r.tick(20 * time.Second)
		}
	})
}

func TestAbsurdWantedCountIsRefusedWithNoRequest(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.seed(1)
		for _, count := range []int64{-2, config.MaxCount + 1, math.MaxInt64, math.MinInt64} {
			r.wantError(r.beginAction(sdk.ScalingAction{Count: count}).wait(), "100000")
		}
		for _, count := range []float64{-1, math.NaN(), math.Inf(1)} {
			r.wantError(r.beginAction(dryRunAction(count)).wait(), "100000")
		}
		r.wantRequests(0)
	})
}

func TestLargestWantedCountStopsAtTheQuota(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.cloud.SetQuota(r.cloud.Quotas()[0], 2)
		r.wantError(r.scale(config.MaxCount), "quota")
		r.wantRequests(2, sim.OpCreate)
	})
}

func TestScaleEndsAtScaleTimeoutAndTheRetirementGoesOn(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["scale_timeout"] = "1m"
		r.roomElsewhere()
		allocation := r.run(r.seed(1)[0], nomadsim.JobSpec{StopTakes: nomadsim.Never})
		r.wantError(r.scale(0), "scale_timeout")
		r.nomad.FinishAllocation(allocation)
		r.tick(30 * time.Second)
		r.wantSize(0)
	})
}
