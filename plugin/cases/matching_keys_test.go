package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestNodesWithEitherKeyForTheirIDAreMatchedInOnePool(t *testing.T) {
	onBothCloudsWithEach(t, map[string]keys{
		"no id_attribute": nil,
		"the plain key":   {"id_attribute": "meta.instance_id"},
		"the unique key":  {"id_attribute": "meta.unique.instance_id"},
	}, func(t *testing.T, r *rig, config keys) {
		r.config = with(r.config, config)
		r.roomElsewhere()
		for _, key := range []string{"instance_id", "unique.instance_id"} {
			s := r.add(cloudtest.Machine{}, unrecognisable, func(m cloudtest.Machine, g *guest) { g.Meta = keys{key: m.ID} })
			r.run(s, nomadsim.JobSpec{StopTakes: 5 * time.Second})
		}
		r.mustScale(0)
		r.wantSize(0)
		r.wantRequests(2, sim.OpDrain)
	})
}
