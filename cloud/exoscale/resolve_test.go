package exoscale_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// everyName uses each key that is looked up, as people might write it.
var everyName = keys{
	"zones": "CH-GVA-2, de-fra-1, ch-gva-2", "instance_type": "Large", "template_name": "Nomad-Client", "template_visibility": "Private",
	"security_groups": "Nomad nomad", "ssh_keys": "Operator", "anti_affinity_groups": "SPREAD", "deploy_target": "Dedicated",
	"private_networks": "storage,Backend", "public_ip": "dual", "disk_size": "20", "labels": "team=a b,url=x=1",
	"rotating_anti_affinity_groups": "Spread-2",
}

func TestCheck(t *testing.T) {
	ordinary := cloud.PoolSpec{Name: poolName, NamePrefix: "worker-"}
	for _, c := range []struct {
		pool   cloud.PoolSpec
		policy keys
		want   string
	}{
		{ordinary, keys{"reverse_dns": `{{slice .ID 0 8}}.{{if eq .AZ "x"}}a{{else}}{{.PoolName}}{{end}}.example.com.`}, ""},
		{cloud.PoolSpec{Name: "Pool_A", FixedName: "web.1"}, nil, ""},
		{ordinary, keys{"zones": " , "}, "name at least one zone"},
		{ordinary, keys{"instance_type": ","}, "name at least one type"},
		{ordinary, keys{"template_name": ""}, "a template is required"},
		{ordinary, keys{"template_id": uuid.NewString()}, "it contradicts template_name"},
		{ordinary, keys{"template_name": "", "template_id": "../instance"}, "write a UUID"},
		{ordinary, keys{"disk_size": "9"}, "from 10 to 51200"},
		{ordinary, keys{"labels": "na_pool=other"}, `labels = "na_pool"`},
		{cloud.PoolSpec{Name: "1st", NamePrefix: "w-"}, nil, `pool_name = "1st"`},
		{cloud.PoolSpec{Name: "a b", NamePrefix: "w-"}, nil, `pool_name = "a b"`},
		{cloud.PoolSpec{Name: strings.Repeat("a", 129), NamePrefix: "w-"}, nil, "pool_name = "},
		{cloud.PoolSpec{Name: poolName, NamePrefix: "my_worker-"}, nil, `name_prefix = "my_worker-"`},
		{cloud.PoolSpec{Name: poolName, NamePrefix: strings.Repeat("a", 51)}, nil, "name_prefix = "},
		{cloud.PoolSpec{Name: poolName, FixedName: "web-"}, nil, `name = "web-"`},
		{ordinary, keys{"reverse_dns": "{{.Name"}, "unclosed action"},
		{ordinary, keys{"reverse_dns": "a{{if false}}{{.Host}}{{end}}"}, "there is no field .Host"},
		{ordinary, keys{"reverse_dns": "{{with 1}}a{{else}}{{range 1000000000000}}{{end}}{{end}}"}, "not allowed"},
		{ordinary, keys{"reverse_dns": `{{template "reverse_dns" .}}`}, "not allowed"},
		{ordinary, keys{"reverse_dns": `{{define "a"}}a{{end}}b`}, "not allowed"},
		{ordinary, keys{"reverse_dns": `{{(printf "%999999d" 1)}}`}, "the function printf is not allowed"},
		{cloud.PoolSpec{Name: "a_b", NamePrefix: "w-"}, keys{"reverse_dns": "{{.PoolName}}.example.com"}, "not a domain name"},
		{ordinary, keys{"reverse_dns": "a.example.com", "public_ip": "none", "private_networks": "a"}, "no address to name"},
		{ordinary, keys{"public_ip": "none"}, "no way to reach Nomad"},
		{ordinary, keys{"public_ip": "none", "private_networks": "a", "shared_elastic_ips": "192.0.2.1"}, "may refuse"},
		{ordinary, keys{"shared_elastic_ips": "192.0.2.1,web"}, `"web" is neither an address nor an ID`},
		{ordinary, keys{"elastic_ip": "true"}, "it carries no traffic"},
		{ordinary, keys{"elastic_ip_healthcheck": "mode=tcp,port=22"}, "it has no effect"},
		{ordinary, checkedBy("None"), ""},
		{ordinary, checkedBy("tcp:22"), "for example mode=tcp,port=443"},
		{ordinary, checkedBy("mode=tcp"), "port: it is required"},
		{ordinary, checkedBy("port=22"), "mode: it is required"},
		{ordinary, checkedBy("mode=tcp,port=65536"), "from 1 to 65535"},
		{ordinary, checkedBy("mode=tcp,port=22,interval=4"), "from 5 to 300"},
		{ordinary, checkedBy("mode=http,port=80,path=/"), `"path" is no part of a health check; use mode, port, uri`},
		{ordinary, checkedBy("mode=http,port=80"), "such as uri=/health"},
		{ordinary, checkedBy("mode=tcp,port=80,uri=/"), "requests no uri"},
		{ordinary, checkedBy("mode=http,port=80,uri=/,tls_skip_verify=true"), "need mode=https"},
		{ordinary, checkedBy("mode=https,port=443,uri=/,tls_sni=a b"), "not a host name"},
	} {
		_, problems := parseShape(c.pool, merged(keys{"zones": "ch-gva-2", "instance_type": "medium", "template_name": "x"}, c.policy))
		if len(problems) != min(len(c.want), 1) || !strings.Contains(problems.Error(), c.want) {
			t.Errorf("%+v with %v: got %v, want only %q", c.pool, c.policy, problems, c.want)
		}
	}
}

