package cases

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// These are ways in which real clouds and os-nova's users differ from a tidy lab.

func atPath(part string, fault sim.Fault) func(sim.Request) sim.Fault {
	return func(request sim.Request) sim.Fault {
		if strings.Contains(request.Method+" "+request.Path, part) {
			return fault
		}
		return sim.Fault{}
	}
}

func (r *rig) attachFloatingIPs() {
	r.set(keys{"floatingip_pool_name": r.cloud.AttachmentPolicy()["floatingip_pool_name"]})
}

func (r *rig) wantScaleWithin(wanted int, limit time.Duration) {
	r.t.Helper()
	call := r.beginScale(wanted)
	if err := call.wait(); err != nil || call.took > limit {
		r.t.Errorf("Scale = %v after %s", err, call.took)
	}
}

func TestUserDataThatIsAlreadyBase64IsNotEncodedTwice(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		const plain = "#cloud-config\nruncmd: [date]\n"
		r.set(keys{"user_data_template": r.writeFile(base64.StdEncoding.EncodeToString([]byte(plain)) + "\n")})
		if got := string(r.grow(1)[0].UserData); got != plain {
			t.Errorf("the guest got %q", got)
		}
	})
}

func TestTagsAndMetadataThatOnlyLookLikeOursAreTaken(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.set(keys{"tags": "na_east", "metadata": "NA_REGION=x"})
		if labels := r.grow(1)[0].Labels; labels["NA_REGION"] != "x" {
			t.Errorf("the metadata is %v", labels)
		}
	})
}

func TestRegionFromTheEnvironmentIsPointedOut(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		delete(r.config, "region_name")
		r.env["OS_REGION_NAME"] = "GRA11"
		r.plugin()
		r.wantLoggedOnce("[WARN]", "GRA11", "OS_REGION_NAME")
	})
}

func TestTwoPoliciesForOnePoolAreReported(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		for range 10 {
			r.status()
			if _, err := r.plugin().Status(with(r.policy, keys{"min_size": "0"})); err != nil {
				t.Fatal(err)
			}
		}
		r.wantLoggedOnce("[ERROR]", "two policies")
	})
}

func TestWrongPasswordDoesNotLockTheUserOut(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.config["password"] = "wrong"
		r.tick(10 * time.Minute)
		if logins := r.requests(sim.OpLogin); logins < 2 || logins > 5 {
			t.Errorf("%d logins in ten minutes", logins)
		}
	})
}

func TestReadsThatScalingCanDoWithoutDoNotHoldItUp(t *testing.T) {
	hang := sim.Fault{Delay: time.Hour}
	for path, fault := range map[string]sim.Fault{"/details": hang, "lbaas": hang, "lbaas/": {Status: http.StatusUnauthorized}} {
		t.Run(path, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.attachFloatingIPs()
				r.cloud.Wire().Intercept(atPath(path, fault))
				r.wantScaleWithin(2, time.Minute)
				r.tick(time.Minute)
				r.wantScaleWithin(1, time.Minute)
				r.wantNothingLeftBehind()
			})
		})
	}
}

func TestCloudWithoutFloatingIPsRemovesServersPromptly(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.cloud.(*novasim.Sim).AddFloatingIP(r.grow(1)[0].ID, "") // stands for a second address of any kind
		pass(time.Minute)
		r.cloud.Wire().Intercept(atPath("floatingips", sim.Fault{Status: http.StatusNotFound, Body: `{"NeutronError":{"message":"Not found"}}`}))
		r.wantScaleWithin(0, 30*time.Second)
	})
}

func TestAttachmentThatKeepsFailingCostsFewServers(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.attachFloatingIPs()
		r.interval = time.Minute
		r.cloud.Wire().Intercept(always(sim.Fault{
			Status: http.StatusConflict, Body: `{"NeutronError":{"type":"IpAddressGenerationFailure","message":"No more IP addresses"}}`,
		}, sim.OpAttach))
		r.drive(10, time.Hour)
		if creates := r.requests(sim.OpCreate); creates > 16 {
			t.Errorf("%d creates in an hour, for 10 servers", creates)
		}
		r.cloud.Wire().Intercept(nil)
		r.drive(10, 35*time.Minute)
		r.wantSize(10)
	})
}

func TestBusyLoadBalancerCostsNoServerThatHasJoined(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.interval = time.Minute
		r.cloud.Wire().Intercept(func(request sim.Request) sim.Fault {
			if request.Method == http.MethodPost && strings.Contains(request.Path, "members") {
				return sim.Fault{Status: http.StatusConflict, Body: `{"faultstring":"Load Balancer x is immutable and cannot be updated."}`}
			}
			return sim.Fault{}
		})
		r.drive(1, 30*time.Minute)
		r.wantRequests(0, sim.OpDelete, sim.OpDrain)
		r.cloud.Wire().Intercept(nil)
		r.drive(1, 10*time.Minute)
		if members := r.cloud.(*novasim.Sim).Members(); len(members) != 1 {
			t.Errorf("the members are %v", members)
		}
	})
}

func TestDeletionThatStallsIsReportedAndAskedForAgain(t *testing.T) {
	stalling := nova
	stalling.Simulator = func(options cloudtest.SimOptions) cloudtest.Simulator {
		options.DeleteTime = 24 * time.Hour
		return nova.Simulator(options)
	}
	on(t, stalling, func(t *testing.T, r *rig) {
		r.interval = time.Minute
		s := r.grow(1)[0]
		r.wantError(r.scale(0), "yet to finish deleting")
		r.restart()
		r.forgetRequests()
		r.tick(15 * time.Minute)
		r.wantReady(0)
		r.wantLoggedOnce(s.Name, "its deletion has stalled")
		r.wantRequests(1, sim.OpDelete)
	})
}
