package cloudtest

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func checkNoWaiting(t *simTrial) {
	p, launch := t.pool, t.pool.newLaunch(t.offer())
	t.wire.Reset()
	ref := p.create(launch)
	t.wantEqual("the writes of a Create", len(t.wire.Writes()), 1)
	building, _ := p.listed(ref)
	t.wantEqual("State straight after Create", building.State, cloud.Building)
	t.wantEqual("NeverRan straight after Create", building.NeverRan, true)
	t.wantEqual("Marks straight after Create", building.Marks, launch.Marks)

	retiring := launch.Marks
	retiring.Retiring = "scale-in"
	if err := p.Mark(t.ctx, ref, launch.Marks.ChangesTo(retiring)); err != nil {
		t.wantKind("Mark while building", err, cloud.ErrConflict)
	} else {
		t.wantEqual("Marks after a Mark while building", p.get(ref).Marks, retiring)
	}
	t.wantEqual("State after Mark", p.get(ref).State, cloud.Building)

	p.await(ref, cloud.Running)
	t.must("SetPower", p.SetPower(t.ctx, ref, false))
	t.wantEqual("State straight after SetPower", p.get(ref).State, cloud.Stopping)
	p.await(ref, cloud.Stopped)
	t.must("Delete", p.Delete(t.ctx, ref))
	deleting, _ := p.listed(ref)
	t.wantEqual("State straight after Delete", deleting.State, cloud.Deleting)
}

// checkPowerHooks asks nothing while the machine changes, as the hooks must not depend on that.
func checkPowerHooks(t *simTrial) {
	var want []powerChange
	expect := func(ref cloud.Ref, on bool, within time.Duration) {
		t.Helper()
		began := time.Now()
		time.Sleep(within + time.Second)
		t.mu.Lock()
		defer t.mu.Unlock()
		if len(t.powers) != len(want)+1 {
			t.Fatalf("got the power changes %+v, want one more after %+v", t.powers, want)
		}
		last := t.powers[len(want)]
		if last.ID != ref.ID || last.On != on || last.At.Before(began) {
			t.Errorf("got the power change %+v, want %s on=%t after %s", last, ref.ID, on, began)
		}
		want = append(want, last)
	}
	ref := t.pool.create(t.pool.newLaunch(t.offer()))
	expect(ref, true, bootTime)
	t.must("stop", t.pool.SetPower(t.ctx, ref, false))
	expect(ref, false, stopTime)
	t.must("start", t.pool.SetPower(t.ctx, ref, true))
	expect(ref, true, bootTime)
	t.must("Delete", t.pool.Delete(t.ctx, ref))
	expect(ref, false, deleteTime)
}

func checkUserData(t *simTrial) {
	const secret = "hunter2-token-" // with the byte after it, a whole number of base64 groups
	launch := t.pool.newLaunch(t.offer())
	tooLarge := bytes.Repeat([]byte(secret+"\xff"), t.Driver.MaxUserData/len(secret))
	launch.UserData = tooLarge[:t.Driver.MaxUserData]
	if got := t.machine(t.pool.create(launch).ID).UserData; !bytes.Equal(got, launch.UserData) {
		t.Errorf("user data of the largest size arrived changed: %d bytes of %d", len(got), len(launch.UserData))
	}

	launch.UserData = tooLarge
	_, refused := t.pool.tryCreate(launch)
	t.wantKind("Create with too much user data", refused, cloud.ErrInvalid)

	launch.UserData = tooLarge[:20*(len(secret)+1)]
	encoded := base64.StdEncoding.EncodeToString(launch.UserData)
	echo := "Invalid input for field/attribute user_data. Value: " + encoded + "."
	t.failEvery(sim.OpCreate, sim.Fault{
		Status: http.StatusBadRequest, Body: fmt.Sprintf(`{"message":%q,"badRequest":{"code":400,"message":%[1]q}}`, echo),
	})
	_, echoed := t.pool.tryCreate(launch)
	t.wantKind("Create that the cloud rejects", echoed, cloud.ErrInvalid)

	t.mu.Lock()
	defer t.mu.Unlock()
	for place, text := range map[string]string{"an error": fmt.Sprintf("%+v", errors.Join(refused, echoed)), "the log": t.log.String()} {
		if strings.Contains(text, secret) || strings.Contains(text, encoded[:len(secret)]) {
			t.Errorf("user data is in %s: %.300s", place, text)
		}
	}
}

