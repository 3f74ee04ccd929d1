package histories

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// modelAccount is the driver's account, shape and session in one.
type modelAccount struct{ *process }

func (c modelAccount) driver() cloud.Driver {
	return cloud.Driver{
		Name: "model", MaxUserData: 1000,
		NewAccount: func() cloud.Account { return c }, NewServerSpec: func() cloud.ServerSpec { return c },
	}
}

func (modelAccount) FullSizeName(text string) string                    { return text }
func (modelAccount) Keys() []setting.Key                                { return nil }
func (modelAccount) Check(cloud.PoolSpec) setting.Problems              { return nil }
func (modelAccount) Credentials(func(string) string) []cloud.Credential { return nil }
func (modelAccount) Login(context.Context) error                        { return nil }
func (modelAccount) AllPools(context.Context) ([]cloud.Instance, error) {
	return nil, errors.ErrUnsupported
}

func (c modelAccount) Connect(cloud.Options) (cloud.Session, setting.Problems) { return c, nil }

func (c modelAccount) Provider(asked cloud.PoolSpec, _ cloud.ServerSpec) cloud.Provider {
	return modelCloud{c.process, c.pools[slices.IndexFunc(c.pools, func(p *pool) bool { return p.name == asked.Name })]}
}

// modelCloud is one pool's provider.
type modelCloud struct {
	*process
	pool *pool
}

func (c modelCloud) read(ctx context.Context, what string, f func() error) error {
	return c.call(ctx, c.pool.name+what, true, nil, f)
}

// change is a write to one machine, which is nil if it is gone.
func (c modelCloud) change(ctx context.Context, what string, ref cloud.Ref, f func(*machine) error) error {
	return c.call(ctx, what+ref.ID, true, errInjected, func() error {
		m := c.machine(ref.ID)
		if m == nil {
			return cloud.ErrNotFound
		}
		c.require(1, m.pool == c.pool || recent(m.changed, slowListing), "%s is not the pool's, and was changed", m.ID)
		return f(m)
	})
}

func (w *world) offer(zone string, rank int) cloud.Offer {
	size := fmt.Sprint("size", rank)
	return cloud.Offer{
		Zone: zone, Rank: rank, SizeName: size, CPUs: 1, MemoryMB: 1100, Cost: map[string]int{"instances": 1},
		Traits: cloud.Traits{Image: fmt.Sprint("image", w.image), Size: size},
	}
}

func (c modelCloud) Resolve(ctx context.Context) (blueprint cloud.Blueprint, err error) {
	err = c.read(ctx, "Resolve", func() error {
		blueprint = cloud.Blueprint{ZonesListed: true, Attaches: c.rules.attaches}
		for _, zone := range zones {
			blueprint.Offers = append(blueprint.Offers, c.offer(zone, 0), c.offer(zone, 1))
		}
		blueprint.Offers = c.marketOffers(blueprint.Offers)
		return nil
	})
	return blueprint, err
}

func (c modelCloud) Quotas(ctx context.Context) (quotas []cloud.Quota, err error) {
	err = c.read(ctx, "Quotas", func() error {
		quotas = append(c.marketQuotas(), cloud.Quota{Name: "instances", Limit: c.quota, Used: len(c.machines)})
		return nil
	})
	return quotas, err
}

func (c modelCloud) report(m *machine) cloud.Instance {
	instance := m.Instance
	instance.CloudState = string(m.State)
	if m.pool == c.pool || m.listedIn == c.pool {
		instance.Pool = c.pool.name
	}
	return instance
}

