package openstack

import (
	"cmp"
	"errors"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

// overridable holds the keys that the agent config sets for every pool, and that a policy may set again.
type overridable struct {
	forceDelete     *bool
	releaseUnmarked *bool // nil leaves it to the evidence
	lbPool          string
	lbSubnet        string
	lbPort          int
}

func (o *overridable) keys() []setting.Key {
	const wins = " A policy's value wins over the agent config's."
	return []setting.Key{
		{Name: "force_delete", Field: optional(&o.forceDelete, setting.Bool),
			Doc: "Use Nova's force delete, which skips a cloud's soft-delete period. Off unless set." + wins},
		{Name: "release_unmarked_floating_ips", Field: optional(&o.releaseUnmarked, setting.Bool),
			Doc: "True releases every floating IP of a removed server, and false only those with our mark. " +
				"Unless set, [one that os-nova made for the server](openstack.md#which-floating-ips-are-released) goes too." + wins},
		{Name: "lb_pool_id", Field: setting.Text(&o.lbPool),
			Doc: "The Octavia pool, by ID or name, that each server joins as a member named by the server's ID." + wins},
		{Name: "lb_member_port", Field: setting.Int(&o.lbPort, 1, 65535),
			Doc: "The port on which members take traffic; required with lb_pool_id." + wins},
		{Name: "lb_subnet_id", Field: setting.Text(&o.lbSubnet),
			Doc: "The subnet, by ID or name, through which the load balancer reaches members." + wins},
	}
}

// over fills what o leaves open from base.
func (o overridable) over(base overridable) overridable {
	return overridable{
		forceDelete:     cmp.Or(o.forceDelete, base.forceDelete, new(false)),
		releaseUnmarked: cmp.Or(o.releaseUnmarked, base.releaseUnmarked),
		lbPool:          cmp.Or(o.lbPool, base.lbPool),
		lbSubnet:        cmp.Or(o.lbSubnet, base.lbSubnet),
		lbPort:          cmp.Or(o.lbPort, base.lbPort),
	}
}

// optional wraps a truth value so that an absent key stays nil, and a written false can override a true.
func optional(dst **bool, field func(*bool) setting.Field) setting.Field {
	return setting.Custom("bool", func(text string) error {
		*dst = new(bool)
		problems, _ := setting.Parse([]setting.Key{{Field: field(*dst)}}, map[string]string{"": text}, "")
		switch {
		case len(problems) == 0:
			return nil
		case problems[0].Warning:
			return setting.Warning(problems[0].Fix)
		}
		return errors.New(problems[0].Fix)
	})
}
