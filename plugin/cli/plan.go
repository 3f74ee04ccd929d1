package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

type planView struct {
	poolView
	changeView
	Asked      int            `json:"asked"`
	Wanted     int            `json:"wanted"` // raised to min_size
	ZonesAfter map[string]int `json:"zones_after"`
	Short      int            `json:"short"`
	WhyShort   string         `json:"why_short,omitempty"`
}

func (in *invocation) plan() int {
	policies := policiesOf(in.load())
	if in.count == nil && !slices.ContainsFunc(policies, (*policy).mayBeByDemand) {
		in.printerTo(in.Stderr).findings(in.findings.remarkable()) // a broken file may be why
		return in.misuse("give the wanted number of servers with -count, which only a pool with size_by_demand does without")
	}
	var view *planView
	if len(policies) > 1 {
		var names []string
		for _, p := range policies {
			names = append(names, fmt.Sprintf("%s (%s)", p.Name, p.File))
		}
		return in.misuse("a plan is for one pool; choose among %s with -pool or -policy", strings.Join(names, ", "))
	} else if len(policies) == 1 && policies[0].settings != nil {
		if c := in.connect(policies[0].target); c != nil {
			defer c.Close()
			if in.count == nil {
				view = c.previewDemand(policies[0])
			} else {
				view = c.previewCount(policies[0], *in.count)
			}
		}
	}
	exitCode := in.exitCode(view != nil && view.Short > 0)
	if in.json {
		return in.writeJSON(map[string]any{"plan": view, "findings": in.findings.remarkable()}, exitCode)
	}
	in.printerTo(in.Stderr).findings(in.findings.remarkable())
	if view != nil {
		view.write(in.printerTo(in.Stdout))
	}
	return exitCode
}

// mayBeByDemand is also true if the key is there, and a mistake keeps the policy from being read.
func (p *policy) mayBeByDemand() bool {
	return p.byDemand() || p.settings == nil && p.Config["size_by_demand"] != ""
}

func (c *connection) previewCount(p *policy, asked int) *planView {
	p.checkCount(asked)
	// What is being replaced takes a look of its own, which also reads the work of every node.
	return c.preview(p, asked, func() (poolLook, bool) { return c.look(p) })
}

// previewDemand plans the purchase that the work needs. It plans no release, since only the running plugin knows how
// long a server has been unneeded.
func (c *connection) previewDemand(p *policy) *planView {
	whole, ok := c.look(p)
	if !ok {
		return nil
	}
	demand := c.size(p.target, map[*policy]poolLook{p: whole})[p]
	if demand == nil {
		return nil
	}
	asked := whole.Count
	if demand.Needed > asked {
		asked = min(max(demand.Needed, p.Min), p.Max)
	}
	view := c.preview(p, asked, func() (poolLook, bool) { return whole, true })
	if view != nil {
		view.Demand = demand
	}
	return view
}

// preview returns nil if Scale would fail before it began, which has then been reported.
func (c *connection) preview(p *policy, asked int, look func() (poolLook, bool)) *planView {
	ctx, cancel := p.target.bounded()
	defer cancel()
	pool, change, err := c.Bind(p.settings).Preview(ctx, asked)
	if c.reportLog(p.reporter); p.failed(topicPlan, err) {
		return nil
	}
	whole, ok := look()
	if !ok {
		return nil
	}
	planned := poolLook{Pool: pool, seesWork: change.To < change.From, secrets: p.secrets}
	view := &planView{
		poolView: planned.poolView(p), changeView: planned.changeView(change),
		Asked: asked, Wanted: pool.Floor(asked), ZonesAfter: map[string]int{}, Short: change.Short, WhyShort: p.secrets.Clean(change.WhyShort),
	}
	view.acts = p.warnIfOutdated(record.NewClient(c.Nomad(), p.target.agent.StatePath)).live()
	view.Replacing = whole.changeView(whole.replacing)
	view.Kept = slices.DeleteFunc(whole.keptViews(p), func(kept keptView) bool {
		return slices.ContainsFunc(change.Remove, func(r state.Removal) bool { return r.ID == kept.ID }) ||
			slices.ContainsFunc(change.TakeBack, func(m *state.Server) bool { return m.ID == kept.ID })
	})
	view.Cost = planned.costView(p, change, whole.replacing)
	for _, zone := range view.Zones {
		view.ZonesAfter[zone.Zone] = zone.Count
	}
	for _, m := range change.TakeBack {
		view.ZonesAfter[m.Zone]++
	}
	for _, placement := range change.Launch {
		view.ZonesAfter[placement.Offer.Zone]++
	}
	for _, removal := range change.Remove {
		if countsInZone(removal.Server) {
			view.ZonesAfter[removal.Zone]--
		}
	}
	return view
}

// checkCount warns of a count that the agent would cap. The plugin itself never sees min and max.
func (p *policy) checkCount(asked int) {
	switch {
	case asked > p.Max:
		p.add(levelWarning, topicPlan, "-count is %d and the policy's max is %d, so the agent would never ask for it; lower -count or raise max", asked, p.Max)
	case asked < p.Min:
		p.add(levelNote, topicPlan, "-count is %d and the policy's min is %d, so the agent would never ask for it", asked, p.Min)
	}
}

// countsInZone counts a server and its successor once, where the successor is.
func countsInZone(m *state.Server) bool {
	return m.Phase.Counted() && m.Successor == nil && !m.Outgoing
}

func (v planView) write(out printer) {
	state := fmt.Sprintf("%d → %d", v.Count, v.Wanted)
	if v.Count == v.Wanted && v.Demand != nil {
		state = fmt.Sprintf("nothing to launch, the count is %d", v.Count)
	} else if v.Count == v.Wanted {
		state = fmt.Sprintf("nothing to do, the count is %d", v.Count)
	}
	if v.Wanted != v.Asked {
		state += fmt.Sprintf(", as min_size allows no fewer (%d was asked for)", v.Asked)
	}
	v.writeHeading(out, state)
	v.changeView.write(out, "")
	now := map[string]int{}
	for _, zone := range v.Zones {
		now[zone.Zone] = zone.Count
	}
	var zones [][]string
	for _, zone := range slices.Sorted(maps.Keys(v.ZonesAfter)) {
		zones = append(zones, []string{orDash(zone), strconv.Itoa(now[zone]), strconv.Itoa(v.ZonesAfter[zone])})
	}
	out.section("", []string{"ZONE", "NOW", "AFTER"}, zones)
	v.Replacing = v.Replacing.without(reasonsShown(v.Kept), nil)
	v.writeRemarks(out, time.Now())
	if v.Short > 0 {
		out.gap()
		out.line(yellow, "It falls short by %d: %s", v.Short, v.WhyShort)
	}
}
