package decide

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/pack"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

const (
	// mostNew bounds the servers that one trade runs beside the old ones.
	mostNew = 4
	// One set of servers is tried on mostTries mixes of several. A search ends once it has tried to move searchEffort
	// allocations, but for swaps of one for one. To list mixesPerMove mixes is as much work as one.
	mostTries    = 12
	searchEffort = 5000
	mixesPerMove = 50
	// tradePause follows a trade that has removed no server, so that what stopped it does not cost a boot each time.
	tradePause = time.Hour
	rounding   = 1e-9
)

// tradable is a server that may go to save money, with what would have to move.
type tradable struct {
	*state.Server
	offer state.Offer
	// moving is its services, and its share of the foreseen work.
	moving []drain.Allocation
	size   schedule.Amount
	// since is when its timer began, or now.
	since time.Time
	// use is the share of its price that its work is worth.
	use float64
}

// deal is a Proposal, with what it was proved on.
type deal struct {
	state.Proposal
	old   []*tradable
	nodes []*drain.Node
	// overhead holds the system jobs of the new nodes, by ID.
	overhead map[string][]drain.Allocation
}

// dealer searches one pool for deals.
type dealer struct {
	*state.Pool
	forecasts  pack.ZoneForecasts
	departures *departures
	spreads    *spreads
	inZone     map[string]int
	jobs       map[drain.JobKey]*drain.Job
	effort     int
}

// findDeals returns the trades that would save swap_min_saving, the best first. They may overlap. The new servers of each
// hold all the work of the old, and cost less, so nothing that follows from a trade can undo it.
func findDeals(p *state.Pool, purchase pack.Purchase, released func(*state.Server) bool) (deals []*deal) {
	r := &dealer{
		Pool: p, forecasts: pack.Forecasts(p), departures: newDepartures(p), spreads: newSpreads(p.Nodes, p.Work),
		inZone: countByZone(p), jobs: maps.Clone(p.Work.Jobs), effort: searchEffort,
	}
	all := r.tradables(purchase)
	// A release saves a server's whole price, which would pass for the saving of any set with it.
	staying := lists.Filter(all, func(t *tradable) bool { return !released(t.Server) })
	deals = r.dealsAmong(staying)
	// Work may be tied to its zone.
	for _, zone := range slices.Sorted(maps.Keys(r.inZone)) {
		if here := lists.Filter(staying, func(t *tradable) bool { return t.Zone == zone }); len(here) < len(staying) {
			deals = append(deals, r.dealsAmong(here)...)
		}
	}
	for _, t := range all {
		best := r.cheapest([]*tradable{t}, 0, mostNew)
		if best != nil && best.Change() != 0 {
			// A swap of one for one needs nothing of the agent.
			deals, best = append(deals, best), r.cheapest([]*tradable{t}, 0, 1)
		}
		if best != nil {
			deals = append(deals, best)
		}
	}
	slices.SortStableFunc(deals, func(a, b *deal) int { return cmp.Compare(b.RoundedSaving(), a.RoundedSaving()) })
	return deals
}

// tradables returns those that have waited long enough first, and then the emptiest for their price.
func (r *dealer) tradables(purchase pack.Purchase) (all []*tradable) {
	for _, s := range r.Servers {
		offer, _ := r.OfferOf(s)
		if s.Phase != state.Serving || !s.Alone() || !offer.Priced || purchase.Needed[s.ID] || r.Now.Sub(s.Memory.TradedAt) < tradePause {
			continue
		}
		replaced, _ := dueFor(r.Pool, s)
		objection, _ := Objection(r.Pool, s, state.Cheaper)
		if s.Asked != "" || cmp.Or(string(replaced), objection, harm(r.Pool, s, state.Cheaper)) != "" {
			continue
		}
		t := &tradable{Server: s, offer: offer, since: runningSince(r.Pool, s, s.Memory.CheaperSince)}
		if r.gathers([]*tradable{t}, nil) {
			continue
		}
		t.moving = append(lists.Filter(r.Allocations(s), state.ToMove), r.foreseenOn(s, purchase)...)
		for _, a := range t.moving {
			t.size[schedule.CPU] += a.Resources.CPU
			t.size[schedule.Memory] += a.Resources.MemoryMB
		}
		t.use = pack.Worth(r.forecasts.In(s.HomeZone()), t.size) / max(offer.Price, rounding)
		all = append(all, t)
	}
	waits := func(t *tradable) time.Duration {
		return min(max(r.Policy.Demand.ScaleInAfter-r.Now.Sub(t.since), 0), 1)
	}
	slices.SortStableFunc(all, func(a, b *tradable) int { return cmp.Or(cmp.Compare(waits(a), waits(b)), cmp.Compare(a.use, b.use)) })
	return all
}

