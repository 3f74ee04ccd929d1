package nomadsim

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// AddHostVolume is `nomad volume create` of a dynamic host volume on this node. It returns the volume's ID.
func (s *Sim) AddHostVolume(nodeID, name string) (id string) {
	s.withNode(nodeID, func(n *node) {
		if n.dynamicVolumes == nil {
			n.dynamicVolumes = map[string]string{}
		}
		id = s.newID()
		n.dynamicVolumes[name] = id
		s.touch(n)
		s.offer(n)
	})
	return id
}

// RemoveHostVolume undoes AddHostVolume.
func (s *Sim) RemoveHostVolume(nodeID, name string) {
	s.withNode(nodeID, func(n *node) {
		delete(n.dynamicVolumes, name)
		s.touch(n)
	})
}

func (n *node) hasVolumesFor(j *job) bool {
	for _, mount := range j.HostVolumes {
		serves := func(v drain.HostVolume) bool { return v.Name == mount.Name && (mount.ReadOnly || !v.ReadOnly) }
		if n.dynamicVolumes[mount.Name] == "" && !slices.ContainsFunc(n.HostVolumes, serves) {
			return false
		}
	}
	return true
}

func (n *node) volumesReply() object {
	if len(n.HostVolumes)+len(n.dynamicVolumes) == 0 {
		return nil
	}
	volumes := object{}
	for _, volume := range n.HostVolumes {
		volumes[volume.Name] = object{"Name": volume.Name, "Path": "/srv/" + volume.Name, "ReadOnly": volume.ReadOnly}
	}
	for name, id := range n.dynamicVolumes {
		volumes[name] = object{"Name": name, "Path": "/opt/nomad/host_volumes/" + id, "ReadOnly": false, "ID": id}
	}
	return volumes
}

func (j *job) volumesReply() object {
	if len(j.HostVolumes) == 0 && j.UnmountTakes == 0 {
		return nil
	}
	volumes := object{}
	if j.UnmountTakes != 0 {
		volumes["data"] = object{"Type": "csi", "Source": j.ID}
	}
	for _, mount := range j.HostVolumes {
		name := "host-" + mount.Name
		volumes[name] = object{"Name": name, "Type": "host", "Source": mount.Name, "ReadOnly": mount.ReadOnly}
	}
	return volumes
}
