package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// An abandoned volume's metadata holds cloud.PoolMark and volumeServerMark. This is a stored format.
const volumeServerMark = cloud.MarkPrefix + "server"

// maxDataVolumes is as many as the disk names vdb to vdz.
const maxDataVolumes = 25

// volumeSpec is a volume that is made with each server.
type volumeSpec struct {
	gib      int
	typeName string
}

func (s *serverSpec) parseDataVolumes(items []string) error {
	if len(items) > maxDataVolumes {
		return fmt.Errorf("the plugin makes %d for a server at most; list fewer", maxDataVolumes)
	}
	s.dataVolumes = nil
	for _, item := range items {
		size, typeName, typed := strings.Cut(item, ":")
		typeName = strings.TrimSpace(typeName)
		gib, err := strconv.Atoi(strings.TrimSpace(size))
		if err != nil || gib < 1 || gib > maxVolumeGiB || typed && typeName == "" {
			return fmt.Errorf(`%q is not a size from 1 to %d GiB, with or without a type; write it like "100" or "100:ssd"`, item, maxVolumeGiB)
		}
		s.dataVolumes = append(s.dataVolumes, volumeSpec{gib, typeName})
	}
	return nil
}

// volumes returns the boot volume, if there is one, and then the data volumes.
func (s *serverSpec) volumes() []volumeSpec {
	if s.volumeGiB == 0 {
		return s.dataVolumes
	}
	return append([]volumeSpec{{s.volumeGiB, s.volumeType}}, s.dataVolumes...)
}

// abandonedVolume is the fault of a build that gave up waiting for a volume. Nova tries once to delete it, which
// Cinder refuses while it is being made, and nothing but this fault ties it to the server.
type abandonedVolume struct {
	error
	id string
}

var volumeNotCreated = regexp.MustCompile(`aborted: Volume ([0-9a-f-]{36}) did not finish being created`)

// markAbandonedVolume marks the volume that a failed build has left, so that it is released once the server is gone.
func (p *provider) markAbandonedVolume(ctx context.Context, instance cloud.Instance) (marked bool, err error) {
	if instance.State != cloud.Errored || !instance.NeverRan {
		return false, nil
	}
	if instance.Fault == nil && len(p.serverSpec.volumes()) > 0 { // a listing may lack it
		if instance, err = p.Get(ctx, instance.Ref); err != nil {
			return false, unlessGone(err)
		}
	}
	abandoned, found := errors.AsType[abandonedVolume](instance.Fault)
	if !found {
		return false, nil
	}
	err = p.do(ctx, request{service: cinder, method: http.MethodPost, repeatable: true, doing: "mark volume " + abandoned.id,
		path: pathOf("volumes", abandoned.id, "metadata"),
		body: map[string]any{"metadata": map[string]string{cloud.PoolMark: p.pool.Name, volumeServerMark: instance.ID}}}, nil)
	if errors.Is(withKind(err), cloud.ErrTransient) {
		return false, wouldLeak(err)
	}
	if unlessGone(err) != nil {
		p.log.Warn("Nova has abandoned a volume, which will stay; delete it by hand",
			"pool", p.pool.Name, "server", instance.Name, "volume", abandoned.id, "error", err)
	}
	return err == nil, ctx.Err()
}

type volume struct {
	ID       string            `json:"id"`
	Status   string            `json:"status"`
	Metadata map[string]string `json:"metadata"`
}

// volumeOwner returns the server that a volume was made for, if it has this pool's mark.
func (p *provider) volumeOwner(v volume) string {
	if v.Metadata[cloud.PoolMark] != p.pool.Name {
		return ""
	}
	return v.Metadata[volumeServerMark]
}

func (v volume) beingMade() bool { return v.Status == "creating" || v.Status == "downloading" }

// unused is false for one that is on its way out, and for one that a person has put to use.
func (v volume) unused() bool { return v.beingMade() || v.Status == "available" || v.Status == "error" }

func (p *provider) markedVolumes(ctx context.Context, ownerID string) ([]cloud.Attachment, error) {
	filter, err := json.Marshal(map[string]string{cloud.PoolMark: p.pool.Name})
	if err != nil {
		return nil, err
	}
	var attachments []cloud.Attachment
	listing := request{service: cinder, path: "volumes/detail", query: url.Values{"metadata": {string(filter)}}, doing: "list the abandoned volumes"}
	err = each(ctx, p.session, listing, "volumes", func(v *volume) error {
		if owner := p.volumeOwner(*v); owner != "" && v.ID != "" && v.unused() && (ownerID == "" || owner == ownerID) {
			attachments = append(attachments, cloud.Attachment{Kind: kindVolume, ID: v.ID, Label: v.ID, Owner: cloud.Ref{ID: owner}})
		}
		return nil
	})
	return attachments, err
}

// releaseVolume reads it again first, as a person may have taken it since it was listed.
func (p *provider) releaseVolume(ctx context.Context, attachment cloud.Attachment) error {
	r := request{service: cinder, path: pathOf("volumes", attachment.ID), doing: "delete the abandoned volume " + attachment.ID}
	v, err := get[volume](ctx, p.session, r, "volume")
	switch owner := p.volumeOwner(v); {
	case err != nil || v.Status == "deleting":
		return unlessGone(err)
	case owner == "" || owner != attachment.Owner.ID || !v.unused():
		return cloud.Errorf(cloud.ErrRefused, "cannot %s: someone has put it to other use, so it is left alone", r.doing)
	case v.beingMade():
		return cloud.Errorf(cloud.ErrConflict, "cannot %s yet: Cinder is still making it", r.doing)
	}
	r.method = http.MethodDelete
	return unlessGone(p.do(ctx, r, nil))
}
