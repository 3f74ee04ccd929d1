package report

import (
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Joined has the record remember a node that the policy does not name, since its server may be released before anyone
// looks. A later server that joins replaces it. A pool whose nodes all fit costs no write.
func (r *Reporter) Joined(pool *state.Pool) {
	var newest *state.Server
	for _, s := range pool.Servers {
		if s.Phase.Counted() && s.HasLiveNode() && (newest == nil || s.Created.After(newest.Created)) {
			newest = s
		}
	}
	if newest == nil {
		return
	}
	joined := record.Joined{
		Server: newest.Name, Created: newest.Created.UTC(),
		Class: newest.Node.Class, Datacenter: newest.Node.Datacenter, NodePool: newest.Node.NodePool,
	}
	r.change(func() {
		if r.keeper.lastRead == nil {
			return
		}
		known := r.keeper.lastRead.Learnt
		known.Update(r.keeper.learnt)
		last, filter := record.DecodeJoined(known.Joined), pool.Policy.Filter
		if !joined.Created.Before(last.Created) && (Misjoined(joined, filter) || Misjoined(last, filter)) {
			r.keeper.learnt.Joined = record.EncodeJoined(joined)
		}
	})
}

// Misjoined reports whether a server joined as a node that the filter does not find.
func Misjoined(joined record.Joined, filter config.Filter) bool {
	return joined.Server != "" && !filter.Matches(&drain.Node{Class: joined.Class, Datacenter: joined.Datacenter, NodePool: joined.NodePool})
}
