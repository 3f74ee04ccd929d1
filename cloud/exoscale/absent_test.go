package exoscale_test

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const vagueNotFound = `{"message":"Not Found"}`

func TestAGatewaysNotFoundIsAnOutage(t *testing.T) {
	for name, body := range map[string]string{
		"no body":         "",
		"an empty object": "{}",
		"a web page":      "<!DOCTYPE html><title>Not Found</title><p>This instance of nginx has no such file",
		"plain text":      "404 page not found",
		"no route":        `{"message":"no Route matched with those values"}`,
		"the path echoed": `{"message":"Cannot GET /v2/instance/1"}`,
		"vague words":     vagueNotFound,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				p := f.provider(withElasticIP)
				instance := f.boot(p)
				f.must(p.Attach(f.Context(), instance))
				address, offer := f.attachments(p)[0], f.offers(p)[0]
				f.breakWhere(sim.Request{}, sim.Fault{Status: 404, Body: body})

				_, getErr := p.Get(f.Context(), instance.Ref)
				_, listErr := p.List(f.Context(), time.Now())
				_, resolveErr := p.Resolve(f.Context())
				for _, err := range []error{
					getErr, listErr, resolveErr, p.Delete(f.Context(), instance.Ref), p.SetPower(f.Context(), instance.Ref, false),
					p.Mark(f.Context(), instance.Ref, cloud.Marks{Node: "n"}.Labels()), p.Attach(f.Context(), instance),
					p.Release(f.Context(), address),
				} {
					f.fails(err, "may not be Exoscale's own", cloud.ErrTransient)
				}
				_, err := p.Create(f.Context(), newLaunch(offer))
				f.fails(err, "may not be Exoscale's own", cloud.ErrUnknownOutcome)
			})
		})
	}
}

// Exoscale does not document its wording, so a vague one must not keep a deleted instance for ever.
func TestAVagueNotFoundCountsIfAListingAgrees(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider(withElasticIP)
		instance := f.boot(p)
		f.must(p.Attach(f.Context(), instance))
		address := f.attachments(p)[0]
		vagueAbout := func(id string) { f.breakWhere(sim.Request{Path: id}, sim.Fault{Status: 404, Body: vagueNotFound}) }

		vagueAbout(instance.ID)
		f.fails(p.Delete(f.Context(), instance.Ref), "HTTP 404", cloud.ErrTransient)
		f.cloud.RemoveMachine(instance.ID)
		f.must(p.Delete(f.Context(), instance.Ref))
		_, err := p.Get(f.Context(), instance.Ref)
		f.fails(err, "no instance", cloud.ErrNotFound)

		vagueAbout(address.ID)
		f.fails(p.Release(f.Context(), address), "HTTP 404", cloud.ErrTransient)
		f.wire.Intercept(nil)
		f.must(p.Release(f.Context(), address))
		vagueAbout(address.ID)
		f.must(p.Release(f.Context(), address))
	})
}
