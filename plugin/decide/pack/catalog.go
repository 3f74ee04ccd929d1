package pack

import (
	"cmp"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// catalog is all that can be bought, with what is known of it.
type catalog struct {
	tiers   [][]*supply
	options []*option
	// nodes begins with the cluster's own. Each pool's samples and its blank node follow.
	nodes *schedule.Nodes
	// judged is by the filter's Key.
	judged map[string]doubts
}

// catalogOf models each size in each zone. A node of which nothing is known has these drivers, or every start from zero
// would take two rounds. The system jobs may be nil.
func catalogOf(pools []*state.Pool, nodes []*drain.Node, drivers []string, system map[drain.JobKey]*drain.Job) *catalog {
	c := &catalog{tiers: tiersOf(pools), judged: map[string]doubts{}}
	for tier, pools := range c.tiers {
		for _, pool := range pools {
			for i := range pool.Shapes {
				pool.samples = append(pool.samples, sample{&pool.Shapes[i], len(nodes)})
				nodes = append(nodes, withMeta(pool.Shapes[i].Node, pool.Declared))
			}
			pool.blank, nodes = len(nodes), append(nodes, blankNode(pool.Declared, drivers))
			c.addOptions(pool, tier)
		}
	}
	c.nodes = schedule.NewNodes(nodes)
	if system != nil {
		c.charge(system)
	}
	for _, o := range c.options {
		o.measure()
	}
	setCosts(c.options)
	return c
}

func (c *catalog) addOptions(pool *supply, tier int) {
	plain := slices.ContainsFunc(pool.sizes, func(size size) bool { return size.Devices == 0 })
	for i := range pool.sizes {
		o := &option{size: &pool.sizes[i], pool: pool, index: len(c.options), tier: tier, models: make([]*model, len(pool.zones))}
		o.reserved = plain && o.Devices > 0
		for zone, name := range pool.zones {
			if o.offered.has(zone) {
				o.models[zone] = pool.modelOf(o.size, name)
				o.first = cmp.Or(o.first, o.models[zone])
			}
		}
		if o.first != nil {
			c.options = append(c.options, o)
		}
	}
}

// filtersOf leaves out those that only a proof needs.
func (c *catalog) filtersOf(needs *schedule.Needs) []schedule.Filter {
	return slices.DeleteFunc(append(c.nodes.Filters(needs), c.nodes.FineFilters(needs)...), func(f schedule.Filter) bool {
		return f.Subject.Kind == schedule.Caution
	})
}

// examine gives the item its filters and their doubts.
func (c *catalog) examine(it *item) {
	it.filters, it.doubts = c.filtersOf(&it.needs), nil
	for _, f := range it.filters {
		it.doubts = append(it.doubts, c.judge(f))
	}
}

// charge gives each model the system jobs that would run on it, in place of those that earlier nodes ran. One that is in
// doubt rules no work out.
func (c *catalog) charge(system map[drain.JobKey]*drain.Job) {
	var needs []state.Need
	for key, job := range system {
		for name, group := range job.Groups {
			needs = append(needs, state.Need{GroupKey: state.GroupKey{Job: key, Group: name}, Spec: job, Count: min(group.Count, 1)})
		}
	}
	slices.SortFunc(needs, func(a, b state.Need) int { return cmp.Compare(a.Name(), b.Name()) })
	items := itemsOf(needs)
	for _, it := range items {
		c.examine(it)
	}
	for _, o := range c.options {
		for zone, m := range o.models {
			if m == nil {
				continue
			}
			m.overhead, m.sureOverhead = nil, nil
			for _, it := range items {
				m.measure()
				d := it.doubtOf(o, zone)
				if d.weight >= unlikely || d.weight >= unknown && d.local || !m.room.Holds(&it.needs, it.devices) {
					continue
				}
				if m.overhead = append(m.overhead, m.allocationOf(it)); d.weight == 0 {
					m.sureOverhead = append(m.sureOverhead, m.allocationOf(it))
				}
			}
		}
	}
}

// allocationOf returns what a system job would hold of the model's room.
func (m *model) allocationOf(it *item) drain.Allocation {
	group := it.Spec.Groups[it.Group]
	a := drain.Allocation{Job: it.Job, System: true, Pinned: true, Resources: group.Resources, Ports: group.StaticPorts, SharedPorts: group.SharedPorts, Cores: group.Cores}
	a.Resources.CPU += int64(group.Cores) * m.node.CoreMHz
	after := m.emptyRoom()
	after.Take(&it.needs, it.devices)
	for i, device := range m.room.FreeDevices {
		device.Count -= after.FreeDevices[i].Count
		a.Devices = append(a.Devices, device)
	}
	return a
}
