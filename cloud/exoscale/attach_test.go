package exoscale_test

import (
	"context"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var (
	withElasticIP   = keys{"elastic_ip": "true"}
	createOfAddress = sim.Request{Method: "POST", Path: "/elastic-ip"}
)

func TestAFailedAttachmentGivesItsReason(t *testing.T) {
	for _, operation := range []string{
		"attach-instance-to-private-network", "create-elastic-ip", "attach-instance-to-elastic-ip", "update-reverse-dns-instance",
	} {
		simulate(t, func(f *fixture) {
			p := f.provider(f.cloud.AttachmentPolicy())
			instance := f.boot(p)
			f.cloud.FailOperations(operation, "unavailable", operation+" broke")
			f.fails(p.Attach(f.Context(), instance), "(unavailable): "+operation+" broke")

			f.cloud.FailOperations(operation, "", "")
			f.must(p.Attach(f.Context(), instance))
			f.equal("elastic IPs", len(f.attachments(p)), 1)
			f.wire.Reset()
			f.must(p.Attach(f.Context(), instance))
			f.equal("writes once all is attached", f.wire.Writes(), []sim.Request{})
		})
	}
}

func TestNoSecondElasticIP(t *testing.T) {
	for name, attach := range map[string]func(*fixture, cloud.Provider, cloud.Instance){
		"concurrent calls": func(f *fixture, p cloud.Provider, instance cloud.Instance) {
			call := func() error { return p.Attach(f.Context(), instance) }
			f.must(async.All(call, call, call))
		},
		"a caller that gives up before the address shows": func(f *fixture, p cloud.Provider, instance cloud.Instance) {
			f.breakWhere(createOfAddress, sim.Fault{Drop: true, Applied: true})
			brief, cancel := context.WithTimeout(f.Context(), time.Millisecond)
			defer cancel()
			f.fails(p.Attach(brief, instance), "gave up", cloud.ErrTransient)
		},
		"a create that never arrived": func(f *fixture, p cloud.Provider, instance cloud.Instance) {
			f.breakWhere(createOfAddress, sim.Fault{Drop: true})
			f.fails(p.Attach(f.Context(), instance), "has not appeared", cloud.ErrTransient)
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				p := f.provider(withElasticIP)
				instance := f.boot(p)
				attach(f, p, instance)
				f.wire.Intercept(nil)
				f.must(p.Attach(f.Context(), instance))
				f.settle()
				f.equal("elastic IPs", len(f.attachments(p)), 1)
				f.equal("leftovers", f.cloud.Leftovers(), []string{})
			})
		})
	}
}

// The labels are a stored format, so this spells them out.
func TestTheLabelsOfAnElasticIP(t *testing.T) {
	simulate(t, func(f *fixture) {
		const id, owner = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"
		f.breakWhere(sim.Request{Path: "/elastic-ip", Zone: "de-fra-1"}, sim.Fault{Status: 200, Body: `{"elastic-ips":[
			{"id":"` + id + `","ip":"192.0.2.1","labels":{"na_pool":"workers","na_instance":"v-` + owner + `"}},
			{"id":"` + owner + `","ip":"192.0.2.2","labels":{"na_pool":"workers"}}]}`})
		f.equal("attachments", f.attachments(f.provider()),
			[]cloud.Attachment{{Kind: "elastic IP", ID: id, Label: "192.0.2.1", Owner: cloud.Ref{ID: owner, Zone: "de-fra-1"}}})
	})
}

func TestAnOrphanInADroppedZoneIsReleased(t *testing.T) {
	simulate(t, func(f *fixture) {
		before := f.provider(withElasticIP, keys{"zones": exosim.SpareZone})
		instance := f.boot(before)
		f.must(before.Attach(f.Context(), instance))
		f.cloud.RemoveMachine(instance.ID)

		f.restart()
		p := f.provider()
		orphans := f.attachments(p)
		f.equal("orphans", len(orphans), 1)
		owns, err := p.Detach(f.Context(), instance)
		f.must(err)
		f.equal("owns, under a policy without elastic IPs", owns, true)
		f.must(p.Release(f.Context(), orphans[0]))
		f.equal("leftovers", f.cloud.Leftovers(), []string{})
	})
}

