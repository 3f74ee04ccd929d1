package exoscale

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"io"
	"slices"
	"time"
	"unique"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/jsonstream"
)

// listing is a decoded reply. A settled zone's is the same each time, and decoding it would be most of what Status costs.
type listing struct {
	hash  [sha256.Size]byte
	pools map[string][]cloud.Instance
}

// readInstances lists everything and matches labels here: the API's label filter is undocumented, and a
// misread one would look like an empty pool.
func (z *zone) readInstances(ctx context.Context) (map[string][]cloud.Instance, error) {
	const doing = "listing instances"
	pools := map[string][]cloud.Instance{}
	var complete, unidentified bool
	keep := func(listed *listedInstance) error {
		if poolOf(listed) == "" || listed.State == v3.InstanceStateDestroyed {
			return nil
		}
		unidentified = unidentified || listed.ID == ""
		instance := newInstance(z.name, listed)
		for _, common := range []*string{&instance.Pool, &instance.Traits.Image, &instance.Traits.Size} {
			*common = unique.Make(*common).Value()
		}
		pools[instance.Pool] = append(pools[instance.Pool], instance)
		return nil
	}
	// There is no paging, so take the instances one by one rather than hold all of them in the SDK's form.
	var hash [sha256.Size]byte
	_, err := z.client.ListInstances(withReplyReader(ctx, func(reply io.Reader) error {
		body, err := transport.ReadAll(reply)
		if err != nil {
			return err
		}
		hash = sha256.Sum256(body)
		if last := z.lastListing.Load(); last != nil && last.hash == hash {
			pools, complete = last.pools, true
			return nil
		}
		complete, err = jsonstream.Member(json.NewDecoder(bytes.NewReader(body)), "instances", keep, nil)
		return err
	}))
	switch {
	case err != nil:
		return nil, z.explain(doing, err)
	case !complete:
		return nil, z.lacks(doing, "instances")
	case unidentified:
		return nil, z.lacks(doing, "ID for one of a pool's instances")
	}
	z.lastListing.Store(&listing{hash, pools})
	return pools, nil
}

func (p *provider) List(ctx context.Context, since time.Time) ([]cloud.Instance, error) {
	own, foreign, err := p.poolZones(ctx)
	if err != nil {
		return nil, err
	}
	var held, unheld []*zone
	for _, z := range foreign {
		if p.footprint.holds(z.name) && p.goesOnWithout(z) {
			p.leaveToSurvey(z)
		}
		if p.footprint.holds(z.name) {
			held = append(held, z)
		} else {
			unheld = append(unheld, z)
		}
	}
	surveyed := p.beginSurvey(ctx, unheld, since)
	instances, err := p.listZones(ctx, append(own, held...), since)
	if waitErr := surveyed.wait(ctx); err == nil {
		err = waitErr
	}
	if err != nil {
		return nil, err
	}
	found, err := p.listZones(ctx, slices.DeleteFunc(unheld, func(z *zone) bool { return !p.footprint.holds(z.name) }), since)
	if err != nil {
		return nil, err
	}
	instances = append(instances, found...)
	p.ledger.observe(instances)
	return instances, nil
}

// listZones returns a copy of the pool's part of each zone's shared listing.
func (p *provider) listZones(ctx context.Context, zones []*zone, since time.Time) ([]cloud.Instance, error) {
	parts := make([][]cloud.Instance, len(zones))
	err := async.Each(zones, len(zones), func(i int, z *zone) error {
		pools, err := z.instances.Get(ctx, since)
		if err == nil {
			parts[i] = pools[p.pool.Name]
			p.footprint.note(z.name, len(parts[i]) > 0)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.Concat(parts...), nil
}