func TestEveryKeyReachesTheInstance(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider(everyName, keys{"reverse_dns": "{{.Name}}.{{.Zone}}.{{.PoolName}}.example.com"})
		offers := f.offers(p)
		f.equal("offers", len(offers), 2)
		ref := f.create(p, offers[1])
		f.settle()
		f.must(p.Attach(f.Context(), f.get(p, ref)))

		machine, details, instance := f.cloud.Machines()[0], f.cloud.Details(ref.ID), f.get(p, ref)
		f.equal("the instance",
			[]any{machine.Zone, machine.Size, machine.Image, machine.Labels["team"], machine.Labels["url"], details.DiskSize, details.SSHKeys,
				len(details.AntiAffinityGroups), details.DeployTarget != "", details.ReverseDNS, len(instance.Addresses)},
			[]any{"de-fra-1", "standard.large", exosim.PrivateTemplate, "a b", "x=1", 20, []string{exosim.SSHKey},
				2, true, "worker-1.de-fra-1.workers.example.com.", 2})
		f.equal("traits", instance.Traits, offers[1].Traits)
		f.equal("networks and groups", []int{len(instance.Traits.Networks), len(instance.Traits.SecurityGroups)}, []int{2, 1})
	})
}

func TestResolveTakesOneRoundTrip(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.must(f.session.Login(f.Context()))
		f.wire.SetLatency(time.Second)
		f.wire.Reset()
		began := time.Now()
		f.offers(f.provider(everyName))
		f.equal("time", time.Since(began), time.Second)
		f.equal("requests for seven kinds in two zones", len(f.wire.Requests()), 14)

		f.wire.Reset()
		f.offers(f.provider())
		f.equal("requests for types and templates in three zones", len(f.wire.Requests()), 6)
	})
}

func TestTypesAreRanked(t *testing.T) {
	simulate(t, func(f *fixture) {
		largeID := f.offers(f.provider(keys{"instance_type": "large"}))[0].Traits.Size
		var got []string
		for _, offer := range f.offers(f.provider(keys{
			"zones": "ch-gva-2,de-fra-1", "instance_type": exosim.RareSize + ",Medium,standard.medium," + strings.ToUpper(largeID),
		})) {
			got = append(got, fmt.Sprint(offer.Zone, " ", offer.Rank, " ", offer.SizeName))
		}
		f.equal("offers", got, []string{
			"ch-gva-2 0 memory.huge", "ch-gva-2 1 standard.medium", "ch-gva-2 2 standard.large",
			"de-fra-1 1 standard.medium", "de-fra-1 2 standard.large",
		})
	})
}

