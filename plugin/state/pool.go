package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// Pool is a pool at one moment. It does not change, so goroutines may share it. Its JSON is what the agent's other
// targets are told of it.
type Pool struct {
	Name     string
	Priority int
	DryRun   bool
	// WhyUnavailable says why it is not even asked to grow, or is empty.
	WhyUnavailable string
	// Servers is all of them, oldest first.
	Servers []*Server
	// Count is the pool's size, as the agent is told it.
	Count int
	// Offers is empty until the policy's names have resolved.
	Offers   []Offer
	Limits   Limits
	Shapes   []Shape
	Declared Declared
	// Trials holds the IDs of the servers that were bought on a guess, and have had no work yet.
	Trials []string
	// Failing is true if its latest servers have not come to serve. Work then goes to the other pools first.
	Failing bool
	// Needs is the work that wants room for a reason that only this pool knows of.
	Needs []Need
	// Local is nil for another pool. It has the policy, and so may hold secrets.
	*Local `json:"-"`
}

// Local is what is known of a pool only where it is decided.
type Local struct {
	Settings
	Reading
	Now    time.Time
	Hold   Hold
	Memory PoolMemory
	Index  *NodeIndex
	// Listed is the pool's Servers as the cloud has listed them, which is how they lie in memory. It is for a pass over
	// all whose result does not depend on their order.
	Listed []*Server
	// Leaving holds the IDs of the nodes that any pool of the target is removing.
	Leaving map[string]bool
	// UnmatchedNodes is the live nodes that the policy's filter finds and that match no server.
	UnmatchedNodes []*drain.Node
	// NewestUnmatched is the last of those to have registered, or nil.
	NewestUnmatched *drain.Node
	Reach           Reach
	// Foreseen is the work that does not exist yet, and that a saving has to leave room for. Only a sizing sets it.
	Foreseen []Need

	byID map[string]*Server
}

// Server returns the one with this ID, or nil.
func (p *Pool) Server(id string) *Server { return p.byID[id] }

// WithWork returns the pool as it would be if its Reading had had this.
func (p *Pool) WithWork(work *Work) *Pool {
	with := *p
	with.Local = new(*p.Local)
	with.Work = work
	return &with
}

// Allocations returns what runs on the server, if the Work has been read.
func (p *Pool) Allocations(s *Server) []drain.Allocation {
	if p.Work == nil || !s.HasLiveNode() {
		return nil
	}
	return p.Work.Allocations[s.Node.ID]
}

// OlderThan is false where the cloud left out the time, so that a sparse reply condemns nothing.
func (p *Pool) OlderThan(s *Server, age time.Duration) bool {
	created := cmp.Or(s.Memory.Launched, s.Created)
	return !created.IsZero() && p.Now.Sub(created) > age
}

// Floor raises a wanted count to min_size.
func (p *Pool) Floor(wanted int) int { return max(wanted, p.Policy.MinSize) }

// LimitsWith returns a copy of the pool's, with the agent's budget as the deciding pool knows it, which may be nil.
// Another pool's notice may be minutes old.
func (p *Pool) LimitsWith(shared *Budget) *Limits {
	limits := p.Limits.Clone()
	limits.Budgets = slices.DeleteFunc(limits.Budgets, func(money Budget) bool { return money.Shared })
	if shared != nil {
		limits.Budgets = append(limits.Budgets, *shared)
	}
	return &limits
}

// WithOrders returns the pool once those of these servers that its quotas and budgets allow are on their way. No listing shows them yet.
func (p *Pool) WithOrders(orders []Order) *Pool {
	with := *p
	with.Servers, with.Limits = slices.Clip(p.Servers), p.Limits.Clone()
	for _, order := range orders {
		i := slices.IndexFunc(p.Offers, func(offer Offer) bool { return offer.SizeName == order.Sizes[0] && offer.Open })
		if i < 0 || order.Outbid || with.Limits.Exhausted(p.Offers[i].Cost) != nil || with.Limits.Unaffordable(&p.Offers[i]) != nil {
			continue
		}
		with.Limits.Take(&p.Offers[i], 1)
		instance := &cloud.Instance{Traits: p.Offers[i].Traits}
		if len(order.Zones) > 0 {
			instance.Zone = order.Zones[0]
		}
		with.Servers = append(with.Servers, &Server{Instance: instance, Phase: Booting, Coming: true})
	}
	return &with
}
