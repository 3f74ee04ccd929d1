package e2e

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/examples"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// spillOver describes an agent with the example's files. Its templates are put in one directory.
func spillOver(private, overflow *harness.Cloud) harness.AgentOptions {
	options := harness.AgentOptions{Config: harness.ParseAgentConfig(examples.Read("spill-over/agent.hcl")), Files: map[string]string{}}
	for pool, c := range map[string]*harness.Cloud{"private": private, "overflow": overflow} {
		options.Config.Target(c.Driver, c.AgentConfig()).Target(c.Driver, map[string]string{"template_dir": "templates"})
		options.Files[pool+".tmpl"] = c.Example(templateFile)
		policy := harness.ParsePolicy(examples.Read("spill-over/policies/" + pool + ".hcl"))
		options.Policies = append(options.Policies, policy.Unset("security_groups", "template_visibility").Set(c.Policy()).Set(map[string]string{
			"user_data_template": pool + ".tmpl", "scale_in_after": "4s", "node_resources": harness.NodeResources,
		}))
	}
	return options
}

func TestWorkSpillsOverAtAQuotaAndComesBack(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	private, overflow := s.startCloud(harness.OpenStack), s.startCloud(harness.Exoscale)
	private.SetQuota(private.Quotas()[0], 2)
	await := func(w work, inPrivate, inOverflow int) {
		t.Helper()
		s.await(fmt.Sprintf("%s runs, with %d private servers and %d others", w.name, inPrivate, inOverflow), func() error {
			return cmp.Or(s.allRunning(w), s.settled(private, "private", inPrivate), s.settled(overflow, "overflow", inOverflow))
		})
	}
	// A node has room for one allocation of either job.
	burst := work{name: "burst", kind: "batch", count: 2, memory: 700}
	web := work{name: "web", count: 1, memory: 600, job: mayInterrupt, group: "migrate { min_healthy_time = \"1ms\" }\nupdate { max_parallel = 0 }"}
	s.submit(burst)
	agent := s.startAgent(spillOver(private, overflow))
	await(burst, 2, 0)
	s.submit(web)
	await(web, 2, 1)

	// Both private nodes are then empty, and one of them stays to take web.
	s.stopJob(burst)
	await(web, 1, 0)
	s.wantLines(agent, 3, "created server")
	s.wantLines(agent, 2, "draining node")
}
