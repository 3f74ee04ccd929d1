package nomadsim_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var variablePart = regexp.MustCompile(`^(/v1/(node|job|allocation|acl/policy|volume/csi))/[^/]+`)

// shapes is a transport that notes each route's statuses, and the path and type of each field in its replies.
type shapes struct {
	next http.RoundTripper
	mu   sync.Mutex
	seen map[string]bool
}

func (s *shapes) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Del("Accept-Encoding")
	reply, err := s.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return nil, err
	}
	copied := *reply
	copied.Body = io.NopCloser(bytes.NewReader(body))

	s.mu.Lock()
	defer s.mu.Unlock()
	route := fmt.Sprint(request.Method, " ", variablePart.ReplaceAllString(request.URL.Path, "$1/ID"), " ", reply.StatusCode, " ")
	s.seen[route] = true
	if reply.StatusCode != http.StatusOK {
		return &copied, nil
	}
	var value any
	err = json.Unmarshal(body, &value)
	s.note(route, value)
	return &copied, err
}

func (s *shapes) note(path string, value any) {
	// A null says only that the field exists.
	s.seen[path] = true
	if value != nil {
		s.seen[fmt.Sprintf("%s is a %T", path, value)] = true
	}
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			s.note(path+"[]", element)
		}
	case map[string]any:
		for key, member := range value {
			if strings.HasSuffix(path, ".Attributes") || strings.HasSuffix(path, ".Meta") || strings.HasSuffix(path, ".WriteAllocs") {
				key = "*"
			}
			s.note(path+"."+key, member)
		}
	}
}

func (s *shapes) notIn(other *shapes) []string {
	var missing []string
	for shape := range s.seen {
		if !other.seen[shape] {
			missing = append(missing, shape)
		}
	}
	slices.Sort(missing)
	return missing
}
