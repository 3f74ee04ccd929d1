package cloudtest

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// clockSkew is how far a cloud's clock may be from ours.
const clockSkew = 10 * time.Minute

// Run checks the promises of cloud.Provider that any real cloud can show. It makes four instances, in pools
// with random names, and removes them whatever happens. It starts no subtest, so it works under testing/synctest.
func Run(t *testing.T, subject Subject) {
	tr := newTrial(t, subject)
	tr.must("Login", tr.session.Login(tr.ctx))
	tr.wantNone(&tr.writes, "writes while looking things up", func() {
		checkLookups(tr)
		checkWrongNames(tr)
	})
	checkLifecycle(tr)
	if simulator := subject.Simulator; simulator != nil {
		tr.wantEqual("machines left", len(simulator.Machines()), 0)
		tr.wantEqual("leftovers", simulator.Leftovers(), []string{})
		tr.wantEqual("violations", simulator.Violations(), []string{})
	}
}

func checkLookups(t *trial) {
	p := t.newPool(t.poolName, t.AttachmentPolicy)
	blueprint := p.resolve()
	for _, offer := range blueprint.Offers {
		if offer.SizeName == "" || offer.Traits.Size == "" {
			t.Errorf("an offer does not say its size: %+v", offer)
		}
		wantTidy(t, offer.Traits)
	}
	t.wantEqual("ZonesListed", blueprint.ZonesListed, len(t.keysFor(setting.IdeaZones)) > 0)
	if len(t.AttachmentPolicy) > 0 && !blueprint.Attaches {
		t.Error("Attaches is false for a policy with attachments")
	}

	quotas, err := p.Quotas(t.ctx)
	t.must("Quotas", err)
	for _, quota := range quotas {
		if quota.Name == "" || quota.Limit < 0 || quota.Used < 0 {
			t.Errorf("got the quota %+v, want only named and limited ones", quota)
		}
	}

	p.wantListing()
	t.wantEqual("the attachments of a new pool", p.attachments(""), []cloud.Attachment{})
	for _, zone := range []string{blueprint.Offers[0].Zone, ""} {
		_, err := p.Get(t.ctx, cloud.Ref{ID: uuid.NewString(), Zone: zone})
		t.wantKind("Get of an ID that never was", err, cloud.ErrNotFound)
	}
}

func checkWrongNames(t *trial) {
	wrong := map[string]string{}
	for _, key := range t.keysFor(setting.IdeaSize, setting.IdeaImageName, setting.IdeaImageID, setting.IdeaNetworks, setting.IdeaSSHKey) {
		wrong[key] = uuid.NewString() // well formed both as a name and as an ID
	}
	provider, err := t.With(wrong).bind(t.session, cloud.PoolSpec{
		Name: t.poolName, NamePrefix: "contract-", SecurityGroups: []string{"no-such-group"},
	})
	t.must("a policy with wrong names", err)
	wrong["security_groups"] = "no-such-group"

	_, err = provider.Resolve(t.ctx)
	var problems setting.Problems
	if !errors.As(err, &problems) {
		t.Errorf("Resolve with wrong names: got the error %v, want setting.Problems", err)
		return
	}
	for key, value := range wrong {
		if !slices.ContainsFunc(problems, func(p setting.Problem) bool { return strings.Contains(p.Error(), value) && p.Key != "" }) {
			t.Errorf("Resolve does not report %s = %q with the other wrong names: %v", key, value, err)
		}
	}
	// A wrong name fails scale-out alone.
	_, err = provider.List(t.ctx, time.Now())
	t.must("List under a policy with wrong names", err)
}

// member is an instance and the launch that made it.
type member struct {
	cloud.Ref
	pool   *pool
	launch cloud.Launch
}

// markAttached does as the core does after Attach. Until then a provider may leave networks unknown.
func (m *member) markAttached(t *trial) {
	launched := m.launch.Marks
	t.wantEqual("the marks of the launch", m.pool.await(m.Ref, cloud.Running).Marks, launched)
	m.launch.Marks.Unattached = false
	t.must("Mark", m.pool.Mark(t.ctx, m.Ref, launched.ChangesTo(m.launch.Marks)))
}

