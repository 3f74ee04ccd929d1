package schedule

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// HostMount is what an allocation asks of a host volume, beyond its name.
type HostMount struct {
	// Name is its Source, with the allocation's index if it has per_alloc.
	Name, Source         string
	Sticky, SingleWriter bool
	// Dynamic is true if some volume of that name is.
	Dynamic bool
	// Homes holds the IDs of the dynamic volumes that would take it, in order.
	Homes []string
}

// CSIMount is what a CSI volume asks of a node.
type CSIMount struct {
	Plugin     string
	Topologies []map[string]string // empty for any
}

func (n *Needs) addMounts(mounts []drain.Mount, allocationName string) {
	if len(mounts) > 0 {
		n.Volumes = nil // they come again, by their full names
	}
	for i := range mounts {
		mount := &mounts[i]
		name := mount.VolumeName(allocationName)
		volume, read := mount.Volumes[name]
		n.Unjudged, n.Barred = cmp.Or(n.Unjudged, mount.Unjudged), cmp.Or(n.Barred, volume.Barred)
		if !mount.CSI {
			n.Volumes = append(n.Volumes, drain.HostVolume{Name: name, ReadOnly: mount.ReadOnly})
			n.HostMounts = append(n.HostMounts, HostMount{name, mount.Source, mount.Sticky, mount.SingleWriter(), read, volume.Homes})
			continue
		}
		n.Size[Attachments]++
		if !read {
			n.Unjudged = cmp.Or(n.Unjudged, fmt.Sprintf("the CSI volume %q, which is beyond its group's count", name))
		} else if volume.Barred == "" {
			n.CSIMounts = append(n.CSIMounts, CSIMount{volume.Plugin, volume.Topologies})
		}
	}
}

func writersClash(some, others []HostMount) bool {
	for _, a := range some {
		for _, b := range others {
			if a.Source == b.Source && (a.SingleWriter || b.SingleWriter) {
				return true
			}
		}
	}
	return false
}

func (ns *Nodes) volumeFilters(n *Needs) (filters []Filter) {
	if n.Barred != "" {
		filters = append(filters, ns.filter(n.Barred, "", each(ns, func(*drain.Node) bool { return false })).about(Subject{Kind: NoNode}))
	}
	for _, mount := range n.HostMounts {
		lack := fmt.Sprintf("its host volume %q is of another namespace, not ready, in use, or not made for that access", mount.Name)
		filters = append(filters, ns.filter(lack, fmt.Sprint(mount), each(ns, mount.servedBy)))
	}
	for _, mount := range n.CSIMounts {
		hasPlugin := func(node *drain.Node) bool { return pluginOf(node, mount.Plugin) != nil }
		filters = append(filters, ns.filter(fmt.Sprintf("no healthy CSI plugin %q", mount.Plugin), "", each(ns, hasPlugin)).about(Subject{Kind: Setup}))
		if len(mount.Topologies) > 0 {
			reached := ns.filter("outside the topology of its CSI volume", fmt.Sprintf("%q", mount), mount.reachedFrom(ns))
			filters = append(filters, reached.about(Subject{Kind: Local, mount: &mount}))
		}
	}
	return filters
}

// servedBy takes a static volume for no home of a single writer, since nothing shows who else mounts it.
func (m HostMount) servedBy(node *drain.Node) bool {
	return slices.ContainsFunc(node.HostVolumes, func(v drain.HostVolume) bool {
		if v.Name != m.Name || v.ID == "" {
			return v.Name == m.Name && !m.Sticky && !m.SingleWriter
		}
		_, home := slices.BinarySearch(m.Homes, v.ID)
		return home
	})
}

func pluginOf(node *drain.Node, id string) *drain.CSIPlugin {
	if i := slices.IndexFunc(node.CSIPlugins, func(p drain.CSIPlugin) bool { return p.ID == id }); i >= 0 {
		return &node.CSIPlugins[i]
	}
	return nil
}

func (m CSIMount) reachedFrom(ns *Nodes) testBuilder {
	return func() func(int) bool {
		// An older scheduler wants the node to have no other segments. The servers are no older than a client.
		lenient := comparison("semver", ">= 1.9.4")
		return func(i int) bool {
			plugin := pluginOf(ns.all[i], m.Plugin)
			return plugin != nil && slices.ContainsFunc(m.Topologies, func(wanted map[string]string) bool {
				return within(plugin.Topology, wanted) &&
					(len(wanted) == len(plugin.Topology) || lenient(ns.all[i].Attributes.Get("nomad.version")))
			})
		}
	}
}

func within(segments, wanted map[string]string) bool {
	for key, value := range wanted {
		if held, set := segments[key]; !set || held != value {
			return false
		}
	}
	return len(wanted) > 0
}

// AttachmentsFree returns how many more CSI volumes of these needs a node can take that has so many.
func AttachmentsFree(n *Needs, node *drain.Node, attached int) int64 {
	free := int64(unlimited)
	for _, mount := range n.CSIMounts {
		if plugin := pluginOf(node, mount.Plugin); plugin != nil {
			free = min(free, plugin.MaxVolumes-int64(attached))
		}
	}
	return free
}
