package openstack

import (
	"context"
	"slices"
	"strings"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
)

type zone struct {
	Name  string `json:"zoneName"`
	State struct {
		Available *bool `json:"available"`
	} `json:"zoneState"`
}

func (z zone) named() setting.Named { return byName(z.Name) }

func (p *provider) findZones(ctx context.Context) ([]zone, error) {
	if len(p.serverSpec.zones) == 0 && !p.pool.SpreadZones {
		return []zone{{}}, nil
	}
	zones, err := list[zone](ctx, p.session, request{service: nova, path: "os-availability-zone", doing: "look up the zones"}, "availabilityZoneInfo")
	unlisted := len(p.serverSpec.zones) > 0 && forbidden(err)
	if err != nil && !unlisted {
		return nil, err
	}
	if len(p.serverSpec.zones) > 0 {
		// Nova does not check the zone beside a host either.
		for _, name := range p.serverSpec.zones {
			if unlisted || forcesHost(name) {
				zones = append(zones, zone{Name: name})
			}
		}
		return findAll(choice{"availability_zones", p.serverSpec.zones}, "zone", zones)
	}
	// nova is where hosts land that were put in no zone.
	zones = slices.DeleteFunc(zones, func(z zone) bool { return z.Name == "nova" || z.Name == "" })
	if len(zones) == 0 {
		return []zone{{}}, nil
	}
	slices.SortFunc(zones, func(a, b zone) int { return strings.Compare(a.Name, b.Name) })
	return zones, nil
}

// forcesHost is true for ZONE:HOST, ZONE:HOST:NODE and ZONE::NODE, which Nova takes from those whom its policy allows.
func forcesHost(zone string) bool { return strings.Contains(zone, ":") }

func (s *serverSpec) checkZones(problems *setting.Problems) {
	for _, zone := range s.zones {
		if strings.Count(zone, ":") > 2 {
			problems.Errorf("availability_zones", zone, "Nova cannot read it; write ZONE, ZONE:HOST or ZONE:HOST:NODE")
		}
	}
}

// offerZone names a server's zone as the policy does. Nova shows a member no host, so one that was forced is known
// only from our mark. A server without the mark counts for the first host of its zone, so that it is no drift.
func (s *serverSpec) offerZone(reported, marked string) string {
	if forcesHost(marked) {
		return marked
	}
	if marked != "" || slices.Contains(s.zones, reported) {
		return reported
	}
	for _, listed := range s.zones {
		if zone, _, forced := strings.Cut(listed, ":"); forced && (zone == reported || zone == "") {
			return listed
		}
	}
	return reported
}
