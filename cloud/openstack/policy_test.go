package openstack

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestCheck(t *testing.T) {
	numbered := func(format string, count int) string {
		var items []string
		for i := range count {
			items = append(items, fmt.Sprintf(format, i))
		}
		return strings.Join(items, ",")
	}
	long := func(length int) string { return strings.Repeat("é", length) }
	for name, test := range map[string]struct {
		pool             cloud.PoolSpec
		policy           keys
		errors, warnings []string
	}{
		"at every limit": {pool: cloud.PoolSpec{Name: long(52), NamePrefix: long(242)},
			policy: keys{"tags": long(60) + "," + numbered("t%d", 48), "metadata": "a b:c.d-e_=" + long(255)}},
		"past every limit": {pool: cloud.PoolSpec{Name: long(53), NamePrefix: long(243)},
			policy: keys{"tags": long(61) + "," + numbered("t%d", 49), "metadata": "a=" + long(256)},
			errors: []string{"pool_name", "name_prefix", "tags", "tags", "metadata"}},
		"the longest key":    {policy: keys{"metadata": strings.Repeat("k", 255) + "=a"}},
		"a longer key":       {policy: keys{"metadata": strings.Repeat("k", 256) + "=a"}, errors: []string{"metadata"}},
		"separators":         {pool: cloud.PoolSpec{Name: "a,b"}, policy: keys{"tags": "a/b", "metadata": "a/b=c"}, errors: []string{"pool_name", "tags", "metadata"}},
		"our prefix":         {policy: keys{"tags": "na_pool:other", "metadata": "NA_launch=x"}, errors: []string{"tags", "metadata"}},
		"the pool's own tag": {pool: cloud.PoolSpec{Name: "a"}, policy: keys{"tags": "na_pool:a"}},
		"tags in two cases":  {policy: keys{"tags": "x,X"}, errors: []string{"tags"}},
		"no image or flavor": {policy: keys{"image_name": "", "flavor_name": ""}, errors: []string{"image_name", "flavor_name"}},
		"a type, no volume":  {policy: keys{"boot_volume_type": "ssd"}, errors: []string{"boot_volume_type"}},
		"a misspelt flag":    {policy: keys{"release_unmarked_floating_ips": "nope"}, errors: []string{"release_unmarked_floating_ips"}},
		"as os-nova took it": {policy: keys{"metadata": "stray,a=1,a=2", "image_id": "x", "availavility_zones": "az1"},
			warnings: []string{"metadata"}},
		"up to the cloud": {policy: keys{"tags": "🚀", "metadata": numbered("k%d=v", 129)}, warnings: []string{"tags", "metadata"}},
	} {
		_, problems := checked(test.pool, merged(keys{"image_name": "i", "flavor_name": "f"}, test.policy))
		byWeight := map[bool][]string{}
		for _, p := range problems {
			byWeight[p.Warning] = append(byWeight[p.Warning], p.Key)
		}
		same(t, name+": errors", byWeight[false], test.errors)
		same(t, name+": warnings", byWeight[true], test.warnings)
	}
}

var everyName = keys{"key_name": "MyKey", "server_group_id": "mygroup", "boot_volume_size": "20", "boot_volume_type": "SSD", "config_drive": "yes",
	"floatingip_pool_name": "Public", "lb_pool_id": "mypool", "lb_member_port": "80", "lb_subnet_id": "private-subnet"}

func TestResolveTakesOneRoundTrip(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.pool.SecurityGroups = []string{"nomad"}
		p := f.provider(everyName)
		f.list(p)
		f.wire.Reset()
		f.wire.SetLatency(time.Second)
		began := time.Now()
		f.offer(p)
		same(f, "time", time.Since(began), time.Second)
		same(f, "requests", len(f.wire.Requests()), 10)
	})
}

func TestResolveReportsEveryWrongName(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.pool.SecurityGroups = []string{"nomda"}
		_, err := f.provider(keys{"image_name": "myimage-v2", "flavor_name": "t1.small,t1.lage", "network_name": "privat", "availability_zones": "az4",
			"key_name": "key", "server_group_id": "group", "boot_volume_size": "1", "boot_volume_type": "sdd",
			"floatingip_pool_name": "private", "lb_pool_id": "pool", "lb_subnet_id": "subnet"}).Resolve(f.Context())
		wantError(f, err, nil, "12 problems", "are myimage-v1", "are t1.large", "are private", "are az1", "are nomad", "are mykey",
			"are mygroup", "are ssd", "are public", "are mypool", "lb_subnet_id", "lb_member_port")
		_, err = f.provider(keys{"network_name": ""}).Resolve(f.Context())
		wantError(f, err, nil, "several networks", "private, storage")
	})
}

func TestImages(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.SetPageSize(2)
		colon := f.sim.AddImage(novasim.Image{Name: "in:ubuntu,22.04 & more"})
		f.sim.AddImage(novasim.Image{Name: "in:ubuntu,22.04 & more", Status: "saving"})
		upper, lower := f.sim.AddImage(novasim.Image{Name: "Base"}), f.sim.AddImage(novasim.Image{Name: "base"})
		large := f.sim.AddImage(novasim.Image{Name: "large", MinDisk: 30})
		f.sim.AddImage(novasim.Image{Name: "hungry", MinRAM: 4096})
		f.sim.AddImage(novasim.Image{Name: "next", Status: "queued"})
		for _, test := range []struct {
			policy keys
			want   string
		}{
			{keys{"image_name": "in:ubuntu,22.04 & more"}, colon}, {keys{"image_name": "Base"}, upper},
			{keys{"image_name": "Base", "image_id": lower}, lower}, {keys{"image_name": "LARGE", "boot_volume_size": "30"}, large},
		} {
			same(f, fmt.Sprint(test.policy), f.offer(f.provider(test.policy)).Traits.Image, test.want)
		}
		for words, policy := range map[string]keys{
			"more than one image":     {"image_name": "BASE"},
			"is queued":               {"image_name": "next"},
			`boot_volume_size = "29"`: {"image_name": "large", "boot_volume_size": "29"},
			"its disk is 10 GiB":      {"image_name": "large"},
			"2048 MiB":                {"image_name": "hungry"},
			`no image "../images"`:    {"image_id": "../images"},
		} {
			_, err := f.provider(policy).Resolve(f.Context())
			wantError(f, err, nil, words)
		}
	})
}

