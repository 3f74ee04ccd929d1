package fit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide/schedule"
)

// kind is all the movers that have the same needs, with running totals that make each removal cheap.
type kind struct {
	schedule.Needs
	id          int
	deviceNeeds []schedule.DeviceNeed
	bulkPerUnit schedule.Amount
	alone       bool // two never share a node

	// coreMHz is what its Size counts for each reserved core, and attached is its job's count of CSI volumes.
	coreMHz  int64
	attached map[string]int

	// The first firm of the filters keep the scheduler from a node. The others only keep us from counting on it.
	filters []schedule.Filter
	firm    int
	spread  *spread // nil without distinct_property
	// reach is where the scheduler might put one. Full nodes are in it, as their work may end.
	reach     schedule.Set
	barred    schedule.Set // by distinct_hosts
	relations []relation   // by the id of a kind
	heaviest  measure      // of any one host
	refuges   []*host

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
	sameValue // only in a refusal, since a removal frees values
	noDevices
	noRoom      // plus the dimension
	firstFilter = noRoom + schedule.Dimensions
)

func newKind(n schedule.Needs, attached map[string]int, censuses []*census, hs *hosts, earlier []*kind) *kind {
	k := &kind{
		Needs: n, id: len(earlier), deviceNeeds: schedule.DeviceNeeds(n.Devices), alone: n.Excludes(&n),
		filters: hs.nodes.Filters(&n), reach: schedule.NewSet(len(hs.all)), barred: schedule.NewSet(len(hs.all)),
		coreMHz: hs.coreMHz, attached: attached,
	}
	k.Size[schedule.CPU] += k.Size[schedule.Cores] * k.coreMHz
	k.firm, k.filters = len(k.filters), append(k.filters, hs.nodes.FineFilters(&n)...)
	for _, tenant := range hs.tenants[n.Distinct.Job] {
		if n.Distinct.On && (n.Distinct.Group == "" || n.Distinct.Group == tenant.group) {
			k.barred.Add(tenant.host)
		}
	}
	homes := k.survey(hs)
	if len(censuses) > 0 {
		k.spread = newSpread(k, censuses, homes)
	}
	for _, other := range earlier {
		relation := k.relationTo(other)
		k.relations, other.relations = append(k.relations, relation), append(other.relations, relation)
		k.threat.add(k.harmBy(other), other.moving)
	}
	k.relations = append(k.relations, k.relationTo(k))
	return k
}

// survey returns the hosts that could take the kind. It also looks at the hosts that are removed, so that no verdict depends on when a kind was first met.
func (k *kind) survey(hs *hosts) (homes []*host) {
	k.tally = make([]int, int(firstFilter)+len(k.filters))
	homes = make([]*host, 0, len(hs.all))
	for i := range hs.all {
		h := &hs.all[i]
		obstacle := k.obstacleOn(h)
		if !k.keptOffBy(obstacle) {
			k.reach.Add(i)
		}
		if obstacle == none {
			homes = append(homes, h)
		}
		if !h.removed {
			k.tally[obstacle]++
		}
	}
	k.bulkPerUnit = k.bulkRates(homes)
	k.refuges = k.roomiest(homes)
	for _, h := range homes {
		weight := k.weightOn(h)
		k.heaviest = newMeasure(max(k.heaviest[slots], weight[slots]), max(k.heaviest[bulk], weight[bulk]))
		if !h.removed {
			k.supply.add(weight, 1)
		}
	}
	return homes
}

// keptOffBy is true if the scheduler never uses a host with this obstacle.
func (k *kind) keptOffBy(o obstacle) bool { return o >= firstFilter && int(o-firstFilter) < k.firm }

// freeOn returns a host's room, to be compared with the kind's Size. On a host with slower cores than Size counts on,
// the mover that is placed last takes less CPU.
func (k *kind) freeOn(h *host) schedule.Amount {
	free := h.Free
	free[schedule.CPU] += k.Size[schedule.Cores] * (k.coreMHz - h.CoreMHz)
	if len(k.CSIMounts) > 0 {
		free[schedule.Attachments] = schedule.AttachmentsFree(&k.Needs, h.node, k.attached[h.node.ID])
	}
	return free
}

