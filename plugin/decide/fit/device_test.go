package fit_test

import (
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

func gpuAttributes(memoryMiB int) map[string]drain.DeviceAttribute {
	return map[string]drain.DeviceAttribute{
		"memory": {Value: int64(memoryMiB), Unit: "MiB"}, "power": {Value: int64(165), Unit: "W"}, "clock": {Value: 1.5, Unit: "GHz"},
		"link": {Value: int64(16), Unit: "GB/s"}, "driver": {Value: "550.54.15"}, "slots": {Value: int64(7)},
		"display": {Value: false}, "modes": {Value: "mig,ecc"},
	}
}

// deviceCases are for an nvidia/gpu/A30 with 24 GiB. The real scheduler is held to them too.
var deviceCases = []struct {
	attribute, operator, value string
	want                       bool
}{
	{"${device.model}", "=", "A30", true},
	{"${device.model}", "!=", "A30", false},
	{"${device.vendor}", "regexp", "^nv", true},
	{"${device.type}", "is", "fpga", false},
	{"${device.attr.memory}", ">=", "24 GiB", true},
	{"${device.attr.memory}", ">", "24GiB", false},
	{"${device.attr.memory}", ">", "25.7 GB", true},
	{"${device.attr.memory}", ">", "25.8 GB", false},
	{"${device.attr.memory}", ">", "1000", false},
	{"${device.attr.memory}", "!=", "1 W", false},
	{"${device.attr.power}", "==", "165900 mW", true},
	{"${device.attr.power}", "<", "0.2 kW", true},
	{"${device.attr.clock}", "=", "1500 MHz", true},
	{"${device.attr.link}", "<=", "15 GiB/s", true},
	{"${device.attr.link}", "<=", "20 GB", false},
	{"${device.attr.slots}", "<", "10", true},
	{"${device.attr.slots}", "<", "many", false},
	{"${device.attr.slots}", "version", ">= 7", true},
	{"${device.attr.slots}", "regexp", "^7", false},
	{"${device.attr.driver}", "version", ">= 535", true},
	{"${device.attr.driver}", "semver", ">= 560.0.0", false},
	{"${device.attr.driver}", ">", "500", false},
	{"${device.attr.display}", "=", "false", true},
	{"${device.attr.display}", "not", "false", false},
	{"${device.attr.modes}", "set_contains", "ecc", true},
	{"${device.attr.modes}", "set_contains_any", "a,b", false},
	{"${device.attr.absent}", "!=", "x", true},
	{"${device.attr.absent}", "=", "x", false},
	{"${device.attr.absent}", "is_not_set", "", true},
	{"${device.attr.power}", "is_set", "", true},
}

func TestDeviceConstraints(t *testing.T) {
	for _, c := range deviceCases {
		err := judgeMove(func(m move) {
			m.target.Devices = gpus("A30", 1)
			m.target.Devices[0].Attributes = gpuAttributes(24576)
			constraints := []drain.Constraint{{Attribute: c.attribute, Operator: c.operator, Value: c.value}}
			m.group.Devices = []drain.DeviceRequest{{Name: "gpu", Count: 1, Constraints: constraints}}
		})
		if (err == nil) != c.want {
			t.Errorf("%v: got %v", c, err)
		}
	}
}
