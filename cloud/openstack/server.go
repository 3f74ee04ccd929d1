package openstack

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// stuckDeletion is how long a server in ERROR may claim to be deleting. A failed delete can leave that task set.
const stuckDeletion = 5 * time.Minute

// server is the little that we read of Nova's large object.
type server struct {
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	Status     string            `json:"status"`
	Task       string            `json:"OS-EXT-STS:task_state"`
	Zone       string            `json:"OS-EXT-AZ:availability_zone"`
	Created    string            `json:"created"`
	Updated    string            `json:"updated"`
	LaunchedAt json.RawMessage   `json:"OS-SRV-USG:launched_at"` // null and absent differ
	Locked     bool              `json:"locked"`
	Tags       []string          `json:"tags"`
	Metadata   map[string]string `json:"metadata"`
	Image      imageRef          `json:"image"`
	Flavor     struct {
		Name string `json:"original_name"`
	} `json:"flavor"`
	Addresses map[string][]struct {
		Addr string `json:"addr"`
	} `json:"addresses"`
	SecurityGroups []struct {
		Name string `json:"name"`
	} `json:"security_groups"`
	Fault struct {
		Message string `json:"message"`
	} `json:"fault"`
}

// imageRef is an object, or the empty string for a server that booted from a volume.
type imageRef struct{ id string }

func (i *imageRef) UnmarshalJSON(text []byte) error {
	var image struct {
		ID string `json:"id"`
	}
	if len(text) == 0 || text[0] != '{' {
		return nil
	}
	err := json.Unmarshal(text, &image)
	i.id = image.ID
	return err
}

func (s *server) gone() bool { return s.Status == "DELETED" || s.Status == "SOFT_DELETED" }

func (s *server) state() cloud.State {
	if s.Task == "deleting" || s.Task == "soft-deleting" {
		if s.Status == "ERROR" && time.Since(parseTime(s.Updated)) > stuckDeletion {
			return cloud.Errored
		}
		return cloud.Deleting
	}
	switch s.Status {
	case "BUILD":
		return cloud.Building
	case "ERROR":
		return cloud.Errored
	case "ACTIVE":
		if s.Task == "powering-off" {
			return cloud.Stopping
		}
		return cloud.Running
	case "SHUTOFF", "SHELVED", "SHELVED_OFFLOADED", "SUSPENDED", "PAUSED":
		if s.Task == "" {
			return cloud.Stopped
		}
	}
	return cloud.Changing
}

// neverRan needs Nova's word for it: a failed launch is deleted, and a reply may merely lack the field.
func (s *server) neverRan() bool {
	if s.Status == "BUILD" && s.LaunchedAt == nil {
		return true
	}
	return (s.Status == "BUILD" || s.Status == "ERROR") && string(s.LaunchedAt) == "null"
}

// launched is zero for a server that never ran.
func (s *server) launched() time.Time {
	var text string
	_ = json.Unmarshal(s.LaunchedAt, &text)
	return parseTime(text)
}

// instance reads a server as one of this pool's.
func (p *provider) instance(s *server) cloud.Instance {
	instance := s.instance(p.pool.Name)
	instance.Zone = p.serverSpec.offerZone(instance.Zone, instance.Marks.Zone)
	if s.Fault.Message != "" {
		instance.Fault = faultError(s.Fault.Message, p.secrets)
	}
	return instance
}

func (s *server) instance(pool string) cloud.Instance {
	marks := cloud.ParseMarks(s.Metadata)
	instance := cloud.Instance{
		Ref: cloud.Ref{ID: s.ID, Zone: cmp.Or(s.Zone, marks.Zone)}, Name: s.Name,
		State: s.state(), CloudState: s.Status, Created: parseTime(s.Created), Marks: marks,
		Traits:   cloud.Traits{Image: s.Image.id, Size: s.Flavor.Name},
		NeverRan: s.neverRan(), Locked: s.Locked,
	}
	// Nova's own filter ignores case.
	if slices.Contains(s.Tags, poolTagPrefix+pool) {
		instance.Pool = pool
	}
	networks := slices.Sorted(maps.Keys(s.Addresses))
	for _, network := range networks {
		for _, entry := range s.Addresses[network] {
			if address, err := netip.ParseAddr(entry.Addr); err == nil {
				instance.Addresses = append(instance.Addresses, address)
			}
		}
	}
	// While a server builds, its ports come one by one.
	if s.Status != "BUILD" {
		var groups []string
		for _, group := range s.SecurityGroups {
			groups = append(groups, group.Name)
		}
		instance.Traits.Networks, instance.Traits.SecurityGroups = networks, sortedSet(groups)
	}
	return instance
}

// parseTime returns the zero time for one that is not known. OpenStack writes some without their zone, which is UTC.
func parseTime(text string) time.Time {
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		parsed, _ = time.Parse("2006-01-02T15:04:05", text)
	}
	return parsed
}
