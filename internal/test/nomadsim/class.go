package nomadsim

import (
	"fmt"
	"hash/fnv"
	"maps"
	"strings"
)

// computedClass hashes what Nomad's does: where the node is, its kinds of device, and all that is not unique to it.
func (n *node) computedClass() string {
	hash := fnv.New64a()
	fmt.Fprintln(hash, n.Datacenter, n.Class, n.NodePool)
	for _, properties := range []map[string]string{n.attributes(), maps.Clone(n.meta)} {
		maps.DeleteFunc(properties, func(key, _ string) bool { return strings.HasPrefix(key, "unique.") })
		fmt.Fprintln(hash, properties)
	}
	for _, device := range n.Devices {
		fmt.Fprintln(hash, device.Vendor, device.Type, device.Model)
	}
	return fmt.Sprint("v1:", hash.Sum64())
}
