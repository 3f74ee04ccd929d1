package state

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

const (
	// AbsentTime is how long a pool may go without being sized before it is left out, and its timers start again.
	AbsentTime = 5 * time.Minute
	// shortestSilence is how long a pool may at least go unasked before its work passes to the next.
	shortestSilence = 30 * time.Second
)

// Notice is what a pool that is sized by demand tells the others, as of its latest decision.
type Notice struct {
	Pool *Pool
	// Nomad names its cluster, since the targets of one agent may serve several.
	Nomad string
	At    time.Time
	// Interval is the time between the agent's last two queries.
	Interval time.Duration
}

func nomadOf(agent *config.Agent) string { return agent.Nomad.Address + " " + agent.Nomad.Region }

func (n Notice) current(now time.Time) bool { return n.Pool != nil && now.Sub(n.At) <= AbsentTime }

// Notices returns those of this target's pools. It never waits for a decision.
func (s *Store) Notices(now time.Time) (notices []Notice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.pools)) {
		if notice := s.pools[name].notice; notice.current(now) {
			notices = append(notices, notice)
		}
	}
	return notices
}

// Others takes in the notices of the agent's other targets. It returns the other pools that serve the same Nomad, in
// this target and in those, by name.
func (s *Store) Others(settings Settings, heard []Notice, now time.Time) (others []*Pool) {
	notices := s.hear(heard, now)
	for _, n := range s.Notices(now) {
		put(&notices, n.Pool.Name, n)
	}
	for _, name := range slices.Sorted(maps.Keys(notices)) {
		n := notices[name]
		if name == settings.Policy.Pool.Name || n.Nomad != nomadOf(settings.Agent) {
			continue
		}
		other := *n.Pool
		if now.Sub(n.At) > max(3*n.Interval, shortestSilence) {
			other.WhyUnavailable = cmp.Or(other.WhyUnavailable, "it is being scaled, or its cloud cannot be seen")
		}
		others = append(others, &other)
	}
	return others
}

func (s *Store) hear(heard []Notice, now time.Time) map[string]Notice {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range heard {
		if n.Pool != nil {
			put(&s.heard, n.Pool.Name, n)
		}
	}
	maps.DeleteFunc(s.heard, func(_ string, n Notice) bool { return !n.current(now) })
	return maps.Clone(s.heard)
}

// sentServer is as much of a Server as another pool needs to know.
type sentServer struct {
	ID, NodeID, Size, Zone                      string `json:",omitempty"`
	Phase                                       Phase
	Drift                                       []string `json:",omitempty"`
	Coming, Closed, Unopened, Unneeded, Retired bool     `json:",omitempty"`
}

// sentPool is a Pool in JSON. Its Servers hide those of the Pool.
type sentPool struct {
	*Pool
	Servers []sentServer
}

// sentNotice is a Notice in JSON.
type sentNotice struct {
	Pool     sentPool
	Nomad    string
	At       time.Time
	Interval time.Duration
}

// MarshalJSON leaves out all that is of use only where the pool is decided.
func (n Notice) MarshalJSON() ([]byte, error) {
	pool := sentPool{Pool: n.Pool}
	for _, s := range n.Pool.Servers {
		pool.Servers = append(pool.Servers, sentServer{s.ID, s.NodeID(), s.Traits.Size, s.HomeZone(), s.Phase, s.Drift, s.Coming, s.Closed, s.Unopened, s.Unneeded, s.Retired})
	}
	return json.Marshal(sentNotice{pool, n.Nomad, n.At, n.Interval})
}

// UnmarshalJSON undoes MarshalJSON.
func (n *Notice) UnmarshalJSON(data []byte) error {
	sent := sentNotice{Pool: sentPool{Pool: new(Pool)}}
	if err := json.Unmarshal(data, &sent); err != nil {
		return err
	}
	*n = Notice{Pool: sent.Pool.Pool, Nomad: sent.Nomad, At: sent.At, Interval: sent.Interval}
	for _, s := range sent.Pool.Servers {
		n.Pool.Servers = append(n.Pool.Servers, s.server())
	}
	return nil
}

func (sent sentServer) server() *Server {
	s := &Server{
		Instance: &cloud.Instance{Ref: cloud.Ref{ID: sent.ID, Zone: sent.Zone}, Traits: cloud.Traits{Size: sent.Size}},
		Phase:    sent.Phase, Drift: sent.Drift, Coming: sent.Coming, Closed: sent.Closed, Unopened: sent.Unopened, Unneeded: sent.Unneeded, Retired: sent.Retired,
	}
	if sent.NodeID != "" {
		s.Node = &drain.Node{ID: sent.NodeID}
	}
	return s
}
