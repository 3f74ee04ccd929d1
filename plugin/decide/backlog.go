package decide

import (
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/pack"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// keepForUnread has every server count as needed while some waiting jobs have yet to be read, since any may be for them.
func keepForUnread(p *state.Pool, purchase pack.Purchase) {
	if p.Demand.Unread == 0 {
		return
	}
	for _, s := range p.Servers {
		purchase.Needed[s.ID] = true
	}
}
