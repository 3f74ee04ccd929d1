package exoscale

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// outageGrace is how long a pool waits for a zone that its policy has dropped. Going on without the zone lowers the
// count, so a brief fault there must not buy servers.
const outageGrace = 2 * time.Minute

// outage is how long a zone's listings have been failing.
type outage struct {
	mu    sync.Mutex
	since time.Time // zero if the last listing succeeded
}

func (o *outage) note(began time.Time, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err == nil:
		o.since = time.Time{}
	case o.since.IsZero():
		o.since = began
	}
}

func (o *outage) lasting() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.since.IsZero() && time.Since(o.since) >= outageGrace
}

// goesOnWithout is true for a zone that is down, and that the operator has taken out of the policy.
func (p *provider) goesOnWithout(z *zone) bool {
	return !slices.Contains(p.serverSpec.zones, z.name) && z.outage.lasting()
}

// leaveToSurvey stops counting a zone's instances. The survey finds them again once the zone answers.
func (p *provider) leaveToSurvey(z *zone) {
	p.log.Warn("going on without a zone that is down and no longer in the policy; "+
		"the pool's instances there are neither counted nor deleted until it answers", "pool", p.pool.Name, "zone", z.name)
	p.footprint.note(z.name, false)
	p.survey.expedite(z.name)
}

// unseenInstance stands for an instance in a zone that the pool goes on without. It is not gone, so nothing of
// its is released. Its labels cannot be read, so it is no pool's, and is neither counted nor touched.
func unseenInstance(z *zone, id string) cloud.Instance {
	return cloud.Instance{
		Ref: cloud.Ref{ID: id, Zone: z.name}, State: cloud.Changing, CloudState: "unknown", Locked: true,
		Fault: cloud.Errorf(cloud.ErrTransient, "the zone %s does not answer", z.name),
	}
}

// poolZones returns the zones that must answer for a listing to be whole, and the others.
// A name that is no zone stops launches, in Resolve, and does not stop a scale-in.
func (p *provider) poolZones(ctx context.Context) (own, foreign []*zone, err error) {
	all, err := p.allZones(ctx, p.serverSpec.zones...)
	if err != nil {
		return nil, nil, err
	}
	own, problems := pickZones(all, p.serverSpec.zones)
	if len(problems) > 0 && p.warnedOfZones.CompareAndSwap(false, true) {
		p.log.Warn("cannot see a zone of the policy; the pool can shrink, and cannot grow", "pool", p.pool.Name, "error", problems)
	}
	if len(own) == 0 {
		// Any zone may be the one that was meant, and to skip it would show an empty pool.
		return all, nil, nil
	}
	return own, slices.DeleteFunc(slices.Clone(all), func(z *zone) bool { return slices.Contains(own, z) }), nil
}