func TestResolveNamesEachProblemOnce(t *testing.T) {
	simulate(t, func(f *fixture) {
		genevan := f.offers(f.provider())[0].Traits.Image
		for want, policy := range map[string]keys{
			"in de-fra-1, at-vie-1: no such type is offered": {"instance_type": exosim.RareSize},
			"not authorised":                                     {"instance_type": "medium," + exosim.UnauthorizedSize},
			"the nearest are standard.medium":                    {"instance_type": "mediun"},
			"(template_visibility is public)":                    {"template_name": exosim.PrivateTemplate},
			"in de-fra-1, at-vie-1: there is no such template":   {"template_name": "", "template_id": genevan},
			"write 20 or more":                                   {"template_name": exosim.PrivateTemplate, "template_visibility": "private", "disk_size": "19"},
			"in ch-gva-2, de-fra-1, at-vie-1: there is no SSH k": {"ssh_keys": "opertor"},
			"the nearest are backend":                            {"private_networks": "backnd"},
			"the nearest are spread":                             {"anti_affinity_groups": "sprad"},
			"the nearest are spread-2":                           {"rotating_anti_affinity_groups": "sprad-2"},
			"it is also in anti_affinity_groups":                 {"rotating_anti_affinity_groups": "spread,spread-2", "anti_affinity_groups": "Spread"},
			"no zone of the policy has this elastic IP":          {"shared_elastic_ips": "192.0.2.1"},
			"standard.medium takes at most 400 GiB":              {"disk_size": "401"},
			"no way to reach Nomad":                              {"public_ip": "none"},
			"the nearest are storage":                            {"public_ip": "none", "private_networks": "storag"},
			"the template's boot mode is legacy":                 {"template_name": exosim.PrivateTemplate, "template_visibility": "private", "secure_boot": "true"},
			"the nearest are dedicated":                          {"deploy_target": "edge"},
		} {
			_, err := f.provider(policy).Resolve(f.Context())
			f.fails(err, want, cloud.ErrInvalid)
			problems, _ := errors.AsType[setting.Problems](err)
			f.equal("problems in "+err.Error(), len(problems), 1)
		}
		f.equal("writes", f.wire.Writes(), []sim.Request{})
	})
}

func TestTraitsGiveNoFalseDrift(t *testing.T) {
	simulate(t, func(f *fixture) {
		p := f.provider(keys{"private_networks": "backend,storage", "security_groups": "nomad", "public_ip": "none"})
		launch := newLaunch(f.offers(p)[0])
		f.equal("the groups offered without a public interface", launch.Offer.Traits.SecurityGroups, []string{})

		launch.Marks.Unattached = true
		ref, err := p.Create(f.Context(), launch)
		f.must(err)
		f.settle()
		f.must(f.provider(keys{"private_networks": "backend"}).Attach(f.Context(), f.get(p, ref)))
		f.equal("the networks of a half-attached instance", f.get(p, ref).Traits.Networks, []string{})
	})
}

func TestQuotas(t *testing.T) {
	simulate(t, func(f *fixture) {
		const group = "anti-affinity group spread"
		p := f.provider(keys{"anti_affinity_groups": "Spread"})
		quotas := func() []cloud.Quota {
			quotas, err := p.Quotas(f.Context())
			f.must(err)
			return quotas
		}
		f.cloud.SetQuota("instance", 0)
		f.cloud.SetQuota("elastic-ip", 1)
		f.equal("before Resolve", quotas(), []cloud.Quota{{Name: "instance"}, {Name: group, Limit: 8}})

		f.cloud.SetQuota("instance", -1)
		offers := f.offers(p)
		f.equal("cost", offers[0].Cost, map[string]int{"instance": 1, group: 1})
		for i := range 8 {
			f.create(p, offers[i%len(offers)])
		}
		full := []cloud.Quota{{Name: group, Limit: 8, Used: 8}}
		f.equal("with members in three zones", quotas(), full)
		_, err := p.Create(f.Context(), newLaunch(offers[0]))
		f.fails(err, "anti-affinity", cloud.ErrQuota)

		f.breakWhere(sim.Request{Path: "/quota"}, sim.Fault{Status: 200, Body: `{"quotas":[{"resource":"instance","usage":8}]}`})
		f.equal("with a limit missing", quotas(), full)
		f.wire.Intercept(nil)
		f.cloud.SetQuota("instance", 10)
		f.cloud.Deny("list-quotas")
		f.equal("with a role that forbids it", quotas(), full)
	})
}

