package plan

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

// Pool is a snapshot, understood. It does not change, so goroutines may share it.
type Pool struct {
	// Members is every server, oldest first.
	Members []*Member
	// UnmatchedNodes is the live nodes that the policy's filter finds and that match no server.
	UnmatchedNodes []*drain.Node
	// Count is the pool's size, as the agent is told it.
	Count int
	// Index is for the Snapshot of the next survey, of this pool or another.
	Index *NodeIndex

	agent   *config.Agent
	policy  *config.Policy
	now     time.Time
	ownNode string
	ownHost Host
	recipe  *Recipe
	work    *Work
	release *Release
	orders  []Order
	memory  Memory
	byID    map[string]*Member
	health  health
	cluster drain.Identity
	// newestUnmatched is the last of the Strangers to have registered, or nil.
	newestUnmatched *drain.Node
}

// Survey matches servers to nodes and gives each its phase.
func Survey(snapshot Snapshot, settings Settings, now time.Time) *Pool {
	p := &Pool{
		agent: settings.Agent, policy: settings.Policy, now: now,
		ownNode: snapshot.OwnNode, ownHost: snapshot.OwnHost,
		recipe: snapshot.Recipe, work: snapshot.Work, release: snapshot.Release, orders: snapshot.Orders,
		cluster: snapshot.Cluster, memory: snapshot.Memory, byID: make(map[string]*Member, len(snapshot.Instances)),
	}
	members := make([]Member, len(snapshot.Instances))
	p.Members = slices.Grow(p.Members, len(members))
	for i := range members {
		m := &members[i]
		m.Instance = &snapshot.Instances[i]
		// Pages that shift under a listing can show a server twice.
		if m.Pool == p.policy.Pool.Name && p.byID[m.ID] == nil {
			p.Members, p.byID[m.ID] = append(p.Members, m), m
		}
	}
	p.Index = indexOf(snapshot.Nodes, p.agent, snapshot.Index)
	p.UnmatchedNodes = match(p.Members, p.Index, settings, now)
	p.newestUnmatched = newest(p.UnmatchedNodes)
	for _, m := range p.Members {
		if m.Phase, m.Detail = p.phaseOf(m); m.Phase == Unhealthy && m.Marks.SetAside {
			m.Phase = SetAside
		}
		m.Drift = p.driftOf(m)
	}
	// Up to here the order is the listing's, which reads a large pool's memory from end to end.
	sortOldestFirst(p.Members)
	for _, m := range p.Members {
		if m.Phase.Counted() && !p.pair(m) {
			p.Count++
		}
	}
	p.health = p.measureHealth()
	return p
}

func (p *Pool) pair(m *Member) bool {
	old := p.byID[m.Marks.Replaces]
	if old == nil || old == m || !old.Phase.Counted() || old.Successor != nil || old.Predecessor != nil || m.Successor != nil {
		return false
	}
	m.Predecessor, old.Successor = old, m
	return true
}

// Member returns the server with this ID, or nil.
func (p *Pool) Member(id string) *Member { return p.byID[id] }

// Nodes returns all of the cluster's.
func (p *Pool) Nodes() []*drain.Node { return p.Index.nodes }

// Offers returns the ways to launch a server, if the snapshot has a Recipe.
func (p *Pool) Offers() []cloud.Offer {
	if p.recipe == nil {
		return nil
	}
	return p.recipe.Offers
}

// WithWork returns the survey as it would be if its snapshot had had these.
func (p *Pool) WithWork(work *Work, ownNode string) *Pool {
	with := *p
	with.work, with.ownNode = work, ownNode
	return &with
}

// Allocations returns what runs on the server, if the snapshot has Work.
func (p *Pool) Allocations(m *Member) []drain.Allocation {
	if p.work == nil || !m.hasLiveNode() {
		return nil
	}
	return p.work.Allocations[m.Node.ID]
}

// NeedsWork reports whether choosing among these servers needs the snapshot's Work.
func (p *Pool) NeedsWork() bool {
	return slices.ContainsFunc(p.Members, (*Member).hasLiveNode) || len(p.Silent()) > 0 || p.NeedsWriters()
}

// NeedsWriters reports whether rating these servers needs the Writers of that Work.
func (p *Pool) NeedsWriters() bool {
	return slices.ContainsFunc(p.Members, func(m *Member) bool { return m.Node != nil && MayHoldData(m.Node, p.policy) })
}

// Silent returns the servers whose nodes are down, and whose last work still protects them or has yet to be marked.
func (p *Pool) Silent() []*Member {
	return keep(p.Members, func(m *Member) bool {
		return m.Node != nil && !m.Node.Alive() && m.Phase.Counted() && (p.downLately(m) || m.Marks.Down.IsZero())
	})
}

func (p *Pool) downLately(m *Member) bool {
	since := p.downSince(m)
	return !since.IsZero() && p.now.Sub(since) <= p.policy.UnhealthyTimeout
}

// downSince is zero unless the server's node is down, or was when Nomad collected it.
func (p *Pool) downSince(m *Member) time.Time {
	switch {
	case m.Node == nil:
		return m.Marks.Down
	case m.Node.Alive():
		return time.Time{}
	}
	return cmp.Or(m.Node.StatusSince, p.memory.UnhealthySince[m.ID])
}

// olderThan is false where the cloud left out the time, so that a sparse reply condemns nothing.
func (p *Pool) olderThan(m *Member, age time.Duration) bool {
	created, ours := p.memory.Launched[m.ID]
	if !ours {
		created = m.Created
	}
	return !created.IsZero() && p.now.Sub(created) > age
}

func (p *Pool) countByZone() map[string]int {
	counts := map[string]int{}
	for _, m := range p.Members {
		if m.Phase.Counted() && m.Successor == nil {
			counts[m.Zone]++
		}
	}
	return counts
}

// sortOldestFirst sorts copies of the keys, since a large pool's members do not fit the processor's cache.
func sortOldestFirst(members []*Member) {
	type key struct {
		created time.Time
		idStart [8]byte
		member  *Member
	}
	keys := make([]key, len(members))
	for i, m := range members {
		keys[i] = key{created: m.Created, member: m}
		copy(keys[i].idStart[:], m.ID)
	}
	slices.SortFunc(keys, func(a, b key) int {
		if order := cmp.Or(a.created.Compare(b.created), bytes.Compare(a.idStart[:], b.idStart[:])); order != 0 {
			return order
		}
		return cmp.Compare(a.member.ID, b.member.ID)
	})
	for i := range keys {
		members[i] = keys[i].member
	}
}

// OfferKey names a zone and a size.
type OfferKey struct{ Zone, Size string }

// KeyOf returns the key of an offer.
func KeyOf(offer cloud.Offer) OfferKey { return OfferKey{offer.Zone, offer.Traits.Size} }
