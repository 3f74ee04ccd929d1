package exoscale

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"slices"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

// readInstance returns ErrNotFound also for an instance that lingers as destroyed.
func (z *zone) readInstance(ctx context.Context, id string) (*v3.Instance, error) {
	doing := "reading instance " + id
	full, err := z.client.GetInstance(ctx, v3.UUID(id))
	switch {
	case z.instanceIsGone(ctx, id, err) || (err == nil && full.State == v3.InstanceStateDestroyed):
		return nil, gone(id)
	case err != nil:
		return nil, z.explain(doing, err)
	case full.ID == "":
		return nil, z.lacks(doing, "instance")
	}
	// A fault can echo user data long after the create, and after the template has changed.
	if userData, err := base64.StdEncoding.DecodeString(full.UserData); err == nil {
		z.secrets.SentUserData(userData)
	}
	return full, nil
}

// locate returns the zone of an instance. If it had to search, it also returns what it read there.
func (s *session) locate(ctx context.Context, ref cloud.Ref) (*zone, *v3.Instance, error) {
	if !isID(ref.ID) {
		return nil, nil, gone(ref.ID)
	}
	if name := cmp.Or(ref.Zone, s.ledger.get(ref.ID).zone); name != "" {
		z, err := s.zone(ctx, name)
		return z, nil, err
	}
	zones, err := s.allZones(ctx)
	if err != nil {
		return nil, nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	found := make([]*v3.Instance, len(zones))
	err = async.Each(zones, len(zones), func(i int, z *zone) (err error) {
		if found[i], err = z.readInstance(ctx, ref.ID); err == nil {
			stop()
		} else if !errors.Is(err, cloud.ErrNotFound) {
			return err
		}
		return nil
	})
	if i := slices.IndexFunc(found, func(full *v3.Instance) bool { return full != nil }); i >= 0 {
		return zones[i], found[i], nil
	}
	if err == nil {
		err = gone(ref.ID)
	}
	return nil, nil, err
}

func (p *provider) Get(ctx context.Context, ref cloud.Ref) (cloud.Instance, error) {
	z, full, err := p.locate(ctx, ref)
	if err != nil {
		return cloud.Instance{}, err
	}
	if full == nil {
		if p.goesOnWithout(z) {
			return unseenInstance(z, ref.ID), nil
		}
		full, err = z.readInstance(ctx, ref.ID)
	}
	var instance cloud.Instance
	switch {
	case err == nil:
		instance = p.present(ctx, z, full)
	case errors.Is(err, cloud.ErrNotFound):
		instance, err = p.missing(ctx, z, ref.ID)
	}
	if instance.Pool != p.pool.Name {
		instance.Pool = ""
	}
	return instance, err
}

// present describes an instance that the cloud shows, with the fault of our last operation on it.
func (s *session) present(ctx context.Context, z *zone, full *v3.Instance) cloud.Instance {
	instance := newInstance(z.name, asListed(full))
	switch past := s.ledger.get(instance.ID); {
	case past.action.reached(instance.State):
		s.closeOperation(instance.ID, past.pending, nil)
	case past.pending != "" && instance.State != cloud.Deleting:
		if _, err := s.followOperation(ctx, z, instance.ID, past); err != nil {
			s.log.Debug("cannot read an instance's last operation", "id", instance.ID, "error", err)
		}
	}
	judged := []cloud.Instance{instance}
	s.ledger.observe(judged)
	return judged[0]
}

// missing answers for an instance that the cloud does not show: it may be yet to appear, or have failed to.
func (s *session) missing(ctx context.Context, z *zone, id string) (cloud.Instance, error) {
	past := s.ledger.get(id)
	if past.zone != z.name {
		return cloud.Instance{}, gone(id)
	}
	if past.action != actionCreate {
		s.ledger.forget(id)
		return cloud.Instance{}, gone(id)
	}
	if past.pending != "" {
		var err error
		if past, err = s.followOperation(ctx, z, id, past); err != nil {
			return cloud.Instance{}, err
		}
		if past.unborn != nil && past.pending != "" {
			return *past.unborn, nil
		}
		if past.fault == nil { // it may have appeared since the first read
			full, err := z.readInstance(ctx, id)
			if err != nil {
				return cloud.Instance{}, err
			}
			return s.present(ctx, z, full), nil
		}
	}
	if past.fault != nil {
		return cloud.Instance{}, cloud.Errorf(cloud.ErrNotFound, "%w", past.fault)
	}
	return cloud.Instance{}, gone(id)
}

// followOperation reads a record's pending operation once, and returns the record as it then is.
func (s *session) followOperation(ctx context.Context, z *zone, id string, past record) (record, error) {
	op, err := z.client.GetOperation(ctx, past.pending)
	switch {
	case absent(err):
		return s.closeOperation(id, past.pending, nil), nil
	case err != nil:
		return past, z.explain("reading the last operation on instance "+id, err)
	case ended(op):
		return s.closeOperation(id, past.pending, z.failure(string(past.action)+" instance "+id, op)), nil
	}
	return s.ledger.get(id), nil
}

func (s *session) closeOperation(id string, operation v3.UUID, fault error) record {
	return s.ledger.update(id, func(r *record) {
		if r.pending == operation {
			r.pending, r.fault = "", fault
		}
	})
}