// foreseenOn returns the work that does not run yet, and that counts on the server's room.
func (r *dealer) foreseenOn(s *state.Server, purchase pack.Purchase) (foreseen []drain.Allocation) {
	for _, need := range purchase.Foreseen[s.ID] {
		foreseen, r.jobs[need.Job] = append(foreseen, need.Allocations()...), need.Spec
	}
	return foreseen
}

// dealsAmong adds one server after another to a set. It keeps each set that saves swap_min_saving more than any smaller
// one, so that no work is moved for less.
func (r *dealer) dealsAmong(servers []*tradable) (deals []*deal) {
	if len(servers) < 2 {
		return nil
	}
	var set []*tradable
	var best float64
	for _, next := range servers {
		if len(set) == cloud.MostTraded || r.effort <= 0 {
			break
		}
		with := append(slices.Clip(set), next)
		if r.effort -= len(next.moving) + 1; r.gathers(with, nil) || !r.hasAHome(next) {
			continue
		}
		set = with
		found := r.cheapest(set, best, mostNew)
		if found == nil {
			continue
		}
		if best = found.Saving; len(set) > 1 {
			deals = append(deals, found)
		}
	}
	return deals
}

// hasAHome is false for a server with work that no new node would take, which would spoil every set with it.
func (r *dealer) hasAHome(t *tradable) bool {
	choices := r.forecasts.In(t.HomeZone())
	for i := range slices.Backward(choices) {
		f := &choices[i]
		if f.Room[schedule.CPU] < t.size[schedule.CPU] || f.Room[schedule.Memory] < t.size[schedule.Memory] {
			continue
		}
		if r.sureToFit(r.dealOf([]*tradable{t}, pack.Mix{Servers: []*pack.Forecast{f}}, nil)) {
			return true
		}
	}
	// A node that is nearly full may need several, or the like of it may not be for sale just now.
	return !slices.ContainsFunc(choices, func(f pack.Forecast) bool {
		return f.Room[schedule.CPU] >= t.size[schedule.CPU] && f.Room[schedule.Memory] >= t.size[schedule.Memory]
	})
}

// cheapest returns the best deal for just these servers that beats a saving by swap_min_saving, or nil.
func (r *dealer) cheapest(old []*tradable, toBeat float64, most int) *deal {
	wanted := r.wantedFor(old)
	wanted.Most, wanted.MostPrice = most, wanted.MostPrice-toBeat-r.Policy.Demand.SwapMinSaving+rounding
	if r.effort <= 0 {
		wanted.Most = 1
	}
	zones, tries := r.zonesFor(old), 0
	mixes := pack.Mixes(r.forecasts.In(zones[0]), wanted)
	r.effort -= 1 + len(mixes)/mixesPerMove
	for _, mix := range mixes {
		several := len(mix.Servers) > 1
		if (several || len(old) > 1) && r.effort <= 0 || several && tries >= mostTries {
			continue
		}
		if several {
			tries++
		}
		d := r.dealOf(old, mix, zones)
		if !r.gathers(old, d) && !r.spreads.Abandons(d.oldNodes(), d.nodes) && r.sureToFit(d) {
			return d
		}
	}
	return nil
}

// wantedFor describes their work, with their own price as the most.
func (r *dealer) wantedFor(old []*tradable) pack.Wanted {
	wanted, apart := pack.Wanted{Least: len(old) - (r.Count - r.Floor(0))}, map[state.GroupKey]int{}
	for _, t := range old {
		wanted.MostPrice += t.offer.Price
		for i := range t.moving {
			a := &t.moving[i]
			for d, size := range schedule.AmountOf(a.Resources, 1) {
				wanted.Total[d], wanted.Largest[d] = wanted.Total[d]+size, max(wanted.Largest[d], size)
			}
			wanted.UsesDevice = wanted.UsesDevice || len(a.Devices) > 0
			if len(old) == 1 {
				continue
			}
			if needs := schedule.NeedsOf(a, r.jobs[a.Job]); needs.Excludes(&needs) {
				apart[state.GroupOf(a)]++
				wanted.Least = max(wanted.Least, apart[state.GroupOf(a)])
			}
		}
	}
	return wanted
}

// zonesFor returns the old servers' zones, for the new ones to take in turn: first that which would be left the emptiest.
func (r *dealer) zonesFor(old []*tradable) []string {
	left := map[string]int{}
	for _, t := range old {
		if _, seen := left[t.HomeZone()]; !seen {
			left[t.HomeZone()] = r.inZone[t.Zone]
		}
		left[t.HomeZone()]--
	}
	zones := slices.SortedFunc(maps.Keys(left), func(a, b string) int { return cmp.Or(cmp.Compare(left[a], left[b]), cmp.Compare(a, b)) })
	usable := func(zone string) bool {
		return !r.Memory.BadZones[zone].Active(r.Now) && len(r.forecasts.In(zone)) > 0
	}
	for _, choice := range [][]string{zones, r.forecasts.Zones()} {
		if good := lists.Filter(choice, usable); len(good) > 0 {
			return good
		}
	}
	return zones
}

