package e2e

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/examples"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// startWithACL grows a busy pool of two, under an agent whose token has just these rules.
func startWithACL(t *testing.T, rules string) (*stack, *harness.Cloud, *harness.Agent, harness.Service) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{ACL: true})
	c := s.startCloud(harness.Exoscale)
	token, err := s.nomad.NewToken(t.Context(), "autoscaler", rules)
	s.must(err)
	options := example(c, c.ExamplePolicy().FollowDial())
	options.NomadToken = token
	agent := s.startAgent(options)
	s.scaleTo(c, 2)
	web := harness.Service{Name: "web", Count: 2, MemoryMB: 64, StopTime: time.Second}
	s.run(web)
	return s, c, agent, web
}

func TestExampleACLPolicyIsEnough(t *testing.T) {
	s, c, agent, web := startWithACL(t, examples.Read("nomad/acl-policy.hcl"))
	s.keepsRunning(web, func() { s.scaleTo(c, 1) })
	for _, words := range []string{"Permission denied", "permission denied"} {
		if entry, found := agent.Log.Find(words); found {
			t.Errorf("the token was refused something: %s", entry)
		}
	}
}

func TestTokenWithoutReadJobCannotScaleIn(t *testing.T) {
	// Without its record, the pool would remove nothing for that reason.
	s, c, agent, _ := startWithACL(t, `node { policy = "write" }
namespace "default" {
  variables {
    path "nomad-autoscaler/pools/*" { capabilities = ["read", "write"] }
  }
}`)
	s.dial.Set(1)
	s.awaitLine(&agent.Log, "[error]", "scale", "read-job")
	s.must(s.settled(c, workerClass, 2))
	nodes, _, err := s.nomad.API().Nodes().List(nil)
	s.must(err)
	for _, node := range nodes {
		if node.LastDrain != nil {
			t.Errorf("%s was drained: %+v", node.Name, node.LastDrain)
		}
	}
}