func checkNewImage(t *simTrial) {
	before := t.offer()
	old := t.pool.boot(before)
	t.Simulator.PublishImage()
	after := t.offer()
	if after.Traits.Image == before.Traits.Image {
		t.Errorf("Resolve still gives the image %q", before.Traits.Image)
	}
	t.wantEqual("the image of a new instance", t.pool.boot(after).Traits.Image, after.Traits.Image)
	t.wantEqual("the image of the old instance", t.pool.get(old.Ref).Traits.Image, before.Traits.Image)
}

func checkHandMade(t *simTrial) {
	offer, created := t.offer(), time.Now().Add(-48*time.Hour)
	alike := t.addMachine(Machine{Name: "by-hand", Zone: offer.Zone, Pool: t.poolName, Created: created})
	larger := t.addMachine(Machine{Name: "larger", Zone: offer.Zone, Pool: t.poolName, Size: t.Simulator.Sizes()[1]})
	// A stranger shares the name, and has no pool.
	stranger := t.addMachine(Machine{Name: "by-hand", Zone: offer.Zone})
	t.pool.wantListing(alike, larger)
	t.wantEqual("the Pool of a machine without one", t.pool.get(stranger).Pool, "")

	instance := t.pool.await(alike, cloud.Running)
	t.wantEqual("Ref", instance.Ref, alike)
	t.wantEqual("Name", instance.Name, "by-hand")
	t.wantEqual("Created", instance.Created, created)
	t.wantEqual("Marks", instance.Marks, cloud.Marks{})
	t.wantEqual("NeverRan", instance.NeverRan, false)
	wantTraits(t.trial, "made by hand", instance.Traits, offer.Traits)
	if address := t.machine(alike.ID).Address; !slices.Contains(instance.Addresses, address) {
		t.Errorf("the addresses %v lack the machine's own, %s", instance.Addresses, address)
	}
	if size := t.pool.await(larger, cloud.Running).Traits.Size; size == "" || size == offer.Traits.Size {
		t.Errorf("a machine of another size reports %q, and the offer %q", size, offer.Traits.Size)
	}
}

func checkChangedByHand(t *simTrial) {
	p := t.pool
	ref := p.boot(t.offer()).Ref
	t.Simulator.SetLabel(ref.ID, "owner", "payments")
	t.Simulator.SetLabel(ref.ID, cloud.ProtectedMark, "true")
	t.wantEqual("Protected", p.await(ref, cloud.Running).Marks.Protected, true)

	want := t.machine(ref.ID).Labels
	retiring := cloud.Marks{Retiring: "scale-in"}
	t.must("Mark", p.Mark(t.ctx, ref, retiring.Labels()))
	t.must("Mark", p.Mark(t.ctx, ref, retiring.ChangesTo(cloud.Marks{})))
	t.wantEqual("labels, after a mark has come and gone", t.machine(ref.ID).Labels, want)

	for _, state := range []cloud.State{cloud.Stopped, cloud.Running, cloud.Changing, cloud.Errored} {
		t.Simulator.SetState(ref.ID, state)
		listed, _ := p.listed(ref)
		t.wantEqual("List: State", listed.State, state)
		t.wantEqual("Get: State", p.get(ref).State, state)
	}

	t.Simulator.RemoveMachine(ref.ID)
	p.wantListing()
	_, err := p.Get(t.ctx, ref)
	t.wantKind("Get of what was deleted by hand", err, cloud.ErrNotFound)
	t.must("Delete of what was deleted by hand", p.Delete(t.ctx, ref))
}

func checkForeignAddress(t *simTrial) {
	t.Simulator.AddForeignAddress()
	foreign := t.Simulator.Leftovers()
	t.wantEqual("foreign addresses", len(foreign), 1)
	p := t.newPool(t.poolName, t.AttachmentPolicy)
	t.wantEqual("the attachments of an empty pool", p.attachments(""), []cloud.Attachment{})
	p.attach(p.boot(p.resolve().Offers[0]).Ref)
	t.wantEqual("unused addresses after Attach", t.Simulator.Leftovers(), foreign)
	p.cleanUp()
	t.wantEqual("unused addresses at the end", t.Simulator.Leftovers(), foreign)
}

func checkProtection(t *simTrial) {
	ref := t.pool.boot(t.offer()).Ref
	t.Simulator.Protect(ref.ID, true)
	t.wantKind("Delete of a protected instance", t.pool.Delete(t.ctx, ref), cloud.ErrRefused)
	time.Sleep(2 * deleteTime)
	t.wantEqual("the state of a protected machine", t.machine(ref.ID).State, cloud.Running)

	t.Simulator.Protect(ref.ID, false)
	t.wantEqual("Locked, once protection is lifted", t.pool.get(ref).Locked, false)
	t.pool.remove(ref)
	t.wantNothingLeft()
}