// dealOf puts the servers of the mix in the zones in turn, where those have their size.
func (r *dealer) dealOf(old []*tradable, mix pack.Mix, zones []string) *deal {
	d := &deal{Proposal: state.Proposal{Price: mix.Price, Saving: -mix.Price}, old: old, overhead: map[string][]drain.Allocation{}}
	for _, t := range old {
		d.Old, d.Saving = append(d.Old, state.Traded{ID: t.ID, Name: t.Name, Size: t.offer.SizeName}), d.Saving+t.offer.Price
	}
	for i, f := range mix.Servers {
		if len(zones) > 0 {
			there := r.forecasts.In(zones[i%len(zones)])
			if at := slices.IndexFunc(there, func(other pack.Forecast) bool { return other.Size == f.Size }); at >= 0 {
				f = &there[at]
			}
		}
		node := new(*f.Node)
		node.ID = "new server " + strconv.Itoa(i)
		d.New, d.nodes, d.overhead[node.ID] = append(d.New, state.Place{Size: f.Size, Zone: f.Zone}), append(d.nodes, node), f.Overhead
	}
	return d
}

func (d *deal) oldNodes() (nodes []*drain.Node) {
	for _, t := range d.old {
		nodes = append(nodes, t.Node)
	}
	return nodes
}

// sureToFit asks for the proof that admit will ask for, with the new nodes as the only others.
func (r *dealer) sureToFit(d *deal) bool {
	allocations, nodes := maps.Clone(d.overhead), slices.Clone(d.nodes)
	for _, t := range d.old {
		// Or each would be proved to fit on those that are yet to be taken away.
		closed := new(*t.Node)
		closed.Eligible = false
		nodes, allocations[closed.ID] = append(nodes, closed), t.moving
		if len(d.old)+len(d.nodes) > 2 {
			r.effort -= len(t.moving)
		}
	}
	proof := fit.New(nodes, allocations, r.jobs)
	return !slices.ContainsFunc(d.old, func(t *tradable) bool { return proof.Remove(t.Node.ID) != nil })
}

// gathers reports whether admit might refuse one of the old servers, since a group could end up on one node. With no deal,
// it judges only the nodes that there are.
func (r *dealer) gathers(old []*tradable, d *deal) bool {
	goes := func(nodeID string) bool {
		return r.departures.leaving[nodeID] || slices.ContainsFunc(old, func(t *tradable) bool { return t.Node.ID == nodeID })
	}
	for _, t := range old {
		for _, here := range r.departures.shares(t.Node) {
			all, nodeIDs := r.Work.ReplicasOf(state.GroupOf(here.Example)), r.Work.NodesOf(state.GroupOf(here.Example))
			if len(nodeIDs) < 2 || len(nodeIDs) > len(old)+len(r.departures.leaving)+1 {
				continue
			}
			couldTakeAll := func(nodeID string) bool { return r.departures.couldTakeAll(nodeID, here.Example, all.Running()) }
			newOneCould := func(node *drain.Node) bool {
				return r.departures.hasRoomForAll(node, d.overhead[node.ID], here.Example, all.Running())
			}
			switch staying := slices.DeleteFunc(slices.Clone(nodeIDs), goes); {
			case len(staying) == 1 && !keptApart(r.Pool, state.GroupOf(here.Example)) && couldTakeAll(staying[0]):
				return true
			case len(staying) == 0 && (slices.ContainsFunc(nodeIDs, couldTakeAll) || d != nil && slices.ContainsFunc(d.nodes, newOneCould)):
				return true
			}
		}
	}
	return false
}

// leavesRoom proves the deal in the whole cluster, where the work may land anywhere. The headroom must keep its room, and
// so must the servers that are about to be released. Otherwise a purchase would follow the trade, or it would cost a release.
func leavesRoom(p *state.Pool, d *deal, released func(*state.Server) bool) bool {
	work := &state.Work{Allocations: maps.Clone(p.Work.Allocations), Jobs: p.Work.Jobs, Deployments: p.Work.Deployments}
	maps.Copy(work.Allocations, d.overhead)
	room := roomAfterClaims(p.WithWork(work), append(nodesForFit(p), d.nodes...), p.Demand.Others)
	for _, s := range p.Servers {
		if released(s) && s.HasLiveNode() {
			_ = room.Remove(s.Node.ID)
		}
	}
	return !slices.ContainsFunc(d.old, func(t *tradable) bool { return room.Remove(t.Node.ID) != nil })
}
