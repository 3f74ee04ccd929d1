package novasim

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const poolsPath = "/load-balancer/v2.0/lbaas/pools"

var (
	balancerPoolID = idOf("mypool")
	immutable      = octaviaError(http.StatusConflict, "Pool "+balancerPoolID+" is immutable and cannot be updated.")
)

// Member is one of the load balancer's.
type Member struct {
	Name    string   `json:"name"`
	Address string   `json:"address"`
	Port    int      `json:"protocol_port"`
	Subnet  string   `json:"subnet_id"`
	Tags    []string `json:"tags"`
}

type member struct {
	Member
	id, status string
}

// balancer has one pool, and takes one change at a time.
type balancer struct {
	members  []*member
	busy     bool
	busyTime time.Duration
	tagless  bool
}

func (s *Sim) startBalancer() {
	s.busyTime = 100 * time.Millisecond
	inPool := func(handle func(*http.Request) reply) func(*http.Request) reply {
		return func(r *http.Request) reply {
			if r.PathValue("pool") != balancerPoolID {
				return octaviaError(http.StatusNotFound, "Pool "+r.PathValue("pool")+" not found.")
			}
			return handle(r)
		}
	}
	withMember := func(handle func(*member) reply) func(*http.Request) reply {
		return inPool(func(r *http.Request) reply {
			if i := slices.IndexFunc(s.members, func(m *member) bool { return m.id == r.PathValue("id") }); i >= 0 {
				return handle(s.members[i])
			}
			return octaviaError(http.StatusNotFound, "Member "+r.PathValue("id")+" not found.")
		})
	}
	s.route("GET "+poolsPath, sim.OpLookup, func(r *http.Request) reply { return s.listing(r, "pools", []object{s.poolView()}, "project_id") })
	s.route("GET "+poolsPath+"/{pool}", sim.OpLookup, inPool(func(*http.Request) reply { return ok(object{"pool": s.poolView()}) }))
	s.route("GET "+poolsPath+"/{pool}/members", sim.OpLookup, inPool(s.listMembers))
	s.route("POST "+poolsPath+"/{pool}/members", sim.OpAttach, inPool(s.createMember))
	s.route("GET "+poolsPath+"/{pool}/members/{id}", sim.OpLookup, withMember(func(m *member) reply { return ok(object{"member": s.memberView(m)}) }))
	s.route("DELETE "+poolsPath+"/{pool}/members/{id}", sim.OpRelease, withMember(s.deleteMember))
}

// SetBalancerTime sets how long each change keeps the load balancer immutable. It is 100ms to begin with.
func (s *Sim) SetBalancerTime(busy time.Duration) {
	defer s.lock()()
	s.busyTime = busy
}

// SetMemberTags says whether Octavia knows tags, as it does from Stein on.
func (s *Sim) SetMemberTags(known bool) {
	defer s.lock()()
	s.tagless = !known
}

func (s *Sim) tagged(view object, tags []string) object {
	if !s.tagless {
		view["tags"] = append([]string{}, tags...)
	}
	return view
}

// AddMember adds one by hand, at once.
func (s *Sim) AddMember(m Member) {
	defer s.lock()()
	s.members = append(s.members, &member{Member: m, id: s.newID(), status: "ACTIVE"})
}

// Members returns them all, oldest first.
func (s *Sim) Members() []Member {
	defer s.lock()()
	var all []Member
	for _, m := range s.members {
		all = append(all, m.Member)
	}
	return all
}

func (s *Sim) poolView() object {
	members := []object{}
	for _, m := range s.members {
		members = append(members, object{"id": m.id})
	}
	return s.tagged(object{"id": balancerPoolID, "name": "mypool", "project_id": projectID, "members": members, "loadbalancers": []object{{"id": idOf("mylb")}}}, nil)
}

func (s *Sim) memberView(m *member) object {
	return s.tagged(object{"id": m.id, "name": m.Name, "address": m.Address, "protocol_port": m.Port, "subnet_id": orNull(m.Subnet),
		"provisioning_status": m.status, "weight": 1}, m.Tags)
}

func (s *Sim) listMembers(r *http.Request) reply {
	if s.tagless && r.URL.Query().Has("tags") {
		return octaviaError(http.StatusBadRequest, "One or more arguments are either duplicate or invalid")
	}
	var items []object
	for _, m := range s.members {
		items = append(items, s.memberView(m))
	}
	return s.listing(r, "members", items, "name", "address", "tags")
}

func (s *Sim) keepBusy(finish func()) {
	s.busy = true
	s.after(s.busyTime, func() {
		s.busy = false
		finish()
	})
}

func (s *Sim) createMember(r *http.Request) reply {
	var request struct{ Member Member }
	legible := s.decode(r, &request)
	asked := request.Member
	_, err := netip.ParseAddr(asked.Address)
	switch {
	case !legible || err != nil || asked.Port < 1 || asked.Port > 65535:
		return octaviaError(http.StatusBadRequest, "Invalid input for field/attribute member.")
	case s.tagless && asked.Tags != nil:
		return octaviaError(http.StatusBadRequest, "Unknown attribute for argument member_.member: tags")
	case s.busy:
		return immutable
	case slices.ContainsFunc(s.members, func(m *member) bool { return m.Address == asked.Address && m.Port == asked.Port }):
		return octaviaError(http.StatusConflict, fmt.Sprintf("Another member on this pool is already using ip %s on protocol_port %d", asked.Address, asked.Port))
	}
	m := &member{Member: asked, id: s.newID(), status: "PENDING_CREATE"}
	s.members = append(s.members, m)
	created := reply{status: http.StatusCreated, body: object{"member": s.memberView(m)}}
	s.keepBusy(func() { m.status = "ACTIVE" })
	return created
}

func (s *Sim) deleteMember(m *member) reply {
	if s.busy {
		return immutable
	}
	m.status = "PENDING_DELETE"
	s.keepBusy(func() { s.members = slices.DeleteFunc(s.members, func(other *member) bool { return other == m }) })
	return reply{status: http.StatusNoContent}
}
