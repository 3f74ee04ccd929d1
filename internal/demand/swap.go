package demand

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/fit"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// Swap is a cheaper size that a server's services have been sure to fit since some time.
type Swap struct {
	Size  string
	Since time.Time
}

// Swaps returns the servers that a cheaper one could replace, by ID. earlier is the last result. A swap only ever goes
// to a lower price, and leaves the work and the headroom their room, so nothing that follows from it can undo it.
func Swaps(cluster Cluster, pool Pool, supply *Supply, purchase Purchase, earlier map[string]Swap, now time.Time) map[string]Swap {
	if pool.Policy.Demand.SwapMinSaving == 0 {
		return nil
	}
	options, _ := optionsOf([][]*Supply{{supply}}, nil, nil)
	options = slices.DeleteFunc(options, func(o *option) bool { return !o.Priced })
	slices.SortStableFunc(options, func(a, b *option) int { return compareSums(a.cost, b.cost) })
	swaps, departures := map[string]Swap{}, pool.Survey.NewDepartures()
	for _, m := range pool.Survey.Members {
		if m.Phase != plan.Serving || m.Predecessor != nil || m.Successor != nil || purchase.Needed[m.ID] {
			continue
		}
		objection, _ := pool.Survey.Objection(m, plan.Cheaper)
		if cmp.Or(objection, pool.Survey.Harm(m, plan.Cheaper), departures.Gathers(m.Node)) != "" {
			continue
		}
		zone := max(slices.Index(supply.Zones, zoneOf(m)), 0)
		work := movingWork(cluster, pool, m, purchase.headroom[m.ID])
		i := slices.IndexFunc(options, func(o *option) bool {
			return o.Open.has(zone) && o.models[zone] != nil && pool.Survey.Saves(m, o.Name) && work.sureToFit(o, o.models[zone])
		})
		if i >= 0 {
			swaps[m.ID] = Swap{Size: options[i].Name, Since: cmp.Or(earlier[m.ID].Since, now)}
		}
	}
	return swaps
}

// moving is the work of one node, with its share of the headroom.
type moving struct {
	node        *drain.Node
	allocations []drain.Allocation
	jobs        map[drain.JobKey]*drain.Job
	size        drain.Resources
	usesDevice  bool
	// unforeseen is true if some of it can be judged only on a node that exists.
	unforeseen bool
}

func movingWork(cluster Cluster, pool Pool, m *plan.Member, headroom int) moving {
	want := headroomOf(pool.Policy)
	w := moving{node: m.Node, jobs: map[drain.JobKey]*drain.Job{want.Job: want.Spec}}
	kept := drain.Allocation{Name: want.Name(), Job: want.Job, Resources: pool.Policy.Demand.HeadroomSize}
	w.allocations = slices.Repeat([]drain.Allocation{kept}, headroom)
	for _, a := range cluster.Work.Allocations[m.Node.ID] {
		if !a.Pinned && !a.Stopping {
			w.allocations, w.jobs[a.Job] = append(w.allocations, a), cluster.Work.Jobs[a.Job]
			w.usesDevice = w.usesDevice || len(a.Devices) > 0
			w.unforeseen = w.unforeseen || schedule.RoughNeedsOf(&a, w.jobs[a.Job]).Unjudged != ""
		}
	}
	for _, a := range w.allocations {
		w.size.CPU += a.Resources.CPU
		w.size.MemoryMB += a.Resources.MemoryMB
	}
	return w
}

// sureToFit asks for the proof that the gate will ask for, with the new node as the only other.
func (w moving) sureToFit(o *option, next *model) bool {
	if next.guessed || w.unforeseen || o.reserved && !w.usesDevice || w.size.CPU > o.room[schedule.CPU] || w.size.MemoryMB > o.room[schedule.Memory] {
		return false
	}
	node := *next.node
	node.ID = "successor"
	allocations := map[string][]drain.Allocation{w.node.ID: w.allocations, node.ID: next.overhead}
	return fit.New([]*drain.Node{w.node, &node}, allocations, w.jobs).Remove(w.node.ID) == nil
}
