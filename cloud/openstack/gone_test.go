package openstack

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestOnlyTheServicesOwn404IsProof(t *testing.T) {
	for _, body := range []string{
		"", "{}", "null", `{"message":"no Route matched with those values"}`, `{"error":{"code":404,"message":"Not Found"}}`,
		"404 page not found", "<html>no backend</html>",
	} {
		simulated(t, func(f *fixture) {
			p, forced := f.provider(withFloatingIP, withBalancer), f.provider(keys{"force_delete": "true"})
			ctx, instance := f.Context(), f.get(p, f.byHand())
			must(f, p.Attach(ctx, instance))
			attachments := f.attachments(p)
			same(f, "attachments", len(attachments), 2)
			detach := func() error { _, err := p.Detach(ctx, instance); return err }
			releaseAddress := func() error { return p.Release(ctx, attachments[0]) }
			releaseMember := func() error { return p.Release(ctx, attachments[1]) }
			for _, test := range []struct {
				name, path string
				call       func() error
			}{
				{"Get", "/compute", func() error { _, err := p.Get(ctx, instance.Ref); return err }},
				{"List", "/compute", func() error { _, err := p.List(ctx, time.Now()); return err }},
				{"Delete", "/compute", func() error { return p.Delete(ctx, instance.Ref) }},
				{"a forced Delete", "/compute", func() error { return forced.Delete(ctx, instance.Ref) }},
				{"SetPower", "/compute", func() error { return p.SetPower(ctx, instance.Ref, false) }},
				{"Mark", "/compute", func() error { return p.Mark(ctx, instance.Ref, cloud.MarkChanges{"na_node": "n"}) }},
				{"removing a mark", "/compute", func() error { return p.Mark(ctx, instance.Ref, cloud.MarkChanges{"na_node": ""}) }},
				{"Release of an address", "/network", releaseAddress},
				{"Release of a member", "/load-balancer", releaseMember},
				{"Detach from Octavia", "/load-balancer", detach},
				{"Detach from Neutron", "/network", detach},
			} {
				f.fail(test.path, sim.Fault{Status: http.StatusNotFound, Body: body})
				if err := test.call(); !errors.Is(err, cloud.ErrTransient) || errors.Is(err, cloud.ErrNotFound) {
					f.Errorf("%s after a 404 with the body %q: got %v, want an outage", test.name, body, err)
				}
			}
		})
	}
}

func TestCellThatIsDown(t *testing.T) {
	simulated(t, func(f *fixture) {
		p, hidden := f.provider(), cloud.Ref{ID: f.byHand()}
		f.byHand()
		f.sim.SetCellDown(hidden.ID)
		same(f, "servers listed", len(f.list(p)), 1)
		_, err := p.Get(f.Context(), hidden)
		wantError(f, err, cloud.ErrTransient, "500")
		wantError(f, p.Delete(f.Context(), hidden), cloud.ErrUnknownOutcome, "500")
		f.sim.SetCellDown()
		same(f, "servers listed once it is back", len(f.list(p)), 2)
	})
}

func TestFloatingIPTakenSinceItWasListedStays(t *testing.T) {
	uses := map[string]func(f *fixture, id string){
		"moved":            func(f *fixture, id string) { f.sim.MoveFloatingIP(id, f.byHand()) },
		"forwarding ports": func(f *fixture, id string) { f.sim.ForwardPort(id) },
		"described anew":   func(f *fixture, id string) { f.sim.DescribeFloatingIP(id, "mail") },
		"another server's": func(f *fixture, id string) { f.sim.DescribeFloatingIP(id, "na_pool:workers na_server:other") },
		"moved, on a Neutron without port details": func(f *fixture, id string) {
			f.sim.OmitFields("port_details")
			f.sim.MoveFloatingIP(id, f.byHand())
		},
	}
	for name, use := range uses {
		for origin, description := range map[string]string{"marked": "na_pool:workers na_server:", "unmarked": "of "} {
			t.Run(origin+", "+name, func(t *testing.T) {
				simulated(t, func(f *fixture) {
					p, server := f.provider(keys{"release_unmarked_floating_ips": "true"}), f.byHand()
					id := f.sim.AddFloatingIP(server, description+server)
					f.detach(p, server)
					f.sim.RemoveMachine(server)
					listed := f.attachments(p)[0]
					use(f, id)
					wantError(f, p.Release(f.Context(), listed), cloud.ErrRefused, "left alone")
					same(f, "floating IPs", len(f.sim.FloatingIPs()), 1)
				})
			})
		}
	}
}
