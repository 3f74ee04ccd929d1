package rounds

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const (
	group     = "main"
	csiPlugin = "cinder"
)

// job has one group.
type job struct {
	name, kind                                  string
	count, cpu, cores, memory, disk, port, gpus int
	distinct                                    bool
	// wants and shuns hold values of a node's metadata, and namePattern is for its name.
	wants, shuns map[string]string
	namePattern  string
	// At most perValue allocations may share a value of the metadata that property names.
	property   string
	perValue   int
	hostVolume string
	// volumeZones holds the zone of its CSI volume, or with perAlloc that of each allocation's.
	volumeZones []string
	perAlloc    bool
}

func (j job) spec() *api.Job {
	resources := &api.Resources{CPU: &j.cpu, MemoryMB: &j.memory}
	if j.cores > 0 {
		resources.CPU, resources.Cores = nil, &j.cores
	}
	if j.gpus > 0 {
		resources.Devices = []*api.RequestedDevice{{Name: "nvidia/gpu", Count: new(uint64(j.gpus))}}
	}
	tasks := api.NewTaskGroup(group, j.count).AddTask(api.NewTask("main", "raw_exec").SetConfig("command", "/bin/true").Require(resources))
	tasks.EphemeralDisk, tasks.Constraints, tasks.Volumes = &api.EphemeralDisk{SizeMB: &j.disk}, j.constraints(), j.mounts()
	if j.port > 0 {
		tasks.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "http", Value: j.port}}}}
	}
	spec := &api.Job{ID: &j.name, Type: &j.kind, Priority: new(50), Datacenters: []string{"dc1"}, TaskGroups: []*api.TaskGroup{tasks}}
	if j.kind == api.JobTypeSystem {
		spec.Priority = new(60) // as the manual advises
	} else {
		// Only empty nodes are to go, since work on a node with no client never gets healthy enough to move.
		spec.Meta = map[string]string{drain.MetaProtected: "true"}
	}
	return spec
}

func (j job) constraints() (all []*api.Constraint) {
	for key, value := range j.wants {
		all = append(all, api.NewConstraint("${meta."+key+"}", "=", value))
	}
	for key, value := range j.shuns {
		all = append(all, api.NewConstraint("${meta."+key+"}", "!=", value))
	}
	if j.namePattern != "" {
		all = append(all, api.NewConstraint("${node.unique.name}", "regexp", j.namePattern))
	}
	if j.distinct {
		all = append(all, api.NewConstraint("", "distinct_hosts", "true"))
	}
	if j.property != "" {
		all = append(all, api.NewConstraint("${meta."+j.property+"}", "distinct_property", strconv.Itoa(j.perValue)))
	}
	return all
}

func (j job) accessMode() string {
	if j.perAlloc {
		return "single-node-writer"
	}
	return "multi-node-multi-writer"
}

func (j job) mounts() map[string]*api.VolumeRequest {
	mounts := map[string]*api.VolumeRequest{}
	if j.hostVolume != "" {
		mounts["host"] = &api.VolumeRequest{Name: "host", Type: "host", Source: j.hostVolume}
	}
	if len(j.volumeZones) > 0 {
		mounts["csi"] = &api.VolumeRequest{Name: "csi", Type: "csi", Source: j.name, PerAlloc: j.perAlloc, AccessMode: j.accessMode(), AttachmentMode: "file-system"}
	}
	return mounts
}

func (j job) csiVolumes() (volumes []*api.CSIVolume) {
	for i, zone := range j.volumeZones {
		id := j.name
		if j.perAlloc {
			id = fmt.Sprintf("%s[%d]", j.name, i)
		}
		volumes = append(volumes, &api.CSIVolume{
			ID: id, Name: id, ExternalID: id, PluginID: csiPlugin,
			RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: api.CSIVolumeAccessMode(j.accessMode()), AttachmentMode: "file-system"}},
			RequestedTopologies:   &api.CSITopologyRequest{Required: []*api.CSITopology{{Segments: map[string]string{"zone": zone}}}},
		})
	}
	return volumes
}

var unsetFields = regexp.MustCompile(` \w+:(0|false|map\[\]|\[\]|)( |$)`)

func (j job) String() string {
	type fields job
	text := fmt.Sprintf("%+v", fields(j))
	for text = text[1 : len(text)-1]; unsetFields.MatchString(text); {
		text = unsetFields.ReplaceAllString(text, "$2")
	}
	return text
}
