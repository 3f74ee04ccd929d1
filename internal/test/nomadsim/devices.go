package nomadsim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// heldDevices is the instances of one model that serve one request, as an allocation shows them.
type heldDevices struct {
	Vendor, Type, Name string
	DeviceIDs          []string
}

// answersTo follows Nomad's RequestedDevice.ID: a name is type, vendor/type or vendor/type/model.
func answersTo(device drain.Device, name string) bool {
	kind := device.Vendor + "/" + device.Type
	return name == device.Type || name == kind || name == kind+"/"+device.Model
}

func instanceIDs(device drain.Device) []string {
	ids := make([]string, device.Count)
	for i := range ids {
		ids[i] = fmt.Sprintf("%s-%s-%s-%d", strings.ToUpper(device.Type), device.Vendor, device.Model, i)
	}
	return ids
}

// assignDevices follows Nomad's deviceAllocator: each request is served whole, from the free instances of one model.
// Where several models would do, Nomad takes any, and this takes the first.
func (n *node) assignDevices(j *job) (assigned []heldDevices, enough bool) {
	for _, request := range j.Devices {
		count := max(request.Count, 1)
		i := slices.IndexFunc(n.Devices, func(device drain.Device) bool {
			return answersTo(device, request.Name) && len(n.freeInstances(device, assigned)) >= count
		})
		if i < 0 {
			return nil, false
		}
		device := n.Devices[i]
		assigned = append(assigned, heldDevices{device.Vendor, device.Type, device.Model, n.freeInstances(device, assigned)[:count]})
	}
	return assigned, true
}

func (n *node) hasDevicesFor(j *job) bool {
	_, enough := n.assignDevices(j)
	return enough
}

func (n *node) freeInstances(device drain.Device, assigned []heldDevices) []string {
	held := slices.Clone(assigned)
	for _, a := range n.allocations {
		if a.outcome == "" {
			held = append(held, a.devices...)
		}
	}
	return slices.DeleteFunc(instanceIDs(device), func(id string) bool {
		return slices.ContainsFunc(held, func(h heldDevices) bool { return slices.Contains(h.DeviceIDs, id) })
	})
}

func (n *node) devicesReply() (groups []object) {
	for _, device := range n.Devices {
		var instances []object
		for _, id := range instanceIDs(device) {
			instances = append(instances, object{"ID": id, "Healthy": true, "HealthDescription": ""})
		}
		groups = append(groups, object{"Vendor": device.Vendor, "Type": device.Type, "Name": device.Model, "Instances": instances})
	}
	return groups
}
