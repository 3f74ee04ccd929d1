package state

import (
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// driftOf compares what the cloud reports with the policy. What either side leaves open is not drift.
func driftOf(p *Pool, s *Server) (drift []string) {
	if p.Recipe == nil || !s.Phase.Counted() || s.State == cloud.Building {
		return nil
	}
	offers := p.Recipe.Offers
	local := func(offer cloud.Offer) bool { return offer.Zone == s.Zone }
	inOfferedZone := slices.ContainsFunc(offers, local)
	if p.Recipe.ZonesListed && !inOfferedZone && s.Zone != "" {
		// IDs differ from zone to zone on some clouds, so nothing more can be compared.
		return []string{"zone"}
	}
	differs := func(name string, fits func(wanted cloud.Traits) bool) {
		if len(offers) > 0 && !slices.ContainsFunc(offers, func(offer cloud.Offer) bool {
			return (local(offer) || !inOfferedZone) && fits(offer.Traits)
		}) {
			drift = append(drift, name)
		}
	}
	has := s.Traits
	differs("image", func(wanted cloud.Traits) bool { return sameText(has.Image, wanted.Image) })
	differs("size", func(wanted cloud.Traits) bool { return sameText(has.Size, wanted.Size) })
	if !s.Marks.Unattached {
		differs("networks", func(wanted cloud.Traits) bool { return sameList(has.Networks, wanted.Networks) })
	}
	differs("security groups", func(wanted cloud.Traits) bool { return sameList(has.SecurityGroups, wanted.SecurityGroups) })
	if s.Marks.Launch != "" && s.Marks.Template != p.Recipe.Template {
		drift = append(drift, "user-data template")
	}
	return drift
}

func sameText(a, b string) bool { return a == "" || b == "" || a == b }

func sameList(a, b []string) bool { return len(a) == 0 || len(b) == 0 || slices.Equal(a, b) }