func TestAnAddressThatSomeoneHasTakenIsLeftAlone(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider(withElasticIP)
		instance := f.boot(p)
		f.must(p.Attach(f.Context(), instance))
		address := f.attachments(p)[0]
		f.cloud.RemoveMachine(instance.ID)
		f.wire.Reset()
		f.fails(f.provider(keys{"pool_name": "other"}).Release(f.Context(), address), "left alone", cloud.ErrRefused)

		other := f.add(cloudtest.Machine{Zone: instance.Zone})
		f.cloud.AttachAddress(other.ID, address.ID)
		f.fails(p.Release(f.Context(), address), "attached it to instance "+other.ID, cloud.ErrRefused)
		f.equal("writes", f.wire.Writes(), []sim.Request{})
	})
}

func TestAnAddressIsReadAgainJustBeforeEachDelete(t *testing.T) {
	for name, c := range map[string]struct {
		during  sim.Request
		fault   sim.Fault
		deletes int
	}{
		"kept while its holders are looked for": {sim.Request{Method: "GET", Path: "/v2/instance"}, sim.Fault{}, 0},
		"kept after a delete that failed":       {sim.Request{Method: "DELETE"}, sim.Fault{Status: 503}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				p := f.provider(withElasticIP)
				instance := f.boot(p)
				f.must(p.Attach(f.Context(), instance))
				address := f.attachments(p)[0]
				f.cloud.RemoveMachine(instance.ID)
				f.wire.Reset()
				f.wire.Intercept(func(r sim.Request) sim.Fault {
					if r.Method != c.during.Method || (c.during.Path != "" && r.Path != c.during.Path) {
						return sim.Fault{}
					}
					f.cloud.SetAddressLabel(address.ID, cloud.PoolMark, "")
					return c.fault
				})
				f.fails(p.Release(f.Context(), address), "left alone", cloud.ErrRefused)
				f.equal("deletes", len(f.wire.Writes()), c.deletes)
				f.equal("addresses", len(f.cloud.Leftovers()), 1)
			})
		})
	}
}

func TestTheExampleRoleAllowsExactlyWhatIsCalled(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider(f.cloud.AttachmentPolicy(), everyName)
		instance := f.boot(p)
		f.offers(f.provider(keys{"zones": instance.Zone, "template_name": "", "template_id": instance.Traits.Image}))
		_, err := p.Quotas(f.Context())
		f.must(err)
		f.must(p.Attach(f.Context(), instance))
		f.must(p.Mark(f.Context(), instance.Ref, cloud.Marks{Node: "n"}.Labels()))
		f.must(p.Release(f.Context(), f.attachments(p)[0])) // while it is attached
		for _, on := range []bool{false, true} {
			f.must(p.SetPower(f.Context(), instance.Ref, on))
			f.settle()
		}
		f.must(p.Delete(f.Context(), instance.Ref))

		text, err := os.ReadFile("../../examples/exoscale/iam-role.json")
		f.must(err)
		var role v3.IAMPolicy
		f.must(json.Unmarshal(text, &role))
		f.equal("the role's frame", []any{string(role.DefaultServiceStrategy), len(role.Services), string(role.Services["compute"].Type)},
			[]any{"deny", 1, "rules"})
		var allowed []string
		for _, rule := range role.Services["compute"].Rules {
			if rule.Action != "allow" || !regexp.MustCompile(`^operation in \[('[a-z-]+'(, )?)+\]$`).MatchString(rule.Expression) {
				f.Errorf("the rule %+v is not a plain list of operations", rule)
			}
			for _, quoted := range regexp.MustCompile(`'(.*?)'`).FindAllStringSubmatch(rule.Expression, -1) {
				allowed = append(allowed, quoted[1])
			}
		}
		slices.Sort(allowed)
		f.equal("the role's operations, against those called", allowed, f.cloud.Called())
		// The simulator reports any other route as a violation, so no other test's path can call more.
		f.equal("the role's operations, against those served", allowed, exosim.Operations())
	})
}
