package state

import (
	"math"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// NoLimit is the room of a pool that is not known to have a limit.
const NoLimit = math.MaxInt32

// Limits is the ledger that every launch draws on.
type Limits struct {
	// Servers is how many more the pool can have.
	Servers int
	// Quotas is nil unless they have lately been read.
	Quotas []cloud.Quota
}

// Clone returns limits that can be drawn on without changing these.
func (l Limits) Clone() Limits { return Limits{Servers: l.Servers, Quotas: slices.Clone(l.Quotas)} }

// Allows returns how many more servers there is room for that each take so much of the quotas.
func (l Limits) Allows(cost map[string]int) int {
	most := l.Servers
	for _, quota := range l.Quotas {
		if each := cost[quota.Name]; each > 0 {
			most = min(most, (quota.Limit-quota.Used)/each)
		}
	}
	return max(most, 0)
}

// Exhausted returns the first quota, by name, that has no room for one such server, or nil.
func (l Limits) Exhausted(cost map[string]int) (first *cloud.Quota) {
	for i, quota := range l.Quotas {
		each := cost[quota.Name]
		if each > 0 && quota.Used+each > quota.Limit && (first == nil || quota.Name < first.Name) {
			first = &l.Quotas[i]
		}
	}
	return first
}

// Take counts so many such servers, or gives them back.
func (l *Limits) Take(cost map[string]int, servers int) {
	l.Servers -= servers
	for i := range l.Quotas {
		l.Quotas[i].Used += servers * cost[l.Quotas[i].Name]
	}
}
