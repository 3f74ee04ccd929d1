package cli

import (
	"cmp"
	"slices"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/cli/agentfile"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
)

// strayView is a server with our mark that no policy looks after.
type strayView struct {
	Pool    string    `json:"pool"`
	Target  string    `json:"target"`
	Name    string    `json:"name"`
	ID      string    `json:"id"`
	Zone    string    `json:"zone"`
	State   string    `json:"state"`
	Created time.Time `json:"created,omitzero"`
	// Disabled is true if its pool has a policy, which lacks enabled = true.
	Disabled bool `json:"disabled"`
}

// strays looks in every target's cloud, also where no policy is left. It changes no exit code, and is never nil.
func (in *invocation) strays() []strayView {
	views, owned := []strayView{}, map[string]bool{}
	if in.only != "" || in.files.broken {
		return views
	}
	for _, t := range in.ourTargets(in.files.Targets) {
		policies := slices.DeleteFunc(slices.Clone(in.files.Policies), func(p agentfile.Policy) bool { return p.Target != t.Name })
		if len(policies) == 0 && len(in.configPaths) == 0 {
			continue // there is no such target, only a driver
		}
		for _, server := range in.allPools(t) {
			named := func(p agentfile.Policy) bool { return config.PoolName(p.Config) == server.Pool }
			// Two targets may see one project, so a server is a stray only if neither has its pool.
			if slices.ContainsFunc(policies, func(p agentfile.Policy) bool { return named(p) && p.Enabled }) {
				owned[server.ID] = true
			} else if server.State != cloud.Deleting && !slices.ContainsFunc(views, func(v strayView) bool { return v.ID == server.ID }) {
				views = append(views, strayView{
					Pool: server.Pool, Target: t.Name, Name: server.Name, ID: server.ID, Zone: server.Zone,
					State: server.CloudState, Created: server.Created.UTC(), Disabled: slices.ContainsFunc(policies, named),
				})
			}
		}
	}
	slices.SortFunc(views, func(a, b strayView) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return slices.DeleteFunc(views, func(v strayView) bool { return owned[v.ID] })
}

func (in *invocation) allPools(t *target) []cloud.Instance {
	about := t.reporter
	t.reporter = t.muted()
	t.parse()
	c := in.connect(t)
	if c == nil {
		about.add(levelNote, topicServers, "servers without a policy are not looked for, since a key of the target is wrong; see check")
		return nil
	}
	defer c.Close()
	ctx, cancel := t.bounded()
	defer cancel()
	servers, err := c.AllPools(ctx)
	if err != nil {
		about.add(levelNote, topicServers, "servers without a policy may be missed: %s", err)
	}
	return servers
}

func writeStrays(out printer, strays []strayView, now time.Time) {
	var rows [][]string
	for _, s := range strays {
		remark := ""
		if s.Disabled {
			remark = "its policy is not enabled"
		}
		rows = append(rows, []string{s.Pool, s.Target, s.Name, s.ID, orDash(s.Zone), s.State, age(s.Created, now), remark})
	}
	out.section("Servers with our mark that no policy in these files looks after, and that may still be billed:",
		[]string{"POOL", "TARGET", "SERVER", "ID", "ZONE", "STATE", "AGE"}, rows)
}
