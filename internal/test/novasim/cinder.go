package novasim

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// volumePatience is how long Nova waits for a volume, by default.
const volumePatience = 180 * time.Second

// Volume is the truth about one. Server is empty if it is loose.
type Volume struct {
	ID, Type, Status, Server string
	GiB                      int
	Boot                     bool
}

type volume struct {
	Volume
	keep     bool // it outlives its server
	metadata map[string]string
}

type storage struct {
	volumes    []*volume
	volumeTime time.Duration
}

func (s *Sim) startStorage() {
	const volumes = volumePath + "/volumes"
	s.route("GET "+volumes+"/detail", sim.OpLookup, s.listVolumes)
	s.route("GET "+volumes+"/{id}", sim.OpLookup, s.withVolume(func(_ *http.Request, v *volume) reply { return ok(object{"volume": v.view()}) }))
	s.route("POST "+volumes+"/{id}/metadata", sim.OpMark, s.withVolume(func(r *http.Request, v *volume) reply {
		var request struct{ Metadata map[string]string }
		if !s.decode(r, &request) || !validMetadata(request.Metadata) {
			return invalidInput("metadata", readBody(r))
		}
		maps.Copy(v.metadata, request.Metadata)
		return ok(object{"metadata": v.metadata})
	}))
	s.route("DELETE "+volumes+"/{id}", sim.OpRelease, s.withVolume(func(_ *http.Request, v *volume) reply {
		if v.Status != "available" {
			return novaError(http.StatusBadRequest, "Invalid volume: Volume status must be available or error or error_restoring or "+
				"error_extending or error_managing and must not be migrating, attached, belong to a group, have snapshots, "+
				"awaiting a transfer, or be disassociated from snapshots after volume transfer.")
		}
		s.dropVolume(v)
		return reply{status: http.StatusAccepted}
	}))
}

// SetVolumeTime sets how long Cinder takes to make a volume. Past three minutes, Nova fails the build and abandons it.
func (s *Sim) SetVolumeTime(making time.Duration) {
	defer s.lock()()
	s.volumeTime = making
}

// Volumes returns them all, oldest first.
func (s *Sim) Volumes() []Volume {
	defer s.lock()()
	var all []Volume
	for _, v := range s.volumes {
		all = append(all, v.Volume)
	}
	return all
}

// AttachVolume puts a loose volume to use by hand.
func (s *Sim) AttachVolume(id, serverID string) {
	defer s.lock()()
	v := s.volume(id)
	v.Status, v.Server, v.keep = "in-use", serverID, true
	s.byID[serverID].listed = nil
}

func (s *Sim) volume(id string) *volume {
	if i := slices.IndexFunc(s.volumes, func(v *volume) bool { return v.ID == id }); i >= 0 {
		return s.volumes[i]
	}
	return nil
}

func (s *Sim) withVolume(handle func(*http.Request, *volume) reply) func(*http.Request) reply {
	return func(r *http.Request) reply {
		if v := s.volume(r.PathValue("id")); v != nil {
			return handle(r, v)
		}
		return novaError(http.StatusNotFound, "Volume "+r.PathValue("id")+" could not be found.")
	}
}

func (v *volume) view() object {
	return object{"id": v.ID, "name": "", "status": v.Status, "size": v.GiB, "volume_type": v.Type, "metadata": v.metadata}
}

func (s *Sim) listVolumes(r *http.Request) reply {
	s.knownQuery(r, "metadata")
	var wanted map[string]string
	if text := r.URL.Query().Get("metadata"); text != "" && json.Unmarshal([]byte(text), &wanted) != nil {
		s.violate("the filter metadata=%s is no mapping", text)
	}
	var items []object
	for _, v := range s.volumes {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(wanted)), func(key string) bool { return v.metadata[key] != wanted[key] }) {
			items = append(items, v.view())
		}
	}
	items, marker := s.page(r, items)
	body := object{"volumes": items}
	if marker != "" {
		body["volumes_links"] = nextLinks(r, marker)
	}
	return ok(body)
}

func (s *Sim) makeVolume(wanted volume, status, serverID string) *volume {
	wanted.ID, wanted.Status, wanted.Server, wanted.metadata = s.newID(), status, serverID, map[string]string{}
	s.volumes = append(s.volumes, &wanted)
	s.used[quotaVolumes]++
	s.used[quotaGigabytes] += wanted.GiB
	return &wanted
}

func (s *Sim) dropVolume(v *volume) {
	s.volumes = slices.DeleteFunc(s.volumes, func(other *volume) bool { return other == v })
	s.used[quotaVolumes]--
	s.used[quotaGigabytes] -= v.GiB
}

func (s *Sim) volumesOf(server *server) []*volume {
	return slices.DeleteFunc(slices.Clone(s.volumes), func(v *volume) bool { return v.Server != server.id })
}

func (s *Sim) volumesFit(server *server) bool {
	gib := 0
	for _, v := range server.disks {
		gib += v.GiB
	}
	return !s.exceeded(quotaVolumes, len(server.disks)) && !s.exceeded(quotaGigabytes, gib)
}

// abandonVolume leaves a server's first volume to be finished too late. Only the fault names it.
func (s *Sim) abandonVolume(server *server, fail func(string)) {
	v := s.makeVolume(server.disks[0], "downloading", "")
	s.after(s.volumeTime, func() { v.Status = "available" })
	s.step(server, volumePatience, func() {
		fail(fmt.Sprintf("Build of instance %s aborted: Volume %s did not finish being created even after we waited 180 seconds "+
			"or 61 attempts. And its status is downloading.", server.id, v.ID))
	})
}
