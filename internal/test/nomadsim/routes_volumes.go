package nomadsim

import (
	"math"
	"net/http"
	"strings"
)

// csiPlugin serves every CSI volume, on any node, and has no limit.
const csiPlugin = "idle"

// runCSIPlugin puts the plugin on all nodes, present and future.
func (s *Sim) runCSIPlugin() {
	if s.csi {
		return
	}
	s.csi = true
	for _, n := range s.nodeOrder {
		s.nodeChanges++
		n.modifyIndex = s.nextIndex()
	}
}

func (s *Sim) pluginsReply() object {
	if !s.csi {
		return object{}
	}
	return object{csiPlugin: object{"Healthy": true, "NodeInfo": object{"MaxVolumes": int64(math.MaxInt64)}}}
}

func (s *Sim) canReadHostVolumes(in *http.Request) bool {
	return s.canRead(namespaceOf(in)) && !s.token.NoHostVolumeRead
}

// hostVolumes returns the dynamic ones. They are all in the namespace default, for any number of readers and writers.
func (s *Sim) hostVolumes(in *http.Request) (volumes []object) {
	for _, n := range s.nodeOrder {
		for name, id := range n.dynamicVolumes {
			if !n.purged && namespaceOf(in) == "default" && strings.HasPrefix(name, in.URL.Query().Get("prefix")) {
				volumes = append(volumes, object{"ID": id, "Name": name, "NodeID": n.id, "State": "ready", "ModifyIndex": n.createIndex})
			}
		}
	}
	return volumes
}

// listHostVolumes shows a token that may not see them none.
func (s *Sim) listHostVolumes(in *http.Request, _ http.Header) any {
	if !s.canReadHostVolumes(in) {
		return []object{}
	}
	return append([]object{}, s.hostVolumes(in)...)
}

func (s *Sim) readHostVolume(in *http.Request, _ http.Header) any {
	if !s.canReadHostVolumes(in) {
		return denied
	}
	for _, volume := range s.hostVolumes(in) {
		if volume["ID"] == in.PathValue("id") {
			volume["RequestedCapabilities"] = []object{
				{"AccessMode": "single-node-writer", "AttachmentMode": "file-system"},
				{"AccessMode": "single-node-reader-only", "AttachmentMode": "file-system"},
			}
			return volume
		}
	}
	return refusal{http.StatusNotFound, "volume not found"}
}
