package fit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// kind is all the movers that have the same needs, with running totals that make each removal cheap.
type kind struct {
	needs
	id          int
	deviceNeeds []deviceNeed
	bulkPerUnit amount
	alone       bool // two never share a node

	filters []filter
	// reach is where the scheduler might put one. Full nodes are in it, as their work may end.
	reach     hostSet
	barred    hostSet    // by distinct_hosts
	relations []relation // by the id of a kind
	heaviest  measure    // of any one host

	supply, threat measure // of the hosts that stay, and of all movers
	tally          []int   // the hosts that stay, by obstacle
	moving         int64
	example        *drain.Allocation
}

// relation is how the movers of two kinds meet.
type relation uint8

const (
	apart relation = iota // no node takes both
	sharing
	exclusive
)

// obstacle is why a host cannot take a kind. One for each filter follows those below.
type obstacle int

const (
	none obstacle = iota
	portTaken
	sameHost
	noDevices
	noRoom      // plus the dimension
	firstFilter = noRoom + dimensions
)

func newKind(n needs, hs *hosts, earlier []*kind) *kind {
	k := &kind{
		needs: n, id: len(earlier), deviceNeeds: deviceNeeds(n.devices), alone: n.excludes(&n),
		filters: hs.filtersFor(&n), reach: hs.newSet(), barred: hs.newSet(),
	}
	for _, tenant := range hs.tenants[n.distinct.job] {
		if n.distinct.on && (n.distinct.group == "" || n.distinct.group == tenant.group) {
			k.barred.add(tenant.host)
		}
	}
	k.survey(hs)
	for _, other := range earlier {
		relation := k.relationTo(other)
		k.relations, other.relations = append(k.relations, relation), append(other.relations, relation)
		k.threat.add(k.harmBy(other), other.moving)
	}
	k.relations = append(k.relations, k.relationTo(k))
	return k
}

// survey also looks at the hosts that are removed, so that no verdict depends on when a kind was first met.
func (k *kind) survey(hs *hosts) {
	k.tally = make([]int, int(firstFilter)+len(k.filters))
	homes := make([]*host, 0, len(hs.all))
	for i := range hs.all {
		h := &hs.all[i]
		obstacle := k.obstacleOn(h)
		if obstacle < firstFilter {
			k.reach.add(i)
		}
		if obstacle == none {
			homes = append(homes, h)
		}
		if !h.removed {
			k.tally[obstacle]++
		}
	}
	k.bulkPerUnit = bulkPerUnit(k.size, homes)
	for _, h := range homes {
		weight := k.weightOn(h)
		k.heaviest = newMeasure(max(k.heaviest[slots], weight[slots]), max(k.heaviest[bulk], weight[bulk]))
		if !h.removed {
			k.supply.add(weight, 1)
		}
	}
}

func (k *kind) relationTo(other *kind) relation {
	switch {
	case !k.reach.meets(other.reach):
		return apart
	case k.excludes(&other.needs):
		return exclusive
	}
	return sharing
}

func (k *kind) obstacleOn(h *host) obstacle {
	for i := range k.filters {
		if !k.filters[i].passing.has(h.index) {
			return firstFilter + obstacle(i)
		}
	}
	switch {
	case slices.ContainsFunc(k.ports, h.portTaken):
		return portTaken
	case k.barred.has(h.index):
		return sameHost
	case deviceSlots(k.deviceNeeds, h.devices) == 0:
		return noDevices
	}
	for d, need := range k.size {
		if h.room[d] < need {
			return noRoom + obstacle(d)
		}
	}
	return none
}

// after returns the totals as they would be with more movers, and without a host, which may be nil.
func (k *kind) after(lost *host, added []movers) (supply, threat measure) {
	supply, threat = k.supply, k.threat
	if lost != nil && k.obstacleOn(lost) == none {
		supply.add(k.weightOn(lost), -1)
	}
	for _, m := range added {
		threat.add(k.harmBy(m.kind), m.count)
	}
	return supply, threat
}

// sureToFit is true if a mover of this kind would find a node even if it were placed last.
func (k *kind) sureToFit(lost *host, added []movers) bool {
	supply, threat := k.after(lost, added)
	threat.add(k.harmBy(k), -1)
	return k.unjudged == "" && supply.outweighs(threat)
}

func (k *kind) refusal(allocation *drain.Allocation, lost *host) error {
	name := fmt.Sprintf("allocation %s (%.8s)", allocation.Name, allocation.ID)
	if k.unjudged != "" {
		return fmt.Errorf("%s has %s, so its fit cannot be judged", name, k.unjudged)
	}
	tally := slices.Clone(k.tally)
	if lost != nil {
		tally[k.obstacleOn(lost)]--
	}
	if tally[none] > 0 {
		return fmt.Errorf("%s may find no room: it needs %s, and other work that must move could fill the %s that can take it",
			name, k.contested(), nodeCount(tally[none]))
	}
	var reasons []string
	for o, count := range tally {
		if count > 0 {
			reasons = append(reasons, fmt.Sprintf("%s (%s)", k.describe(obstacle(o)), nodeCount(count)))
		}
	}
	if len(reasons) == 0 {
		reasons = []string{"no other node is ready and eligible"}
	}
	return fmt.Errorf("%s fits on no node that stays: %s", name, strings.Join(reasons, "; "))
}

func (k *kind) describe(o obstacle) string {
	if o >= firstFilter {
		return k.filters[o-firstFilter].lack
	}
	return [...]string{
		portTaken:       fmt.Sprintf("a static port of %v is taken", k.ports),
		sameHost:        "ruled out by distinct_hosts",
		noDevices:       "too few free devices for " + requestNames(k.devices),
		noRoom + cpu:    fmt.Sprintf("less than %d MHz of CPU free", k.size[cpu]),
		noRoom + memory: fmt.Sprintf("less than %d MB of memory free", k.size[memory]),
		noRoom + disk:   fmt.Sprintf("less than %d MB of disk free", k.size[disk]),
		noRoom + places: "at node_max_allocs",
	}[o]
}

func requestNames(requests []drain.DeviceRequest) string {
	names := make([]string, len(requests))
	for i, request := range requests {
		names[i] = request.Name
	}
	return strings.Join(names, " and ")
}

func nodeCount(count int) string {
	if count == 1 {
		return "1 node"
	}
	return fmt.Sprint(count, " nodes")
}
