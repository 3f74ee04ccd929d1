package novasim

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

type compute struct {
	servers     []*server // in the order of their creation
	byID        map[string]*server
	serials     map[string]int // of deleted servers too, which still serve as markers
	deleted     []*server
	forcedHosts bool
	nextFault   string
	softDelete  bool
	inDownCell  []string // servers' IDs
}

func (s *Sim) startCompute() {
	s.compute = compute{byID: map[string]*server{}, serials: map[string]int{}}
	const servers = computePath + "/servers"
	s.route("POST "+servers, sim.OpCreate, s.createServer)
	s.route("GET "+servers+"/detail", sim.OpList, s.listServers)
	s.route("GET "+servers+"/{id}", sim.OpGet, s.withServer(func(_ *http.Request, v *server) reply {
		return ok(object{"server": s.view(v, false)})
	}))
	s.route("POST "+servers+"/{id}/metadata", sim.OpMark, s.withUnlocked(s.setMetadata))
	s.route("DELETE "+servers+"/{id}/metadata/{key}", sim.OpMark, s.withServer(deleteMetadata))
	s.route("DELETE "+servers+"/{id}", sim.OpDelete, s.withUnlocked(func(_ *http.Request, v *server) reply {
		s.beginDelete(v, false)
		return reply{status: http.StatusNoContent}
	}))

	// One route serves several operations, which only the body tells apart.
	actions := map[string]http.Handler{
		`"os-stop"`:  s.wired(sim.OpStop, s.withUnlocked(s.stop)),
		`"os-start"`: s.wired(sim.OpStart, s.withUnlocked(s.start)),
		`"forceDelete"`: s.wired(sim.OpDelete, s.withUnlocked(func(_ *http.Request, v *server) reply {
			s.beginDelete(v, true)
			return reply{status: http.StatusAccepted}
		})),
	}
	unknown := s.wired(sim.OpLookup, func(r *http.Request) reply {
		s.violate("there is no action %s", readBody(r))
		return novaError(http.StatusBadRequest, "There is no such action")
	})
	s.mux.HandleFunc("POST "+servers+"/{id}/action", func(w http.ResponseWriter, r *http.Request) {
		handler, body := unknown, readBody(r)
		for name, action := range actions {
			if bytes.Contains(body, []byte(name)) {
				handler = action
			}
		}
		handler.ServeHTTP(w, r)
	})
}

// SetCellDown puts these servers, and no others, in a cell whose database does not answer. They keep running.
// A listing answers 200 without them, and any request about one of them fails with 500. No IDs bring the cell back.
func (s *Sim) SetCellDown(ids ...string) {
	defer s.lock()()
	s.inDownCell = slices.Clone(ids)
}

// microversion returns the number after "2.".
func microversion(r *http.Request) int {
	text := strings.TrimPrefix(r.Header.Get("OpenStack-API-Version"), "compute ")
	if text == "" {
		text = r.Header.Get("X-OpenStack-Nova-API-Version")
	}
	minor, _ := strconv.Atoi(strings.TrimPrefix(text, "2."))
	return max(minor, 1)
}

func (s *Sim) withServer(handle func(*http.Request, *server) reply) func(*http.Request) reply {
	return func(r *http.Request) reply {
		if slices.Contains(s.inDownCell, r.PathValue("id")) {
			return novaError(http.StatusInternalServerError, "Unexpected API Error. Please report this at "+
				"http://bugs.launchpad.net/nova/ and attach the Nova API log if possible.\n<class 'nova.exception.NovaException'>")
		}
		if v := s.byID[r.PathValue("id")]; v != nil {
			return handle(r, v)
		}
		return novaError(http.StatusNotFound, "Instance "+r.PathValue("id")+" could not be found.")
	}
}

func (s *Sim) withUnlocked(handle func(*http.Request, *server) reply) func(*http.Request) reply {
	return s.withServer(func(r *http.Request, v *server) reply {
		if v.locked {
			return v.isLocked()
		}
		return handle(r, v)
	})
}

func (v *server) isLocked() reply {
	return novaError(http.StatusConflict, "Instance "+v.id+" is locked")
}

func (v *server) cannot(verb, field, value string) reply {
	return novaError(http.StatusConflict, fmt.Sprintf("Cannot '%s' instance %s while it is in %s %s", verb, v.id, field, value))
}