func checkLifecycle(t *trial) {
	ours := t.newPool(t.poolName, t.AttachmentPolicy)
	otherCase, longer := t.newPool(strings.ToUpper(t.poolName), nil), t.newPool(t.poolName+"-2", nil)
	for _, p := range []*pool{ours, otherCase, longer} {
		defer p.cleanUp()
	}
	members := createMembers(t, ours, ours, otherCase, longer)
	first, second := members[0], members[1]
	for _, m := range members {
		m.pool.await(m.Ref, cloud.Running)
	}

	ours.wantListing(first.Ref, second.Ref)
	for _, stranger := range members[2:] {
		stranger.pool.wantListing(stranger.Ref)
		t.wantEqual("the Pool of an instance of "+stranger.pool.settings.Name+", as "+t.poolName+" sees it", ours.get(stranger.Ref).Pool, "")
	}
	for _, stranger := range members[2:] {
		checkNothingToAttach(t, stranger)
	}
	var attached []cloud.Attachment
	if len(t.AttachmentPolicy) > 0 {
		attached = checkAttach(t, first, second)
		for _, stranger := range members[2:] {
			t.wantEqual("the attachments of "+stranger.pool.settings.Name, stranger.pool.attachments(""), []cloud.Attachment{})
		}
	} else {
		checkNothingToAttach(t, first)
		checkNothingToAttach(t, second)
	}
	for i := range members {
		members[i].markAttached(t)
		checkDescription(t, members[i])
	}
	checkMarks(t, members[0])
	checkPower(t, members[2])
	checkDelete(t, members)
	if len(t.AttachmentPolicy) > 0 {
		checkRelease(t, first, attached)
	}
}

// createMembers makes one instance in each pool, concurrently, going round the open zones.
func createMembers(t *trial, pools ...*pool) []member {
	members := make([]member, len(pools))
	for i, p := range pools {
		blueprint := p.resolve()
		open := slices.DeleteFunc(slices.Clone(blueprint.Offers), func(o cloud.Offer) bool { return o.Closed != "" || o.Rank > 0 })
		if len(open) == 0 {
			t.Fatalf("no zone is open for the first size: %+v", blueprint.Offers)
		}
		// From the last zone back, so that a Ref without a zone cannot work by luck.
		members[i] = member{pool: p, launch: p.newLaunch(open[len(open)-1-i%len(open)])}
		members[i].launch.Marks.Unattached = blueprint.Attaches
		members[i].launch.Marks.Replaces = uuid.NewString()
	}
	t.must("Create", async.Each(members, len(members), func(i int, m member) (err error) {
		members[i].Ref, err = m.pool.tryCreate(m.launch)
		return err
	}))
	return members
}

func checkDescription(t *trial, m member) {
	for source, instance := range map[string]cloud.Instance{
		"List":               m.pool.await(m.Ref, cloud.Running),
		"Get":                m.pool.get(m.Ref),
		"Get without a zone": m.pool.get(cloud.Ref{ID: m.ID}),
	} {
		t.wantEqual(source+": ID", instance.ID, m.ID)
		t.wantEqual(source+": Name", instance.Name, m.launch.Name)
		t.wantEqual(source+": Pool", instance.Pool, m.pool.settings.Name)
		t.wantEqual(source+": State", instance.State, cloud.Running)
		t.wantEqual(source+": Marks", instance.Marks, m.launch.Marks)
		wantTraits(t, source, instance.Traits, m.launch.Offer.Traits)
		if zone := m.launch.Offer.Zone; zone != "" {
			t.wantEqual(source+": Zone", instance.Zone, zone)
		}
		if instance.CloudState == "" || len(instance.Addresses) == 0 || time.Since(instance.Created).Abs() > clockSkew+t.patience() {
			t.Errorf("%s: want the cloud's state, an address and a recent creation time: %+v", source, instance)
		}
		if instance.NeverRan || instance.Locked || instance.Fault != nil {
			t.Errorf("%s: a healthy instance is reported as never run, locked or at fault: %+v", source, instance)
		}
	}
}

// wantTraits compares the traits that the offer does not leave to the cloud.
func wantTraits(t *trial, source string, got, offered cloud.Traits) {
	t.Helper()
	wantTidy(t, got)
	offered.Image = cmp.Or(offered.Image, got.Image)
	if len(offered.Networks) == 0 {
		offered.Networks = got.Networks
	}
	if len(offered.SecurityGroups) == 0 {
		offered.SecurityGroups = got.SecurityGroups
	}
	t.wantEqual(source+": Traits, against the offer's", got, offered)
}

