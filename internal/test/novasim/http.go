package novasim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

type object = map[string]any

type reply struct {
	status int
	body   any // JSON to encode, or chunks that are encoded already
	token  string
}

type chunks [][]byte

func ok(body any) reply { return reply{status: http.StatusOK, body: body} }

// route serves a pattern behind the wire, under the lock.
func (s *Sim) route(pattern string, op sim.Op, handle func(*http.Request) reply) {
	s.mux.Handle(pattern, s.wired(op, handle))
}

func (s *Sim) wired(op sim.Op, handle func(*http.Request) reply) http.Handler {
	return s.wire.Handle(op, "", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		readBody(r) // a slow client must not hold the lock
		answer := s.answer(op, r, handle)
		w.Header().Set("Content-Type", "application/json")
		if answer.token != "" {
			w.Header().Set("X-Subject-Token", answer.token)
		}
		body, _ := answer.body.(chunks)
		length := 0
		for _, chunk := range body {
			length += len(chunk)
		}
		// Nova gives the length of each reply, which net/http would do only for a short one.
		w.Header().Set("Content-Length", strconv.Itoa(length))
		w.WriteHeader(answer.status)
		for _, chunk := range body {
			_, _ = w.Write(chunk)
		}
	}))
}

func (s *Sim) answer(op sim.Op, r *http.Request, handle func(*http.Request) reply) reply {
	defer s.lock()()
	answer := unauthorized
	switch {
	case op != sim.OpLogin && !s.authorized(r):
	case s.latestMicroversion > 0 && microversion(r) > s.latestMicroversion:
		answer = novaError(http.StatusNotAcceptable, fmt.Sprintf("Version 2.%d is not supported by the API. Minimum is 2.1 and maximum is 2.%d.",
			microversion(r), s.latestMicroversion))
	default:
		answer = handle(r)
	}
	if _, encoded := answer.body.(chunks); !encoded && answer.body != nil {
		answer.body = chunks{encode(answer.body)}
	}
	return answer
}

func encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

// readBody returns the body, and leaves it to be read again.
func readBody(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

// decode is strict, and notes what it refuses.
func (s *Sim) decode(r *http.Request, into any) bool {
	decoder := json.NewDecoder(bytes.NewReader(readBody(r)))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err != nil {
		s.violate("%s %s: %v", r.Method, r.URL.Path, err)
	}
	return err == nil
}

// knownQuery notes the parameters that a real cloud would silently ignore.
func (s *Sim) knownQuery(r *http.Request, known ...string) {
	for name := range r.URL.Query() {
		if !slices.Contains(known, name) && !slices.Contains([]string{"limit", "marker", "fields"}, name) {
			s.violate("%s %s: the filter %q is ignored", r.Method, r.URL.Path, name)
		}
	}
}

func baseURL(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// pageLimit is the page size that the cloud and the request agree on.
func (s *Sim) pageLimit(r *http.Request) int {
	if limit, err := strconv.Atoi(r.URL.Query().Get("limit")); err == nil && limit > 0 {
		return min(limit, s.pageSize)
	}
	return s.pageSize
}

func nextURL(r *http.Request, marker string) string {
	query := r.URL.Query()
	query.Set("marker", marker)
	return r.URL.Path + "?" + query.Encode()
}

func nextLinks(r *http.Request, marker string) []object {
	return []object{{"rel": "next", "href": baseURL(r) + nextURL(r, marker)}}
}

// page cuts one page out of items. A full page has a marker even if it is the last.
func (s *Sim) page(r *http.Request, items []object) (page []object, marker string) {
	if after := r.URL.Query().Get("marker"); after != "" {
		items = items[slices.IndexFunc(items, func(item object) bool { return item["id"] == after })+1:]
	}
	if limit := s.pageLimit(r); len(items) >= limit {
		items = items[:limit]
		marker, _ = items[limit-1]["id"].(string)
	}
	return append([]object{}, items...), marker
}

// listing filters on the given fields, ignoring case as the database does, and then pages and trims.
func (s *Sim) listing(r *http.Request, key string, items []object, filters ...string) reply {
	s.knownQuery(r, filters...)
	query := r.URL.Query()
	for _, name := range filters {
		if !query.Has(name) {
			continue
		}
		wanted := func(value string) bool {
			return slices.ContainsFunc(query[name], func(text string) bool { return strings.EqualFold(text, value) })
		}
		items = slices.DeleteFunc(items, func(item object) bool {
			if values, isList := item[name].([]string); isList {
				return !slices.ContainsFunc(values, wanted)
			}
			value, isText := item[name].(string)
			return !isText || !wanted(value)
		})
	}
	items, marker := s.page(r, items)
	for _, item := range items {
		for name := range item {
			if query.Has("fields") && !slices.Contains(query["fields"], name) || slices.Contains(s.omitted, name) {
				delete(item, name)
			}
		}
	}
	body := object{key: items}
	if marker != "" {
		body[key+"_links"] = nextLinks(r, marker)
	}
	return ok(body)
}

func novaError(status int, message string) reply {
	name := map[int]string{
		http.StatusBadRequest: "badRequest", http.StatusForbidden: "forbidden", http.StatusNotFound: "itemNotFound",
		http.StatusConflict: "conflictingRequest", http.StatusInternalServerError: "computeFault", http.StatusNotAcceptable: "computeFault",
	}[status]
	return reply{status: status, body: object{name: object{"code": status, "message": message}}}
}

func neutronError(status int, name, message string) reply {
	return reply{status: status, body: object{"NeutronError": object{"type": name, "message": message, "detail": ""}}}
}

func octaviaError(status int, message string) reply {
	return reply{status: status, body: object{"faultcode": "Client", "faultstring": message, "debuginfo": nil}}
}

// orNull is for the fields that are null when they are empty.
func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}
