package schedule

import (
	"cmp"
	"math/big"
	"strconv"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// deviceConstraint reports whether a device meets it. Unlike a node's, it compares typed values, with units.
type deviceConstraint func(drain.Device) bool

func parseDeviceConstraint(c drain.Constraint) deviceConstraint {
	leftOf, rightOf := deviceOperand(c.Attribute), deviceOperand(c.Value)
	operator := cmp.Or(map[string]string{"==": "=", "is": "=", "not": "!="}[c.Operator], c.Operator)
	tests := map[string]func(string) bool{} // by the right side
	return func(device drain.Device) bool {
		left, leftSet := leftOf(device)
		right, rightSet := rightOf(device)
		switch {
		case operator == "is_set" || operator == "is_not_set":
			return leftSet == (operator == "is_set")
		case !leftSet || !rightSet:
			return operator == "!=" && leftSet != rightSet
		}
		switch operator {
		case "=", "!=", "<", "<=", ">", ">=":
			order, alike := compareAttributes(left, right)
			return alike && holds(order, operator, 0)
		}
		text, isText := left.Value.(string)
		if number, whole := left.Value.(int64); whole && (operator == "version" || operator == "semver") {
			text, isText = strconv.FormatInt(number, 10), true
		}
		wanted, wantsText := right.Value.(string)
		if tests[wanted] == nil {
			tests[wanted] = comparison(operator, wanted)
		}
		return isText && wantsText && tests[wanted](text)
	}
}

func deviceOperand(target string) func(drain.Device) (drain.DeviceAttribute, bool) {
	if !strings.HasPrefix(target, "${") {
		literal := parseAttribute(target)
		return func(drain.Device) (drain.DeviceAttribute, bool) { return literal, true }
	}
	return func(device drain.Device) (drain.DeviceAttribute, bool) {
		switch target {
		case "${device.vendor}":
			return drain.DeviceAttribute{Value: device.Vendor}, true
		case "${device.type}":
			return drain.DeviceAttribute{Value: device.Type}, true
		case "${device.model}":
			return drain.DeviceAttribute{Value: device.Model}, true
		}
		key, named := strings.CutPrefix(target, "${device.attr.")
		attribute, set := device.Attributes[strings.TrimSuffix(key, "}")]
		return attribute, named && set
	}
}

// parseAttribute reads a number, with or without a unit, or else a truth value, or else text.
func parseAttribute(text string) drain.DeviceAttribute {
	var unit string
	for name := range deviceUnits {
		if len(name) > len(unit) && strings.HasSuffix(text, name) {
			unit = name
		}
	}
	number := text
	if unit != "" {
		number = strings.TrimSpace(strings.TrimSuffix(text, unit))
	}
	if value, err := strconv.ParseInt(number, 10, 64); err == nil {
		return drain.DeviceAttribute{Value: value, Unit: unit}
	}
	if value, err := strconv.ParseFloat(number, 64); err == nil {
		return drain.DeviceAttribute{Value: value, Unit: unit}
	}
	if value, err := strconv.ParseBool(text); err == nil {
		return drain.DeviceAttribute{Value: value}
	}
	return drain.DeviceAttribute{Value: text}
}

// compareAttributes reports their order, and whether they are of one kind.
func compareAttributes(a, b drain.DeviceAttribute) (order int, alike bool) {
	if deviceUnits[a.Unit].of != deviceUnits[b.Unit].of {
		return 0, false
	}
	switch left := a.Value.(type) {
	case string:
		right, isText := b.Value.(string)
		return cmp.Compare(left, right), isText
	case bool:
		right, isBool := b.Value.(bool)
		if left != right {
			order = 1
		}
		return order, isBool
	}
	left, right := quantity(a), quantity(b)
	if left == nil || right == nil {
		return 0, false
	}
	_, leftWhole := a.Value.(int64)
	if _, rightWhole := b.Value.(int64); leftWhole && rightWhole {
		// Nomad drops the fractions of two whole numbers, so that 1500 mW equals 1 W.
		return new(big.Int).Quo(left.Num(), left.Denom()).Cmp(new(big.Int).Quo(right.Num(), right.Denom())), true
	}
	return left.Cmp(right), true
}

// quantity returns a number in its base unit, and nil for anything else.
func quantity(a drain.DeviceAttribute) (value *big.Rat) {
	switch number := a.Value.(type) {
	case int64:
		value = big.NewRat(number, 1)
	case float64:
		value = new(big.Rat).SetFloat64(number)
	}
	if unit, known := deviceUnits[a.Unit]; known && value != nil {
		value.Mul(value, unit.size)
	}
	return value
}

type deviceUnit struct {
	of   string // what it measures
	size *big.Rat
}

var deviceUnits = func() map[string]deviceUnit {
	all := map[string]deviceUnit{}
	add := func(name, of string, size int64) { all[name] = deviceUnit{of, big.NewRat(size, 1)} }
	addBytes := func(name string, size int64) {
		add(name, "bytes", size)
		add(name+"/s", "bytes a second", size)
	}
	binary, decimal := int64(1), int64(1)
	for _, prefix := range "KMGTPE" {
		binary, decimal = binary*1024, decimal*1000
		addBytes(string(prefix)+"iB", binary)
		addBytes(string(prefix)+"B", decimal)
	}
	addBytes("kB", 1e3)
	add("MHz", "hertz", 1e6)
	add("GHz", "hertz", 1e9)
	for name, size := range map[string]int64{"W": 1, "kW": 1e3, "MW": 1e6, "GW": 1e9} {
		add(name, "watts", size)
	}
	all["mW"] = deviceUnit{"watts", big.NewRat(1, 1e3)}
	return all
}()
