package state

import (
	"bytes"
	"cmp"
	"slices"
	"time"
)

// orderByAge returns the servers oldest first, and gives each its AgeRank. It sorts copies of the keys, since a large
// pool's servers do not fit the processor's cache.
func orderByAge(servers []*Server) []*Server {
	type key struct {
		created time.Time
		idStart [8]byte
		server  *Server
	}
	keys := make([]key, len(servers))
	for i, s := range servers {
		keys[i] = key{created: s.Created, server: s}
		copy(keys[i].idStart[:], s.ID)
	}
	slices.SortFunc(keys, func(a, b key) int {
		if order := cmp.Or(a.created.Compare(b.created), bytes.Compare(a.idStart[:], b.idStart[:])); order != 0 {
			return order
		}
		return cmp.Compare(a.server.ID, b.server.ID)
	})
	sorted := slices.Clone(servers)
	for i := range keys {
		sorted[i] = keys[i].server
		sorted[i].AgeRank = i
	}
	return sorted
}

// oldestFirst sorts some of a pool's servers in place.
func oldestFirst(servers []*Server) []*Server {
	slices.SortFunc(servers, func(a, b *Server) int { return cmp.Compare(a.AgeRank, b.AgeRank) })
	return servers
}
