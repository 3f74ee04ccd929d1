package schedule

import (
	"math"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// DeviceNeed is a request for devices, which Nomad serves from one model. An empty part of the name is any.
type DeviceNeed struct {
	drain.Device
	// enough is how many of a model must be free, in case the group's other requests draw on it first.
	enough int64
	// onNames holds those of the constraints that need no attribute.
	constraints, onNames []deviceConstraint
}

// DeviceNeeds parses the names in a group's requests.
func DeviceNeeds(requests []drain.DeviceRequest) []DeviceNeed {
	needs := make([]DeviceNeed, len(requests))
	for i, request := range requests {
		parts := append(strings.SplitN(request.Name, "/", 3), "")
		if len(parts) == 2 {
			parts = []string{"", parts[0], ""}
		}
		needs[i].Device = drain.Device{Vendor: parts[0], Type: parts[1], Model: parts[2], Count: max(request.Count, 1)}
		for _, c := range request.Constraints {
			meets := parseDeviceConstraint(c)
			if needs[i].constraints = append(needs[i].constraints, meets); !strings.Contains(c.Attribute+c.Value, "${device.attr.") {
				needs[i].onNames = append(needs[i].onNames, meets)
			}
		}
	}
	for i := range needs {
		for _, other := range needs {
			if needs[i].covers(other.Device) {
				needs[i].enough += int64(other.Count)
			}
		}
	}
	return needs
}

// ByNameAlone returns the needs without their constraints on attributes, which may not be known.
func ByNameAlone(needs []DeviceNeed) []DeviceNeed {
	named := slices.Clone(needs)
	for i := range named {
		named[i].constraints = named[i].onNames
	}
	return named
}

// covers is true if some device has both names.
func (n DeviceNeed) covers(device drain.Device) bool {
	agree := func(a, b string) bool { return a == b || a == "" || b == "" }
	return agree(n.Vendor, device.Vendor) && agree(n.Type, device.Type) && agree(n.Model, device.Model)
}

// accepts is true if a node's device has the name and meets the constraints.
func (n DeviceNeed) accepts(device drain.Device) bool {
	return n.covers(device) && !slices.ContainsFunc(n.constraints, func(meets deviceConstraint) bool { return !meets(device) })
}

// DeviceSlots is how many allocations the free devices are sure to serve.
func DeviceSlots(needs []DeviceNeed, free []drain.Device) int64 {
	least := int64(math.MaxInt64)
	for _, need := range needs {
		var slots int64
		for _, device := range free {
			if need.accepts(device) {
				slots += int64(device.Count) / need.enough
			}
		}
		least = min(least, slots)
	}
	return least
}

// DeviceSlotsTaken is the most of those slots that one rival can take.
func DeviceSlotsTaken(needs, rival []DeviceNeed) (most int64) {
	for _, need := range needs {
		var taken int64
		for _, other := range rival {
			if need.covers(other.Device) {
				taken += (int64(other.Count) + need.enough - 1) / need.enough
			}
		}
		most = max(most, taken)
	}
	return most
}
