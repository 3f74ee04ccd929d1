package cli

import (
	"maps"
	"testing"
	"testing/synctest"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/rig"
)

func TestCheckOnExoscale(t *testing.T) {
	for name, c := range map[string]struct {
		policy keys
		code   int
		want   string
	}{
		"twin templates":    {nil, exitOK, "0 errors, 0 warnings."},
		"no GPU quota":      {keys{"instance_type": exosim.GPUSize}, exitFailed, "the quota of gpua30 has run out (0 of 0"},
		"too large a disk":  {keys{"disk_size": "500"}, exitFailed, "standard.medium takes at most 400 GiB"},
		"no network":        {keys{"public_ip": "none"}, exitFailed, "no way to reach Nomad"},
		"no way out":        {keys{"security_groups": exosim.ClosedSecurityGroup}, exitOK, "none lets out TCP port 4647"},
		"one group for ten": {keys{"anti_affinity_groups": exosim.AntiAffinityGroup}, exitOK, "the pool can reach 8"},
		"two groups in turn": {
			keys{"rotating_anti_affinity_groups": exosim.AntiAffinityGroup + "," + exosim.SecondAntiAffinityGroup}, exitOK, "there is room for the policy's max of 10",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, rig.Exoscale)
				w.cloud.PublishImage()
				maps.Copy(w.policy, c.policy)
				w.run("check").want(t, c.code, c.want)
			})
		})
	}
}