func (k *kind) relationTo(other *kind) relation {
	switch {
	case !k.reach.Meets(other.reach):
		return apart
	case k.Excludes(&other.Needs):
		return exclusive
	}
	return sharing
}

func (k *kind) obstacleOn(h *host) obstacle {
	for i := range k.filters {
		if !k.filters[i].Passing.Has(h.index) {
			return firstFilter + obstacle(i)
		}
	}
	switch {
	case h.PortTaken(&k.Needs):
		return portTaken
	case k.barred.Has(h.index):
		return sameHost
	case schedule.DeviceSlots(k.deviceNeeds, h.FreeDevices) == 0:
		return noDevices
	}
	free := k.freeOn(h)
	for d, need := range k.Size {
		if free[d] < need {
			return noRoom + obstacle(d)
		}
	}
	return none
}

// after returns the totals as they would be after the removal.
func (k *kind) after(r *removal) (supply, threat measure) {
	supply, threat = k.supply, k.threat
	if r.lost != nil && k.obstacleOn(r.lost) == none {
		supply.add(k.weightOn(r.lost), -1)
	}
	for _, m := range r.added {
		threat.add(k.harmBy(m.kind), m.count)
	}
	return supply, threat
}

// sureToFit is true if a mover of this kind would find a node even if it were placed last.
func (k *kind) sureToFit(r *removal) bool {
	supply, threat := k.after(r)
	threat.add(k.harmBy(k), -1)
	if k.spread != nil {
		supply = k.spread.sureSupply(r)
	}
	return supply.outweighs(threat)
}

// ContestedError is the refusal for an allocation that has room, which other work could take first.
type ContestedError struct {
	error
	Allocation *drain.Allocation
	// Rivals counts all the other allocations that must move.
	Rivals int
}

// obstaclesAfter counts the hosts that would stay after the removal, by obstacle.
func (k *kind) obstaclesAfter(r *removal) []int {
	tally := slices.Clone(k.tally)
	if r.lost != nil {
		tally[k.obstacleOn(r.lost)]--
	}
	if k.spread != nil && !k.spread.anyOpen(r) {
		tally[sameValue], tally[none] = tally[none], 0
	}
	return tally
}

func (k *kind) refusal(allocation *drain.Allocation, r *removal, rivals int) error {
	name := fmt.Sprintf("allocation %s (%.8s)", allocation.Name, allocation.ID)
	if allocation.ID == "" {
		name = allocation.Name // it is only foreseen
	}
	if k.Unjudged != "" {
		return fmt.Errorf("%s has %s, so its fit cannot be judged; that holds up only its own node", name, k.Unjudged)
	}
	tally := k.obstaclesAfter(r)
	if tally[none] > 0 {
		return &ContestedError{Allocation: allocation, Rivals: rivals, error: fmt.Errorf(
			"%s may find no room: it needs %s, and other work that must move could fill the %s that can take it",
			name, k.Contested(), nodeCount(tally[none]))}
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
		return k.filters[o-firstFilter].Lack
	}
	return [...]string{
		portTaken:                     fmt.Sprintf("a static port of %v is taken", slices.Concat(k.Ports, k.SharedPorts)),
		sameValue:                     "ruled out by distinct_property",
		sameHost:                      "ruled out by distinct_hosts",
		noDevices:                     "too few free devices for " + schedule.RequestNames(k.Devices),
		noRoom + schedule.CPU:         fmt.Sprintf("less than %d MHz of CPU free", k.Size[schedule.CPU]),
		noRoom + schedule.Memory:      fmt.Sprintf("less than %d MB of memory free", k.Size[schedule.Memory]),
		noRoom + schedule.Disk:        fmt.Sprintf("less than %d MB of disk free", k.Size[schedule.Disk]),
		noRoom + schedule.Places:      "at node_max_allocs",
		noRoom + schedule.Cores:       fmt.Sprintf("fewer than %d cores free to reserve", k.Size[schedule.Cores]),
		noRoom + schedule.Attachments: "at its CSI plugin's limit of volumes",
	}[o]
}

func nodeCount(count int) string {
	if count == 1 {
		return "1 node"
	}
	return fmt.Sprint(count, " nodes")
}
