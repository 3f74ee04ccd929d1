package exoscale_test

import (
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var tcpCheck = &exosim.HealthCheck{Mode: "tcp", Port: 443}

func checkedBy(check string) keys { return keys{"elastic_ip": "true", "elastic_ip_healthcheck": check} }

func TestAHealthCheckMakesAnElasticIPManaged(t *testing.T) {
	for check, want := range map[string]*exosim.HealthCheck{
		"none":               nil,
		"mode=TCP, port=443": tcpCheck,
		"mode=https,port=8443,uri=/up?a=b,interval=20,timeout=5,strikes_ok=1,strikes_fail=4,tls_sni=example.com,tls_skip_verify=yes": {
			Mode: "https", Port: 8443, URI: "/up?a=b", Interval: 20, Timeout: 5, StrikesOK: 1, StrikesFail: 4, TLSSNI: "example.com", TLSSkipVerify: true,
		},
	} {
		simulate(t, func(f *fixture) {
			p := f.provider(checkedBy(check))
			f.must(p.Attach(f.Context(), f.boot(p)))
			f.equal("the health check for "+check, f.cloud.HealthCheckOf(f.attachments(p)[0].ID), want)
		})
	}
}

func TestAnInstanceJoinsAndLeavesTheSharedAddressesOfItsZone(t *testing.T) {
	simulate(t, func(f *fixture) {
		web, webIP := f.cloud.AddSharedAddress("ch-gva-2", tcpCheck)
		api, _ := f.cloud.AddSharedAddress("ch-gva-2", tcpCheck)
		byHand, _ := f.cloud.AddSharedAddress("ch-gva-2", tcpCheck)
		_, farIP := f.cloud.AddSharedAddress("de-fra-1", tcpCheck)
		policy := keys{"zones": "ch-gva-2,de-fra-1", "shared_elastic_ips": farIP + "," + webIP + "," + strings.ToUpper(api)}
		p := f.provider(policy)
		leaving, staying := f.boot(p), f.boot(p)
		f.cloud.AttachAddress(leaving.ID, byHand)
		f.must(p.Attach(f.Context(), leaving))
		f.must(p.Attach(f.Context(), staying))
		f.equal("joined", f.cloud.Details(leaving.ID).ElasticIPs, []string{byHand, web, api})
		f.equal("ours to release", f.attachments(p), []cloud.Attachment{})

		f.restart()
		p = f.provider(policy)
		f.breakWhere(sim.Request{Path: web + ":detach"}, sim.Fault{Status: 403})
		_, err := p.Detach(f.Context(), leaving)
		f.fails(err, "detaching elastic IP "+webIP, cloud.ErrInvalid)
		f.equal("after one of two was left", f.cloud.Details(leaving.ID).ElasticIPs, []string{byHand, web})

		f.wire.Intercept(nil)
		for range 2 {
			owns, err := p.Detach(f.Context(), leaving)
			f.must(err)
			f.equal("owns", owns, false)
		}
		f.equal("after leaving", f.cloud.Details(leaving.ID).ElasticIPs, []string{byHand})
		f.equal("the other instance's", f.cloud.Details(staying.ID).ElasticIPs, []string{web, api})
		f.must(p.Attach(f.Context(), leaving))
		f.equal("after undoing", f.cloud.Details(leaving.ID).ElasticIPs, []string{byHand, web, api})

		f.must(p.Delete(f.Context(), leaving.Ref))
		for range 2 { // while it is being deleted, and once it is gone
			_, err = p.Detach(f.Context(), leaving)
			f.must(err)
			f.settle()
		}
		f.equal("warnings", f.logged("[WARN]"), 0)
	})
}

func TestSharedAddressesThatCannotServe(t *testing.T) {
	simulate(t, func(f *fixture) {
		_, managed := f.cloud.AddSharedAddress("ch-gva-2", tcpCheck)
		_, err := f.provider(keys{"shared_elastic_ips": managed}).Resolve(f.Context())
		f.fails(err, "in de-fra-1, at-vie-1: an elastic IP serves one zone", cloud.ErrInvalid)

		owner := f.provider(withElasticIP)
		f.must(owner.Attach(f.Context(), f.boot(owner)))
		_, err = f.provider(keys{"zones": "ch-gva-2", "shared_elastic_ips": f.attachments(owner)[0].Label}).Resolve(f.Context())
		f.fails(err, "would be released with it", cloud.ErrInvalid)

		_, manual := f.cloud.AddSharedAddress("ch-gva-2", nil)
		f.offers(f.provider(keys{"zones": "ch-gva-2", "shared_elastic_ips": manual}))
		f.equal("warnings", f.logged("it has no health check"), 1)
	})
}

func TestAnInstanceJoinsNoSharedAddressOnceItsRemovalHasBegun(t *testing.T) {
	simulate(t, func(f *fixture) {
		web, webIP := f.cloud.AddSharedAddress("ch-gva-2", tcpCheck)
		p := f.provider(keys{"zones": "ch-gva-2", "shared_elastic_ips": webIP})
		booted := f.boot(p)
		f.must(p.Mark(f.Context(), booted.Ref, cloud.Marks{Retiring: "scale-in"}.Labels()))
		f.fails(p.Attach(f.Context(), booted), booted.Name, cloud.ErrConflict, cloud.ErrRetiring)
		f.equal("addresses while it leaves", len(f.cloud.Details(booted.ID).ElasticIPs), 0)

		f.must(p.Attach(f.Context(), f.get(p, booted.Ref)))
		f.equal("addresses once it is given back", f.cloud.Details(booted.ID).ElasticIPs, []string{web})
	})
}
