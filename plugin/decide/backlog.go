package decide

import (
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/pack"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// keepForUnread has every server count as needed while some waiting jobs have yet to be read, since any may be for them.
// It keeps what is suspected of absent work too. Otherwise: a job that backs off is read anew, and is bought for at once.
func keepForUnread(p *state.Pool, purchase pack.Purchase, sizing *state.Sizing) {
	if p.Demand.Unread == 0 {
		return
	}
	for _, s := range p.Servers {
		purchase.Needed[s.ID] = true
	}
	for suspect, suspicion := range p.Memory.Brake.Suspicions {
		if _, waits := sizing.Brake.Suspicions[suspect]; !waits {
			sizing.Brake.Suspicions[suspect] = suspicion
		}
	}
}
