package exoscale

import (
	"strconv"

	v3 "github.com/exoscale/egoscale/v3"
)

// largestDisks is in GiB, by size, for the standard, memory and CPU families. The API does not tell these
// limits. They are from Exoscale's documentation.
var largestDisks = map[v3.InstanceTypeSize]int{
	"micro": 200,
	"tiny":  400, "small": 400, "medium": 400, "large": 400,
	"extra-large": 800, "huge": 800, "mega": 800,
	"titan": 1600, "jumbo": 1600,
}

// largestDisk is 0 for a type whose limit is left to the cloud.
func largestDisk(t v3.InstanceType) int {
	if t.Family != v3.InstanceTypeFamilyStandard && t.Family != v3.InstanceTypeFamilyMemory && t.Family != v3.InstanceTypeFamilyCPU {
		return 0
	}
	return largestDisks[t.Size]
}

// checkDisk stops launches only if none of the zone's types takes the disk. Otherwise a launch falls back to one that does.
func (r *resolver) checkDisk(types []v3.InstanceType) {
	var tooSmall []v3.InstanceType
	for _, t := range types {
		if most := largestDisk(t); most > 0 && r.serverSpec.diskSize > most {
			tooSmall = append(tooSmall, t)
		}
	}
	report := r.problems.Warnf
	if len(tooSmall) == len(types) {
		report = r.problems.Errorf
	}
	for _, t := range tooSmall {
		report(keyDiskSize, strconv.Itoa(r.serverSpec.diskSize), "%s takes at most %d GiB; write that or less, or choose a larger type",
			typeName(t).Name, largestDisk(t))
	}
}
