package exoscale

import (
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"time"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/transport"
)

func (p *provider) Create(ctx context.Context, launch cloud.Launch) (cloud.Ref, error) {
	doing := "creating instance " + launch.Name
	resolved, ok := launch.Offer.Resolved.(*resolvedOffer)
	if !ok {
		return cloud.Ref{}, cloud.Errorf(cloud.ErrInvalid, "%s: the offer is not one of Exoscale's", doing)
	}
	if len(launch.UserData) > maxUserData {
		return cloud.Ref{}, cloud.Errorf(cloud.ErrInvalid, "%s: the user data has %d bytes and Exoscale takes %d; shorten it, or set user_data_gzip",
			doing, len(launch.UserData), maxUserData)
	}
	z, err := p.zone(ctx, launch.Offer.Zone)
	if err != nil {
		return cloud.Ref{}, err
	}

	request := resolved.CreateInstanceRequest
	request.Name, request.UserData = launch.Name, base64.StdEncoding.EncodeToString(launch.UserData)
	request.Labels = v3.Labels{}
	maps.Copy(request.Labels, p.serverSpec.labels)
	maps.Copy(request.Labels, launch.Marks.Labels())
	request.Labels[cloud.PoolMark] = p.pool.Name
	// A guest configures the interfaces that it finds at boot, and networks can only come after the create.
	// The mark is what tells any later process that Attach has yet to start it.
	if len(p.serverSpec.privateNetworks) > 0 && launch.Marks.Unattached {
		request.AutoStart = new(false)
	}
	z.secrets.SentUserData(launch.UserData)
	if len(resolved.rotatingGroups) == 0 {
		return p.sendCreate(ctx, z, doing, request, launch)
	}
	return p.createInTurn(ctx, resolved.rotatingGroups, func(group v3.AntiAffinityGroup) (cloud.Ref, error) {
		request.AntiAffinityGroups = append(slices.Clone(resolved.AntiAffinityGroups), group)
		return p.sendCreate(ctx, z, doing, request, launch)
	})
}

func (p *provider) sendCreate(ctx context.Context, z *zone, doing string, request v3.CreateInstanceRequest, launch cloud.Launch) (cloud.Ref, error) {
	p.footprint.note(z.name, true)
	op, err := z.client.CreateInstance(ctx, request)
	if err != nil {
		return cloud.Ref{}, z.explainCreate(doing, err)
	}
	fault := z.failure(doing, op)
	if op.State == v3.OperationStateTimeout {
		return cloud.Ref{}, cloud.Errorf(cloud.ErrUnknownOutcome, "%w", fault)
	}
	var ref cloud.Ref
	if op.Reference != nil && isID(string(op.Reference.ID)) {
		ref = cloud.Ref{ID: string(op.Reference.ID), Zone: z.name}
		p.remember(ref, actionCreate, op, fault, &cloud.Instance{
			Ref: ref, Name: launch.Name, Pool: p.pool.Name, State: cloud.Building, CloudState: string(v3.InstanceStateStarting),
			Created: time.Now(), Marks: launch.Marks, NeverRan: launch.Marks.Launch != "",
		})
	}
	switch {
	case fault != nil:
		return cloud.Ref{}, fault
	case ref.ID == "":
		return cloud.Ref{}, cloud.Errorf(cloud.ErrUnknownOutcome, "%s %s: the reply names no instance", doing, z.where())
	}
	return ref, nil
}

func (s *session) remember(ref cloud.Ref, what action, op *v3.Operation, fault error, unborn *cloud.Instance) {
	s.ledger.update(ref.ID, func(r *record) {
		r.madeHere = r.madeHere || what == actionCreate
		r.zone, r.action, r.pending, r.fault, r.unborn = ref.Zone, what, "", fault, unborn
		r.ran = r.ran || what == actionStart || what == actionStop
		if !ended(op) && isID(string(op.ID)) {
			r.pending = op.ID
		}
	})
}

func (p *provider) SetPower(ctx context.Context, ref cloud.Ref, on bool) error {
	if on {
		return p.act(ctx, ref, actionStart, func(client *v3.Client) (*v3.Operation, error) {
			return client.StartInstance(ctx, v3.UUID(ref.ID), v3.StartInstanceRequest{})
		})
	}
	return p.act(ctx, ref, actionStop, func(client *v3.Client) (*v3.Operation, error) {
		return client.StopInstance(transport.Once(ctx), v3.UUID(ref.ID))
	})
}

func (p *provider) Delete(ctx context.Context, ref cloud.Ref) error {
	err := p.act(ctx, ref, actionDelete, func(client *v3.Client) (*v3.Operation, error) {
		return client.DeleteInstance(transport.Once(ctx), v3.UUID(ref.ID))
	})
	if err != nil && !errors.Is(err, cloud.ErrNotFound) {
		return err
	}
	p.seats.vacate(ref.ID)
	return nil
}

// act sends one request, and looks at the instance only to make sense of a refusal.
func (p *provider) act(ctx context.Context, ref cloud.Ref, what action, send func(*v3.Client) (*v3.Operation, error)) error {
	z, _, err := p.locate(ctx, ref)
	if err != nil {
		return err
	}
	ref.Zone = z.name
	doing := string(what) + " instance " + ref.ID
	op, err := send(z.client)
	refusal := z.explain(doing, err)
	switch {
	case err == nil:
		if refusal = z.failure(doing, op); refusal == nil {
			p.remember(ref, what, op, nil, nil)
			return nil
		}
	case z.instanceIsGone(ctx, ref.ID, err):
		return p.whyMissing(ctx, z, ref.ID)
	case !refusedForState(refusal):
		return refusal
	}
	if errors.Is(refusal, cloud.ErrRefused) {
		return refusal
	}

	instance, err := p.Get(ctx, ref)
	switch {
	case errors.Is(err, cloud.ErrNotFound):
		return err
	case err != nil:
		return cloud.Errorf(cloud.ErrTransient, "%v; then %v", refusal, err)
	case what.reached(instance.State) || underWay(what, instance):
		return nil
	case isSteady(instance.State):
		return refusal
	}
	return cloud.Errorf(cloud.ErrConflict, "%v; the instance's state is %q", refusal, instance.CloudState)
}

func underWay(what action, instance cloud.Instance) bool {
	if what == actionStart {
		return isStarting(instance)
	}
	return instance.State == cloud.Deleting || (what == actionStop && instance.State == cloud.Stopping)
}

// whyMissing is the error of a write that met no instance: ErrNotFound, unless its create is still under way.
func (s *session) whyMissing(ctx context.Context, z *zone, id string) error {
	if _, err := s.missing(ctx, z, id); err != nil {
		return err
	}
	return cloud.Errorf(cloud.ErrConflict, "instance %s is still being created", id)
}