func TestTheNewestOfTemplatesWithOneNameIsTaken(t *testing.T) {
	simulate(t, func(f *fixture) {
		older, newer, other := uuid.NewString(), uuid.NewString(), uuid.NewString()
		entry := func(id, name, day string) string {
			return fmt.Sprintf(`{"id":%q,"name":%q,"created-at":"2025-03-%sT08:00:00Z"}`, id, name, day)
		}
		resolve := func(name string, entries ...string) (cloud.Blueprint, error) {
			f.breakWhere(sim.Request{Path: "/template"}, sim.Fault{Status: 200, Body: `{"templates":[` + strings.Join(entries, ",") + `]}`})
			return f.provider(keys{"template_name": name}).Resolve(f.Context())
		}
		first, second, latest := entry(older, "Debian", "01"), entry(newer, "Debian", "03"), entry(other, "Ubuntu", "09")
		for _, c := range []struct {
			name, want string
			entries    []string
		}{
			{"Debian", newer, []string{first, second, latest}},
			{"debian", newer, []string{latest, second, first}},
			{"Debian", newer, []string{second, entry(other, "DEBIAN", "09"), first}},
			{older, older, []string{first, second}},
		} {
			blueprint, err := resolve(c.name, c.entries...)
			f.must(err)
			f.equal("the template for "+c.name, blueprint.Offers[0].Traits.Image, c.want)
		}
		for _, rival := range []string{entry(other, "Debian", "03"), `{"id":"` + other + `","name":"Debian"}`} {
			_, err := resolve("Debian", first, second, rival)
			f.fails(err, "Debian ("+newer+"), Debian ("+other+"); use an ID", cloud.ErrInvalid)
		}
	})
}

func TestWhatMayStillWorkIsOneWarning(t *testing.T) {
	const closed, open = exosim.ClosedSecurityGroup, exosim.OpenSecurityGroup
	for _, c := range []struct {
		policy keys
		want   string
	}{
		{keys{"disk_size": "400"}, ""},
		{keys{"disk_size": "2000", "instance_type": exosim.GPUSize}, ""},
		{keys{"disk_size": "800", "instance_type": "large," + exosim.RareSize, "zones": "ch-gva-2"}, "standard.large takes at most 400 GiB"},
		{keys{"public_ip": "none", "private_networks": exosim.UnmanagedNetwork}, "no DHCP"},
		{keys{"public_ip": "none", "private_networks": exosim.UnmanagedNetwork + ",backend"}, ""},
		{keys{"security_groups": "nomad"}, ""},
		{keys{"security_groups": "nomad " + closed}, "none lets out TCP port 4647"},
		{keys{"security_groups": closed + " " + open}, ""},
		{keys{"security_groups": closed, "private_networks": "backend"}, ""},
	} {
		t.Run(fmt.Sprint(c.policy), func(t *testing.T) {
			simulate(t, func(f *fixture) {
				p := f.provider(c.policy)
				f.offers(p)
				f.offers(p)
				f.equal("warnings", f.logged("[WARN]"), min(len(c.want), 1))
				if c.want != "" {
					f.equal("warnings with "+c.want, f.logged(c.want), 1)
				}
			})
		})
	}
}

func TestSecureBootAndTPM(t *testing.T) {
	simulate(t, func(f *fixture) {
		for key, want := range map[string][]bool{"secure_boot": {true, false}, "tpm": {false, true}} {
			details := f.cloud.Details(f.boot(f.provider(keys{key: "true"})).ID)
			f.equal("secure boot and TPM, with "+key, []bool{details.SecureBoot, details.TPM}, want)
		}
	})
}
