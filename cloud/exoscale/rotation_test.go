package exoscale_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var inTurn = keys{"rotating_anti_affinity_groups": exosim.AntiAffinityGroup + "," + exosim.SecondAntiAffinityGroup}

// groupSizes returns the number of members of each group that has any, smallest first.
func (f *fixture) groupSizes() []int {
	sizes := map[string]int{}
	for _, machine := range f.cloud.Machines() {
		for _, group := range f.cloud.Details(machine.ID).AntiAffinityGroups {
			sizes[group]++
		}
	}
	return slices.Sorted(maps.Values(sizes))
}

func (f *fixture) createAtOnce(p cloud.Provider, n int) {
	f.Helper()
	offers := f.offers(p)
	f.must(async.Each(make([]int, n), n, func(i, _ int) error {
		_, err := p.Create(f.Context(), newLaunch(offers[i%len(offers)]))
		return err
	}))
}

func TestGroupsInTurnStayEvenAndAddTheirRoom(t *testing.T) {
	simulate(t, func(f *fixture) {
		const room = "anti-affinity groups spread, spread-2"
		f.wire.SetLatency(50 * time.Millisecond)
		f.createAtOnce(f.provider(keys{"pool_name": "other", "anti_affinity_groups": "spread"}), 4)
		f.createAtOnce(f.provider(inTurn), 6)
		f.equal("beside another pool", f.groupSizes(), []int{5, 5})

		f.restart()
		p := f.provider(inTurn)
		f.wire.Reset()
		f.createAtOnce(p, 6)
		f.equal("after a restart", f.groupSizes(), []int{8, 8})
		f.equal("creates", len(f.wire.Requests(sim.OpCreate)), 6)

		quotas, err := p.Quotas(f.Context())
		f.must(err)
		offer := f.offers(p)[0]
		f.equal("quotas", quotas, []cloud.Quota{{Name: room, Limit: 16, Used: 16}})
		f.equal("cost", offer.Cost, map[string]int{"instance": 1, room: 1})
		_, err = p.Create(f.Context(), newLaunch(offer))
		f.fails(err, "anti-affinity", cloud.ErrQuota)
	})
}

func TestAGroupThatIsFullOutOfSightIsPassedOver(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.createAtOnce(f.provider(keys{"pool_name": "other", "zones": exosim.SpareZone, "anti_affinity_groups": "spread"}), 8)
		f.createAtOnce(f.provider(inTurn), 3)
		f.equal("members", f.groupSizes(), []int{3, 8})
	})
}

func TestGroupsThatCannotBeReadAreStillUsedInTurn(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.cloud.Deny("get-anti-affinity-group")
		f.createAtOnce(f.provider(inTurn), 4)
		f.equal("members", f.groupSizes(), []int{2, 2})
	})
}

func TestNoOtherGroupIsTriedAfterAnyOtherFailure(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider(inTurn)
		offer := f.offers(p)[0]
		for kind, fault := range map[error]sim.Fault{
			cloud.ErrUnknownOutcome: {Status: 500, Body: `{"message":"The anti-affinity service is down"}`, Applied: true},
			cloud.ErrInvalid:        {Status: 400},
		} {
			f.wire.Reset()
			f.breakWhere(sim.Request{Op: sim.OpCreate}, fault)
			_, err := p.Create(f.Context(), newLaunch(offer))
			f.fails(err, "creating instance", kind)
			f.equal("creates", len(f.wire.Requests(sim.OpCreate)), 1)
		}
	})
}