// List may be slow and then out of date, and may leave out any server without saying so.
func (c modelCloud) List(ctx context.Context, _ time.Time) (instances []cloud.Instance, err error) {
	var listed []*machine
	var slow bool
	err = c.read(ctx, "List", func() error {
		instances = make([]cloud.Instance, 0, len(c.machines))
		for _, m := range c.machines {
			lags := time.Now().Before(m.visibleFrom)
			switch {
			case m.listedIn == c.pool:
				instances = append(instances, c.report(m))
			case m.pool != c.pool || m.gone:
			case lags || c.chance(c.weather.hideListed):
				c.noteMissed(m, lags)
			default:
				instances, listed = append(instances, c.report(m)), append(listed, m)
			}
		}
		slow = c.chance(c.weather.slowList)
		return nil
	})
	if slow {
		select {
		case <-time.After(slowListing - 2*time.Second):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	c.look(func() { c.noteKnown(listed...) })
	return instances, err
}

func (c modelCloud) Get(ctx context.Context, ref cloud.Ref) (instance cloud.Instance, err error) {
	err = c.read(ctx, "Get"+ref.ID, func() error {
		m := c.machine(ref.ID)
		if m == nil {
			return cloud.ErrNotFound
		}
		instance = c.report(m)
		return nil
	})
	return instance, err
}

func (c modelCloud) Create(ctx context.Context, launch cloud.Launch) (ref cloud.Ref, err error) {
	var m *machine
	err = c.call(ctx, c.pool.name+"Create"+launch.Offer.Zone+launch.Offer.SizeName+launch.Marks.Replaces, true, cloud.ErrUnknownOutcome, func() error {
		if c.chance(c.weather.loseReply/2) || c.lasting.strikes(createsFail, launch.Offer.Zone) {
			c.created++
			c.tell("a create in %s fails, and leaves no server", launch.Offer.Zone)
			return cloud.ErrUnknownOutcome
		}
		if len(c.machines) >= c.quota {
			return cloud.Errorf(cloud.ErrQuota, "quota exceeded for instances")
		}
		if err := c.marketRefusal(launch.Offer); err != nil {
			return err
		}
		m = c.addMachine(launch.Name, c.pool, launch.Offer, launch.Marks.Labels())
		m.due, m.maker, ref = time.Now().Add(c.seconds(2, 12)), c.process, m.Ref
		if c.fullZones[m.Zone] || c.lasting.strikes(noCapacity, m.Zone) {
			m.doomed = cloud.Errorf(cloud.ErrNoCapacity, "no valid host")
		} else if c.chance(c.weather.neverJoin/2) || c.lasting.strikes(spawnsFail, m.Zone) {
			m.doomed = errors.New("the spawn failed")
		}
		if m.Traits.Image == fmt.Sprint("image", c.badImage) || c.chance(c.weather.neverJoin) {
			m.joinDelay = -1
		} else if c.chance(c.weather.neverJoin) {
			m.joinDelay = joinTimeout + c.seconds(-20, 90)
		}
		m.cutOff = c.lasting.strikes(joinsFail, m.Zone) || c.lasting.strikes(partition, m.Zone)
		c.tell("create %s in %s, replacing %q, joining after %s, doomed: %v", m.ID, m.Zone, launch.Marks.Replaces, m.joinDelay, m.doomed)
		c.checkCreate(m)
		return nil
	})
	c.look(func() {
		if err == nil {
			c.noteKnown(m)
		} else if m != nil && errors.Is(err, cloud.ErrUnknownOutcome) {
			m.visibleFrom = time.Now().Add(c.seconds(0, 10))
			c.seen["lost create"]++
		}
	})
	return ref, err
}

func (c modelCloud) Mark(ctx context.Context, ref cloud.Ref, changes cloud.MarkChanges) error {
	return c.change(ctx, "Mark", ref, func(m *machine) error {
		if m.Locked || m.State == cloud.Building || m.State == cloud.Errored {
			return cloud.ErrConflict
		}
		c.tell("mark %s %v", m.ID, changes)
		c.checkMark(m, changes)
		c.mark(m, changes)
		return nil
	})
}

// mark also keeps track of what the marks can tell, where Nomad's record cannot.
func (p *process) mark(m *machine, changes cloud.MarkChanges) {
	before := m.Marks
	m.label(changes)
	if m.Marks.Down.After(before.Down) {
		m.markedDown = time.Now()
	}
	if before.Replaces != "" && m.Marks.Replaces == "" {
		m.succeeded, m.unpaired = before.Replaces, time.Now()
	}
	if before.Retiring == "" && m.Marks.Retiring != "" {
		p.notePick(m)
	}
	if before.Retiring != "" && m.Marks.Retiring == "" {
		m.givenBack, m.givenBackBy = time.Now(), p
	}
	switch n := m.node; {
	case n == nil:
	case before.Retiring != "" && m.Marks.Retiring == "":
		// The drain that a person's shutdown began is theirs from here on.
		n.heldByPerson = n.heldByPerson || n.interrupted() && !m.stoppedByUs && !m.running()
		n.wiped = false
		// A limit that docs/reference/safety.md states: only that mark showed the veto, and this process cannot see the node.
		if p.wrongNomad && n.LastDrain != nil && n.LastDrain.Claim == nil {
			n.loseVeto(false)
		}
	case m.Marks.Restart && (!m.Marks.WasIneligible || n.Draining()) && p.missedSelfDrain(n):
		// A node that is seen to drain is never picked, so this one was ineligible before its client shut down.
		n.wiped, n.heldByPerson = true, m.Marks.WasIneligible
	}
}

func (c modelCloud) SetPower(ctx context.Context, ref cloud.Ref, on bool) error {
	return c.change(ctx, "SetPower", ref, func(m *machine) error {
		switch {
		case m.Locked:
			return cloud.ErrRefused
		case on && m.State == cloud.Stopped:
			c.tell("start %s", m.ID)
			c.checkGiveBack(m)
			m.State, m.due, m.stoppedByUs = cloud.Changing, time.Now().Add(c.seconds(1, 4)), false
		case !on && m.State == cloud.Running:
			c.tell("stop %s", m.ID)
			c.checkRemoval(m)
			m.State, m.due, m.stoppedByUs = cloud.Stopping, time.Now().Add(c.seconds(1, 6)), true
			m.blindStop, m.stopper, m.stoppedAt = c.wrongNomad, c.process, time.Now()
		case on && m.State != cloud.Running || !on && m.State != cloud.Stopped && m.State != cloud.Stopping:
			return cloud.ErrConflict
		}
		return nil
	})
}

func (c modelCloud) Delete(ctx context.Context, ref cloud.Ref) error {
	err := c.change(ctx, "Delete", ref, func(m *machine) error {
		if m.Locked || m.undeletable || c.lasting.strikes(deletesRefused, m.Zone) {
			c.seen["refused delete"]++
			return cloud.Errorf(cloud.ErrRefused, "it is protected")
		}
		if m.State != cloud.Deleting {
			c.tell("delete %s", m.ID)
			c.checkRemoval(m)
			c.checkData(m)
			m.State, m.due = cloud.Deleting, time.Now().Add(c.seconds(1, 6))
		}
		return nil
	})
	if errors.Is(err, cloud.ErrNotFound) {
		return nil
	}
	return err
}

func (w *world) hasAddress(id string) bool {
	return slices.ContainsFunc(w.addresses, func(a address) bool { return a.Owner.ID == id })
}

func (c modelCloud) Attach(ctx context.Context, instance cloud.Instance) error {
	if !c.rules.attaches {
		return nil
	}
	return c.change(ctx, "Attach", instance.Ref, func(m *machine) error {
		if c.hasAddress(m.ID) {
			return nil
		}
		if c.lasting.strikes(attachesRefused, m.Zone) && time.Since(m.Created) < c.lasting.busyFor {
			return cloud.Errorf(cloud.ErrTransient, "the load balancer is busy")
		}
		if c.chance(c.weather.failAttach) || c.lasting.strikes(attachesRefused, m.Zone) {
			return cloud.Errorf(cloud.ErrQuota, "no floating IP is left")
		}
		c.tell("attach %s", m.ID)
		c.addresses = append(c.addresses, address{cloud.Attachment{Kind: "address", ID: "ip-" + m.ID, Owner: m.Ref}, c.pool})
		return nil
	})
}

func (c modelCloud) Detach(context.Context, cloud.Instance) (bool, error) {
	return c.rules.attaches, nil
}

func (c modelCloud) Attachments(ctx context.Context, ownerID string) (found []cloud.Attachment, err error) {
	err = c.read(ctx, "Attachments"+ownerID, func() error {
		for _, a := range c.addresses {
			if a.pool == c.pool && (ownerID == "" || a.Owner.ID == ownerID) {
				found = append(found, a.Attachment)
			}
		}
		return nil
	})
	return found, err
}

func (c modelCloud) Release(ctx context.Context, attachment cloud.Attachment) error {
	return c.call(ctx, "Release"+attachment.ID, true, errInjected, func() error {
		c.tell("release %s", attachment.ID)
		c.require(5, c.machine(attachment.Owner.ID) == nil, "%s was released while its server exists", attachment.ID)
		c.addresses = slices.DeleteFunc(c.addresses, func(a address) bool { return a.ID == attachment.ID })
		return nil
	})
}
