package cloudtest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

func checkNothingToAttach(t *trial, m member) {
	if m.launch.Marks.Unattached {
		m.pool.attach(m.Ref)
		return
	}
	instance := m.pool.get(m.Ref)
	t.wantNone(&t.requests, "requests of an Attach with nothing to attach", func() {
		t.must("Attach", m.pool.Attach(t.ctx, instance))
	})
	t.wantNone(&t.writes, "writes of a Detach with nothing attached", func() {
		_, err := m.pool.Detach(t.ctx, instance)
		t.must("Detach", err)
	})
}

// checkAttach leaves both attached, and returns the first one's attachments.
func checkAttach(t *trial, first, second member) []cloud.Attachment {
	p := first.pool
	before := p.get(first.Ref)
	t.must("Attach", p.Attach(t.ctx, before))
	attached := p.attachments(first.ID)
	if len(attached) == 0 {
		t.Fatal("Attach made nothing that Attachments lists")
	}
	for _, a := range attached {
		if a.Kind == "" || a.ID == "" || a.Label == "" || a.Owner.ID != first.ID {
			t.Errorf("got the attachment %+v, want a kind, an ID, a label and the owner %s", a, first.ID)
		}
	}
	t.must("Attach again, from an old listing", p.Attach(t.ctx, before))
	p.attach(first.Ref)
	t.wantEqual("the pool's attachments after three calls of Attach", p.attachments(""), attached)

	p.attach(second.Ref)
	for range 2 {
		owns, err := p.Detach(t.ctx, p.get(second.Ref))
		t.must("Detach", err)
		if left := p.attachments(second.ID); len(left) > 0 && !owns {
			t.Errorf("Detach says that there is nothing to release, but there is: %+v", left)
		}
	}
	p.attach(second.Ref)
	restored := p.attachments(second.ID)
	t.wantEqual("attachments after Detach and Attach", kinds(restored), kinds(attached))
	t.wantEqual("the attachments of an instance after another's Detach", p.attachments(first.ID), attached)
	t.wantEqual("the pool's attachments", p.attachments(""), sortedAttachments(slices.Concat(attached, restored)))
	return attached
}

// checkRelease follows the deletion of instances that were not detached.
func checkRelease(t *trial, owner member, attached []cloud.Attachment) {
	p := owner.pool
	t.wantEqual("the attachments that outlive their instance", ids(p.attachments(owner.ID)), ids(attached))
	all := p.attachments("")
	t.wantEqual("attachments, under a policy that no longer asks for them", ids(t.newPool(t.poolName, nil).attachments("")), ids(all))
	for _, a := range all {
		t.must("Release of a "+a.Kind, p.Release(t.ctx, a))
		t.must("Release of a "+a.Kind+" again", p.Release(t.ctx, a))
	}
	t.must("after Release", t.poll(func() error {
		if left := p.attachments(""); len(left) > 0 {
			return fmt.Errorf("still there: %+v", left)
		}
		return nil
	}))
}

func sortedAttachments(attachments []cloud.Attachment) []cloud.Attachment {
	return slices.SortedFunc(slices.Values(attachments), func(a, b cloud.Attachment) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID))
	})
}

func kinds(attachments []cloud.Attachment) (names []string) {
	for _, a := range attachments {
		names = append(names, a.Kind)
	}
	return names
}

func ids(attachments []cloud.Attachment) (names []string) {
	for _, a := range attachments {
		names = append(names, a.Kind+" "+a.ID)
	}
	return names
}