func wantTidy(t *trial, traits cloud.Traits) {
	t.Helper()
	for _, list := range [][]string{traits.Networks, traits.SecurityGroups} {
		t.wantEqual("a list of traits, sorted and without repeats", list, slices.Compact(slices.Sorted(slices.Values(list))))
	}
}

func checkMarks(t *trial, m member) {
	now := time.Unix(time.Now().Unix(), 0)
	added := m.launch.Marks
	added.Node, added.Retiring, added.Template = uuid.NewString(), "scale-in", "4567cdef"
	added.Restart = true
	added.SparedUntil, added.Strikes = now.Add(time.Hour), cloud.Strikes{Count: 2, Revision: "89ab", At: now}
	removed := added
	removed.Retiring, removed.Replaces, removed.Restart, removed.Node = "", "", false, uuid.NewString()

	for _, step := range []struct {
		name    string
		ref     cloud.Ref
		changes cloud.MarkChanges
		want    cloud.Marks
	}{
		{"adding and changing", m.Ref, m.launch.Marks.ChangesTo(added), added},
		{"removing and changing, without a zone", cloud.Ref{ID: m.ID}, added.ChangesTo(removed), removed},
		{"removing what is absent", m.Ref, added.ChangesTo(removed), removed},
		{"changing nothing", m.Ref, nil, removed},
	} {
		t.must("Mark, "+step.name, m.pool.Mark(t.ctx, step.ref, step.changes))
		t.wantEqual("Get after "+step.name, m.pool.get(m.Ref).Marks, step.want)
		t.wantEqual("List after "+step.name, m.pool.await(m.Ref, cloud.Running).Marks, step.want)
	}
}

func checkPower(t *trial, m member) {
	t.must("starting what runs", m.pool.SetPower(t.ctx, m.Ref, true))
	for _, state := range []cloud.State{cloud.Stopped, cloud.Running} {
		what, on := "SetPower towards "+string(state), state == cloud.Running
		t.must(what, m.pool.SetPower(t.ctx, m.Ref, on))
		t.must(what+", while on its way", m.pool.SetPower(t.ctx, m.Ref, on))
		if m.pool.await(m.Ref, state).NeverRan {
			t.Errorf("%s: NeverRan is true for an instance that has run", what)
		}
		t.must(what+", once there and without a zone", m.pool.SetPower(t.ctx, cloud.Ref{ID: m.ID}, on))
	}
}

// wantListedAsDeleted is for providers that are a cloud.DeletionLister.
func wantListedAsDeleted(t *trial, members []member, deleted bool) {
	lister, ok := members[0].pool.Provider.(cloud.DeletionLister)
	if !ok {
		return
	}
	refs := make([]cloud.Ref, len(members))
	for i, m := range members {
		refs[i] = m.Ref
	}
	listed, err := lister.Deleted(t.ctx, refs)
	t.must("Deleted", err)
	for _, ref := range refs {
		t.wantEqual("listed as deleted", listed[ref.ID], deleted)
	}
}

func checkDelete(t *trial, members []member) {
	wantListedAsDeleted(t, members, false)
	for i, m := range members {
		ref := m.Ref
		if i%2 == 0 {
			ref.Zone = ""
		}
		t.must("Delete", m.pool.Delete(t.ctx, ref))
		t.must("Delete, while on its way", m.pool.Delete(t.ctx, ref))
	}
	for _, m := range members {
		t.must("after Delete", m.pool.untilGone(m.Ref))
	}
	for _, m := range members {
		m.pool.wantListing()
	}
	wantListedAsDeleted(t, members, true)
	gone := members[0]
	t.must("Delete of what is gone", gone.pool.Delete(t.ctx, gone.Ref))
	t.must("Delete of what is gone, without a zone", gone.pool.Delete(t.ctx, cloud.Ref{ID: gone.ID}))
	t.wantKind("Mark of what is gone", gone.pool.Mark(t.ctx, gone.Ref, cloud.Marks{Retiring: "scale-in"}.Labels()), cloud.ErrNotFound)
	t.wantKind("SetPower of what is gone", gone.pool.SetPower(t.ctx, gone.Ref, true), cloud.ErrNotFound)
}