func TestZonesWithoutAList(t *testing.T) {
	simulated(t, func(f *fixture) {
		for spread, want := range map[bool][]string{false: {""}, true: {"az1", "az2", "az3"}} {
			f.pool.SpreadZones = spread
			blueprint, err := f.provider(keys{"availability_zones": ""}).Resolve(f.Context())
			must(f, err)
			var zones []string
			for _, offer := range blueprint.Offers {
				zones = append(zones, offer.Zone)
			}
			same(f, "zones", zones, want)
			same(f, "ZonesListed", blueprint.ZonesListed, false)
		}
		f.pool.SpreadZones = true
		f.fail("os-availability-zone", sim.Fault{Status: http.StatusOK, Body: `{"availabilityZoneInfo":[{"zoneName":"nova"}]}`})
		same(f, "the zone where there is only nova", f.offer(f.provider(keys{"availability_zones": ""})).Zone, "")
	})
}

func TestSpellingIsNotDrift(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.pool.SecurityGroups = []string{"nomad", "consul"}
		plain := f.offer(f.provider(keys{"network_names": "storage,private"}))
		ids := plain.Resolved.(launchIDs)
		f.pool.SecurityGroups = []string{"CONSUL", ids.securityGroups[0], "nomad"}
		p := f.provider(keys{"flavor_id": ids.flavor, "flavor_name": "t1.large", "network_names": "Private," + ids.networks[0] + ",private"})
		same(f, "the offer's traits", f.offer(p).Traits, plain.Traits)
		instance := f.boot(p)
		same(f, "the server's traits", instance.Traits, plain.Traits)
		same(f, "addresses", len(instance.Addresses), 2)
	})
}

func TestNetworkKeysTakePrecedenceInOrder(t *testing.T) {
	simulated(t, func(f *fixture) {
		ids := f.offer(f.provider(keys{"network_names": "storage,private"})).Resolved.(launchIDs).networks
		storage, private := ids[0], ids[1]
		for name, test := range map[string]struct {
			policy keys
			want   []string
		}{
			"network_ids":   {keys{"network_ids": private + "," + storage, "network_names": "storage", "network_id": storage}, []string{private, storage}},
			"network_names": {keys{"network_names": "storage", "network_id": private, "network_name": "private"}, []string{storage}},
			"network_id":    {keys{"network_id": storage, "network_name": "private"}, []string{storage}},
		} {
			same(f, name, f.offer(f.provider(test.policy)).Resolved.(launchIDs).networks, test.want)
		}
	})
}

func TestTextStaysText(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.AddMachine(cloudtest.Machine{Pool: "a"})
		f.pool.Name = "a&limit=1 #é+%41"
		p := f.provider(everyName, keys{"value_separator": ";", "availability_zones": "az1", "metadata": "a=b=c; list=1,2"})
		instance := f.boot(p)
		must(f, p.Attach(f.Context(), instance))
		same(f, "servers", len(f.list(p)), 1)
		same(f, "attachments", len(f.attachments(p)), 2)
		same(f, "metadata", f.sim.Machines()[1].Labels, keys{"a": "b=c", "list": "1,2", "na_zone": "v-az1"})
	})
}

func TestBootVolume(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.SetQuota("volumes", 1)
		f.sim.SetQuota("gigabytes", 50)
		f.sim.SetQuota("floatingip", 1)
		p := f.provider(keys{"boot_volume_size": "20", "boot_volume_type": "ssd"})
		quotas := func(p cloud.Provider) []cloud.Quota {
			quotas, err := p.Quotas(f.Context())
			must(f, err)
			return quotas
		}
		instance := f.boot(p)
		same(f, "the image that a listing shows", instance.Traits.Image, "")
		same(f, "cost", f.offer(p).Cost["gigabytes"], 20)
		same(f, "quotas", quotas(p), []cloud.Quota{{Name: "volumes", Limit: 1, Used: 1}, {Name: "gigabytes", Limit: 50, Used: 20}})
		same(f, "the quotas of a policy that uses none of them", quotas(f.provider()), nil)
		wantError(f, f.boot(p).Fault, cloud.ErrQuota, "volumes")

		must(f, p.Delete(f.Context(), instance.Ref))
		time.Sleep(2 * stepTime)
		same(f, "leftovers", f.sim.Leftovers(), nil)
	})
}

func TestCloudWithoutOctaviaOrCinder(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.RemoveService("load-balancer")
		f.sim.RemoveService("volumev3")
		f.sim.SetQuota("instances", 3)
		p := f.provider(keys{"floatingip_pool_name": "public", "boot_volume_size": "5", "boot_volume_type": "ssd"})
		must(f, p.Attach(f.Context(), f.boot(p)))
		same(f, "attachments", len(f.attachments(p)), 1)
		quotas, err := p.Quotas(f.Context())
		must(f, err)
		same(f, "quotas", quotas, []cloud.Quota{{Name: "instances", Limit: 3, Used: 1}})
		_, err = f.provider(everyName).Resolve(f.Context())
		wantError(f, err, nil, `lb_pool_id = "mypool"`, "Octavia")
	})
}
