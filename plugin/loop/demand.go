package loop

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/sizing"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// Demand returns the count that the work needs, for the pool as the latest Status saw it. It asks the cloud nothing.
func (p *Pool) Demand(b *Binding, timeout time.Duration) (int, error) {
	r := p.use(b)
	survey := p.status.Survey()
	if survey == nil {
		return 0, errors.New("the pool is being scaled, or cannot be seen")
	}
	ctx, cancel := context.WithTimeout(r.ctx, timeout)
	defer cancel()
	result, err := b.target.sizer.Query(ctx, r.observer, survey)
	p.report.Sized(err)
	p.shared.Memory.SetSwaps(result.Swaps)
	if err != nil {
		return 0, err
	}
	answer := result.ForAgent(survey.Count)
	p.report.Told(answer, survey.Count)
	return answer, nil
}

// Published tells the agent's other targets of this one's pools that are sized by demand.
func (t *Target) Published() json.RawMessage { return t.sizer.Published() }

// Size says what the work needs of a pool that has been inspected, as a process that has just started would.
// most is the policy's max. Pools that were sized before it, and those of the Peers, take their share of the work.
func (b *Binding) Size(ctx context.Context, survey *plan.Pool, most int) (sizing.Result, error) {
	p := New(b)
	defer p.Close()
	return b.target.sizer.Preview(ctx, p.use(b).observer, survey, most)
}
