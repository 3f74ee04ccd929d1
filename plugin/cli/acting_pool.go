package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/lists"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/loop"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// shortestPrefix is as much of a node's ID as status and Nomad show.
const shortestPrefix = 8

// openPool is a pool that a command acts on.
type openPool struct {
	*policy
	nomad *drain.Client
	// connection is nil if only Nomad is connected. So is binding, and also if a key of the policy is wrong.
	connection *connection
	binding    *loop.Binding
}

// open connects the pools that the flags select.
func (in *invocation) open() (pools []*openPool) {
	for _, t := range in.load() {
		c := in.connect(t)
		if c == nil {
			continue
		}
		for _, p := range t.policies {
			opened := &openPool{policy: p, nomad: c.Nomad(), connection: c}
			if p.settings != nil {
				opened.binding = c.Bind(p.settings)
			}
			pools = append(pools, opened)
		}
	}
	return pools
}

// openRecords is open for a command that needs no login to the cloud.
func (in *invocation) openRecords() (pools []*openPool) {
	for _, t := range in.load() {
		if t.agent == nil {
			continue
		}
		nomad, err := in.nomadOf(t.agent)
		if t.failed(topicNomad, err) {
			continue
		}
		for _, p := range t.policies {
			pools = append(pools, &openPool{policy: p, nomad: nomad})
		}
	}
	return pools
}

func closeAll(pools []*openPool) {
	for _, p := range pools {
		if p.nomad.Close(); p.connection != nil {
			p.connection.Close()
		}
	}
}

func (p *openPool) name() string { return config.PoolName(p.Config) }

func (p *openPool) records() record.Client {
	return record.NewClient(p.nomad, p.target.agent.StatePath)
}

func (p *openPool) look(how loop.Inspect) (poolLook, bool) {
	return p.lookOf(p.connection.inspect(p.policy, how))
}

// lookIf is for the pool as it would be after a request. It reads enough to tell what that would lose.
func (p *openPool) lookIf(suppose func(*state.Reading)) (poolLook, bool) {
	return p.look(loop.Inspect{AllJobs: true, Suppose: suppose})
}

// read returns nil for a server that has left the pool.
func (p *openPool) read(ref cloud.Ref) (*cloud.Instance, error) {
	ctx, cancel := p.target.bounded()
	defer cancel()
	server, err := p.binding.Server(ctx, ref)
	if server != nil && server.Pool != p.name() {
		return nil, err
	}
	return server, err
}

// namedServer is a server of one of the pools.
type namedServer struct {
	*state.Server
	pool *openPool
	// unrecordedVeto is that of plan.Pool.
	unrecordedVeto time.Time
	// force is the mark that -force writes on it, and is empty if none would count.
	force string
}

// find returns the servers that the command line names, each once. It reports a name that means none, or several.
func (in *invocation) find(pools []*openPool) (found []namedServer) {
	var all []namedServer
	for _, p := range pools {
		s, ok := p.look(loop.Inspect{})
		if !ok {
			// The name may be one of its servers' too.
			p.add(levelNote, topicRequest, "to act on another pool meanwhile, name that with -pool")
			return nil
		}
		for _, m := range s.Servers {
			server := namedServer{Server: m, pool: p, unrecordedVeto: state.UnrecordedVeto(s.Pool, m)}
			if decide.CanForce(s.Pool, m) {
				server.force = state.ForceMark(s.Pool)
			}
			all = append(all, server)
		}
	}
	for _, name := range in.servers {
		matches := slices.DeleteFunc(slices.Clone(all), func(s namedServer) bool { return !s.answersTo(name) })
		switch about := in.about("server " + name); {
		case len(matches) == 0:
			about.add(levelError, topicRequest, "no server or node of the pools has this name or ID; %s", nearestServers(name, all))
		case len(matches) > 1:
			about.add(levelError, topicRequest, "this name fits %s; give one's ID", describeServers(matches))
		case !slices.Contains(found, matches[0]):
			found = append(found, matches[0])
		}
	}
	return found
}

func (s namedServer) answersTo(name string) bool {
	isID := func(id string) bool {
		return strings.EqualFold(id, name) || len(name) >= shortestPrefix && strings.HasPrefix(id, strings.ToLower(name))
	}
	return name != "" && (s.Name == name || isID(s.ID) || s.Node != nil && (s.Node.Name == name || isID(s.Node.ID)))
}

func nearestServers(name string, all []namedServer) string {
	if len(all) == 0 {
		return "they have no servers"
	}
	var names []string
	for _, s := range all {
		names = append(names, s.Name)
	}
	return "the nearest are " + strings.Join(setting.Nearest(name, names), ", ")
}

func describeServers(servers []namedServer) string {
	var texts []string
	for _, s := range servers {
		texts = append(texts, fmt.Sprintf("%s (%s, pool %s)", s.ID, orDash(s.Zone), s.pool.name()))
	}
	return lists.Abridge(texts, 10)
}
