package cloudtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// poolOfAllSizes lists the simulator's sizes in its policy.
func (t *simTrial) poolOfAllSizes() *pool {
	t.Helper()
	keys := t.keysFor(setting.IdeaSize)
	if len(keys) != 1 {
		t.Fatalf("the policy's keys for the size are %q, want one", keys)
	}
	return t.newPool(t.poolName, map[string]string{keys[0]: strings.Join(t.Simulator.Sizes(), ",")})
}

// launchFault creates an instance, and returns the cause if it fails to run. The cause comes from Create,
// from the instance's Fault, or, where a failed launch leaves no instance, with the ErrNotFound of Get.
func (p *pool) launchFault(offer cloud.Offer) (cloud.Ref, error) {
	p.t.Helper()
	ref, err := p.tryCreate(p.newLaunch(offer))
	if err != nil {
		return ref, err
	}
	var instance cloud.Instance
	p.t.must("waiting for a launch to end", p.t.poll(func() error {
		if instance, err = p.Get(p.t.ctx, ref); instance.State == cloud.Building {
			return fmt.Errorf("%s is still building", ref.ID)
		}
		return nil
	}))
	if errors.Is(err, cloud.ErrNotFound) {
		return ref, err
	}
	p.t.must("Get", err)
	if instance.State == cloud.Running {
		return ref, nil
	}
	if instance.State != cloud.Errored || !instance.NeverRan || instance.Fault == nil || instance.Marks.Zone != offer.Zone {
		p.t.Fatalf("want a failed launch to be in error, never run, with a fault and its marks: %+v", instance)
	}
	return ref, instance.Fault
}

func checkOffers(t *simTrial) {
	var got, want []string
	for _, zone := range t.Simulator.Zones() {
		for rank := range t.Simulator.Sizes() {
			want = append(want, fmt.Sprint(zone, " ", rank))
		}
	}
	p := t.poolOfAllSizes()
	blueprint := p.resolve()
	for _, offer := range blueprint.Offers {
		got = append(got, fmt.Sprint(offer.Zone, " ", offer.Rank))
		instance := p.boot(offer)
		wantTraits(t.trial, "List", instance.Traits, offer.Traits)
		machine := t.machine(instance.ID)
		t.wantEqual("Closed", offer.Closed, "")
		t.wantEqual("the machine's zone, size and pool",
			[]string{machine.Zone, machine.Size, machine.Pool}, []string{offer.Zone, t.Simulator.Sizes()[offer.Rank], t.poolName})
	}
	t.wantEqual("the zones and ranks of the offers", got, want)
	t.wantEqual("Attaches", blueprint.Attaches, false)

	reversed := slices.Clone(t.Simulator.Zones())
	slices.Reverse(reversed)
	got = nil
	for _, key := range t.keysFor(setting.IdeaZones) {
		for _, offer := range t.newPool(t.poolName, map[string]string{key: strings.Join(reversed, ",")}).resolve().Offers {
			got = append(got, offer.Zone)
		}
	}
	t.wantEqual("zones in the policy's order", got, reversed)
}

func checkFailingZone(t *simTrial, fault ZoneFault) {
	offers := t.pool.resolve().Offers
	t.Simulator.SetZoneFault(offers[0].Zone, fault)
	_, err := t.pool.launchFault(offers[0])
	if err == nil {
		t.Fatal("an instance runs in a zone that fails")
	}
	if fault == ZoneFull {
		t.wantKind("a launch in a full zone", err, cloud.ErrNoCapacity)
	}
	t.mu.Lock()
	t.wantEqual("power changes of a failed launch", t.powers, []powerChange{})
	t.mu.Unlock()

	t.pool.boot(offers[1])
	t.Simulator.SetZoneFault(offers[0].Zone, ZoneHealthy)
	t.pool.boot(offers[0])
	t.pool.cleanUp()
	t.wantNothingLeft()
}

func checkUnavailableZone(t *simTrial) {
	openZones := func() (zones []string) {
		for _, offer := range t.pool.resolve().Offers {
			if offer.Closed == "" {
				zones = append(zones, offer.Zone)
			}
		}
		return zones
	}
	zones := t.Simulator.Zones()
	ref := t.pool.boot(t.offer()).Ref
	t.Simulator.SetZoneFault(zones[0], ZoneUnavailable)
	t.wantEqual("open zones", openZones(), zones[1:])
	t.pool.wantListing(ref)
	t.Simulator.SetZoneFault(zones[0], ZoneHealthy)
	t.wantEqual("open zones, once all are healthy", openZones(), zones)
}

func checkSoldOut(t *simTrial) {
	p := t.poolOfAllSizes()
	offers := p.resolve().Offers
	t.Simulator.SetSoldOut(t.Simulator.Sizes()[0], true)
	for _, offer := range offers {
		if _, err := p.launchFault(offer); offer.Rank == 0 {
			t.wantKind("a launch of a size that is sold out", err, cloud.ErrNoCapacity)
		} else {
			t.must("a launch of another size", err)
		}
	}
	t.Simulator.SetSoldOut(t.Simulator.Sizes()[0], false)
	p.boot(offers[0])
	p.cleanUp()
	t.wantNothingLeft()
}

func checkQuota(t *simTrial, name string) {
	const machines = 2
	t.Simulator.SetQuota(name, machines)
	p := t.newPool(t.poolName, t.AttachmentPolicy)
	offer := p.resolve().Offers[0]
	if offer.Cost[name] <= 0 {
		t.Fatalf("the offer's cost, %v, lacks %s", offer.Cost, name)
	}
	room := func() int {
		quotas, err := p.Quotas(t.ctx)
		t.must("Quotas", err)
		for _, quota := range quotas {
			if quota.Name == name {
				return (quota.Limit - quota.Used) / offer.Cost[name]
			}
		}
		return -1
	}
	launch := func() error {
		ref, err := p.launchFault(offer)
		if err != nil {
			return err
		}
		return p.Attach(t.ctx, p.get(ref))
	}

	for left := machines; left > 0; left-- {
		t.wantEqual("room, by Quotas and Cost", room(), left)
		t.must("a launch within the quota", launch())
	}
	t.wantEqual("room, once it is used up", room(), 0)
	t.wantKind("a launch over the quota", launch(), cloud.ErrQuota)
	p.cleanUp()
	t.wantNothingLeft()
	t.wantEqual("room, once all is deleted", room(), machines)

	t.Simulator.SetQuota(name, -1)
	t.wantEqual("room without a limit, where -1 is a quota left out", room(), -1)
}
