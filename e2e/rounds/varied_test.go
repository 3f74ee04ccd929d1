package rounds

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
)

// variedScenario has several sizes and zones, and jobs that only some of them can run, or none.
func variedScenario(seed uint64) scenario {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	s := scenario{
		known: []knowledge{liveNode, declared, flavorOnly}[seed%3], staggered: d.oneIn(2), late: d.oneIn(3), spread: d.oneIn(2),
		zones: []string{"az1", "az2", "az3"}[:pick(d, 1, 2, 3, 3)], sizes: d.sizes(),
	}
	system := func(name string) job {
		return d.sized(job{name: name, kind: api.JobTypeSystem, count: 1}, s.sizes[0], 1, 10)
	}
	if d.oneIn(2) {
		s.system = append(s.system, system("everywhere"))
	}
	if d.oneIn(2) {
		some := system("some-sizes")
		some.wants = pick(d, map[string]string{"size": pick(d, s.sizes...).flavor.Name}, map[string]string{"tier": "fast"})
		s.system = append(s.system, some)
	}
	for i := range d.between(1, 6) {
		home := pick(d, s.sizes...)
		j := d.job(i, home)
		for range d.IntN(3) {
			d.addNeed(&j, home, s.zones)
		}
		s.jobs = append(s.jobs, j)
	}
	if d.oneIn(3) {
		s.jobs = slices.Insert(s.jobs, d.IntN(len(s.jobs)), d.hopelessJob(len(s.jobs), s.sizes[0]))
	}
	return s
}

// sizes returns two or three, the smallest first, and sometimes one more with GPUs.
func (d dice) sizes() (sizes []size) {
	mhz := d.between(2000, 3400)
	sizeOf := func(name string, cores, gigabytes, disk int) size {
		return size{
			flavor: novasim.Flavor{Name: name, Cores: cores, RAMMiB: gigabytes * 1024, DiskGiB: disk},
			cpu:    cores * mhz, cores: cores, memory: gigabytes * 1024 * d.between(90, 97) / 100, disk: disk * 1024 * d.between(80, 95) / 100,
			tier: pick(d, "fast", "slow"), hostVolume: pick(d, "scratch", ""), csi: true,
		}
	}
	sizes = []size{sizeOf("small", 2, 4, 20), sizeOf("medium", 4, 8, 40), sizeOf("large", 8, 32, 160)}
	if drop := d.IntN(6); drop < len(sizes) {
		sizes = slices.Delete(sizes, drop, drop+1)
	}
	if d.oneIn(2) {
		gpu := sizeOf("gpu", 8, 16, 80)
		if gpu.gpus, gpu.statesGPUs = d.between(1, 4), !d.oneIn(3); gpu.statesGPUs {
			gpu.flavor.ExtraSpecs = map[string]string{"pci_passthrough:alias": fmt.Sprint("a30:", gpu.gpus)}
		}
		sizes = append(sizes, gpu)
	}
	return sizes
}

// addNeed adds one that the size meets in some zone. Two together may rule every node out.
func (d dice) addNeed(j *job, home size, zones []string) {
	zone := pick(d, zones...)
	if home.gpus > 0 && !d.oneIn(4) {
		j.gpus = d.between(1, home.gpus)
	}
	switch d.IntN(12) {
	case 0:
		j.wants = pick(d, map[string]string{"size": home.flavor.Name}, map[string]string{"tier": home.tier})
	case 1:
		j.wants = pick(d, map[string]string{"zone": zone}, map[string]string{"rack": rackIn(zone)})
	case 2:
		j.shuns = pick(d, map[string]string{"zone": zone}, map[string]string{"size": "small"})
	case 3:
		j.namePattern = "^" + namePrefix
	case 4:
		j.property, j.perValue = pick(d, "zone", "zone", "rack", "size"), d.between(1, 4)
		j.count = min(j.count, j.perValue*len(zones)+d.IntN(2))
		j.volumeZones, j.perAlloc = nil, false
	case 5:
		j.cpu, j.cores = 0, d.between(1, home.cores-1)
	case 6:
		j.disk = home.disk * d.between(20, 90) / 100
	case 7:
		j.hostVolume = home.hostVolume
	case 8:
		j.volumeZones, j.perAlloc = []string{zone}, false
	case 9:
		j.count, j.property, j.volumeZones, j.perAlloc = min(j.count, 5), "", nil, true
		for range j.count {
			j.volumeZones = append(j.volumeZones, pick(d, zones...))
		}
	case 10:
		j.distinct = true
	case 11:
		j.port = d.between(8080, 8081)
	}
}

func (d dice) hopelessJob(number int, node size) job {
	j := d.job(number, node)
	switch d.IntN(10) {
	case 0:
		j.wants = map[string]string{"tier": "gold"}
	case 1:
		j.wants = map[string]string{"zone": "az9"}
	case 2:
		j.namePattern = "^database-"
	case 3:
		j.cpu, j.cores = 0, 9
	case 4:
		j.disk = 155 * 1024
	case 5:
		j.memory = 32000
	case 6:
		j.gpus = 5
	case 7:
		j.hostVolume = "archive"
	case 8:
		j.volumeZones = []string{"az9"}
	case 9:
		j.count, j.volumeZones, j.perAlloc = 3, []string{"az9", "az1", "az1"}, true
	}
	return j
}