func (s *Sim) listServers(r *http.Request) reply {
	if r.URL.Query().Has("changes-since") {
		return s.listChanges(r)
	}
	s.knownQuery(r, "tags")
	query := r.URL.Query()
	var wanted []string
	switch {
	case microversion(r) < 26:
		s.violate("at this microversion, a listing ignores tags")
	case query.Has("tags") && query.Get("tags") == "":
		return novaError(http.StatusBadRequest, "Invalid input for query parameters tags.")
	case query.Has("tags"):
		wanted = strings.Split(query.Get("tags"), ",")
	}
	end := len(s.servers)
	if marker := query.Get("marker"); marker != "" {
		serial, known := s.serials[marker]
		if !known {
			return novaError(http.StatusBadRequest, "marker ["+marker+"] not found")
		}
		end = s.position(serial)
	}
	body, comma := chunks{[]byte(`{"servers":[`)}, []byte(",")
	count, limit := 0, s.pageLimit(r)
	for _, v := range slices.Backward(s.servers[:end]) {
		if v.status == "SOFT_DELETED" || slices.Contains(s.inDownCell, v.id) || slices.ContainsFunc(wanted, v.lacksTag) {
			continue
		}
		if v.listed == nil {
			v.listed = encode(s.view(v, true))
		}
		if count++; count > 1 {
			body = append(body, comma)
		}
		if body = append(body, v.listed); count == limit {
			return ok(append(body, []byte(`],"servers_links":`), encode(nextLinks(r, v.id)), []byte("}")))
		}
	}
	return ok(append(body, []byte("]}")))
}

// lacksTag ignores case, as the database does.
func (v *server) lacksTag(wanted string) bool {
	return !slices.ContainsFunc(v.tags, func(tag string) bool { return strings.EqualFold(tag, wanted) })
}

func (v *server) metadataIsFrozen() bool { return v.status == "BUILD" || v.status == "ERROR" }

func (s *Sim) setMetadata(r *http.Request, v *server) reply {
	var request struct{ Metadata map[string]string }
	if !s.decode(r, &request) || !validMetadata(request.Metadata) {
		return invalidInput("metadata", readBody(r))
	}
	if v.metadataIsFrozen() {
		return v.cannot("update metadata", "vm_state", v.vmState())
	}
	merged := maps.Clone(v.metadata)
	if maps.Copy(merged, request.Metadata); len(merged) > maxMetadata {
		return tooMuchMetadata
	}
	v.metadata, v.listed = merged, nil
	return ok(object{"metadata": merged})
}

func deleteMetadata(r *http.Request, v *server) reply {
	switch _, present := v.metadata[r.PathValue("key")]; {
	case !present:
		return novaError(http.StatusNotFound, "Metadata item was not found")
	case v.locked:
		return v.isLocked()
	case v.metadataIsFrozen():
		return v.cannot("delete metadata", "vm_state", v.vmState())
	}
	delete(v.metadata, r.PathValue("key"))
	v.listed = nil
	return reply{status: http.StatusNoContent}
}

func (s *Sim) stop(_ *http.Request, v *server) reply {
	switch {
	case v.status == "ERROR" && v.launched.IsZero():
		return novaError(http.StatusConflict, "Instance "+v.id+" is not ready")
	case v.vmState() != "active" && v.vmState() != "error":
		return v.cannot("stop", "vm_state", v.vmState())
	case v.task != "":
		return v.cannot("stop", "task_state", v.task)
	}
	v.set(v.status, "powering-off")
	s.step(v, s.options.StopTime, func() {
		v.set("SHUTOFF", "")
		s.power(v, false)
	})
	return reply{status: http.StatusAccepted}
}

func (s *Sim) start(_ *http.Request, v *server) reply {
	switch {
	case v.status != "SHUTOFF":
		return v.cannot("start", "vm_state", v.vmState())
	case v.task != "":
		return v.cannot("start", "task_state", v.task)
	}
	v.set(v.status, "powering-on")
	s.step(v, s.options.BootTime, func() {
		v.set("ACTIVE", "")
		s.power(v, true)
	})
	return reply{status: http.StatusAccepted}
}
