package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// The policy is a dry run on an empty pool, so each agent that can use it asks for a server, and none is made.
const comparedPolicy = `scaling "workers" {
  enabled = true
  min = 1
  max = 3
  policy {
    evaluation_interval = "1s"
    check "c" {
      source = "nomad-apm"
      query = "percentage-allocated_cpu"
      strategy "target-value" { target = 70 }
    }
    target "os-nova" {
      dry-run = "true"
      pool_name = "workers"
      name_prefix = "worker-"
      image_name = "myimage-v1"
      network_name = "private"
      flavor_name = "t1.large"
      node_class = "worker"
    }
  }
}
`

// fileCase is a change to files that work. They also have an APM named prometheus, which answers 2.
type fileCase struct {
	config string   // added to the agent's
	edits  []string // pairs of old and new text of the policy
	// beside is a second file in the policy directory. It is JSON if it begins with a brace.
	beside string
	// count, unless it is 0, is the only one that the agent may ask for, if it is to be said to scale.
	count  int
	scales bool
	// finding is the level and some words of the one thing that check has to say, if any.
	finding string
}

func TestCheckAgreesWithTheAgent(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	s.nomad.NewClient(t, nomadtest.ClientOptions{Name: "measured", Class: workerClass})
	s.run(harness.Service{Name: "web", Count: 1, MemoryMB: 64})
	s.dial.Set(2)
	s.submit(waitingForThreeServers)
	c := s.startCloud(harness.OpenStack)
	common := fmt.Sprintf("plugin_dir = %q\n%s", pluginDir, harness.ParseAgentConfig("").Target(c.Driver, c.AgentConfig()).Dial(s.dial))

	for name, files := range fileCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inner := *s
			inner.T = t
			inner.compareVerdicts(files, files.render(t, common))
		})
	}
}

func (c fileCase) render(t *testing.T, commonConfig string) map[string]string {
	policy := comparedPolicy
	for edit := range slices.Chunk(c.edits, 2) {
		if !strings.Contains(policy, edit[0]) {
			t.Fatalf("the policy has no %q", edit[0])
		}
		policy = strings.Replace(policy, edit[0], edit[1], 1)
	}
	files := map[string]string{"agent.hcl": commonConfig + c.config + "\n", "policies/workers.hcl": policy}
	if strings.HasPrefix(c.beside, "{") {
		files["policies/beside.json"] = c.beside
	} else if c.beside != "" {
		files["policies/beside.hcl"] = c.beside + "\n"
	}
	return files
}

func (s *stack) compareVerdicts(c fileCase, files map[string]string) {
	if scales, log := s.agentScales(files, c.count); scales != c.scales {
		s.Errorf("the agent scales: %t, want %t; its log:\n%s", scales, c.scales, log)
	}
	remarks := s.checkRemarks(files)
	level, words, _ := strings.Cut(c.finding, " ")
	if c.scales && level == "error" || !c.scales && level == "" {
		s.Fatal("this case would let check contradict the agent")
	}
	silent := len(remarks) == 0 && c.finding == ""
	if !silent && (len(remarks) != 1 || !strings.HasPrefix(remarks[0], level+" ") || !strings.Contains(remarks[0], words)) {
		s.Errorf("check says %q, want %q", remarks, c.finding)
	}
}

// agentScales runs an agent until it has called Scale, or its log shows that it will not.
func (s *stack) agentScales(files map[string]string, count int) (scales bool, log string) {
	ctx, cancel := context.WithTimeout(s.Context(), s.patience)
	defer cancel()
	agent, err := harness.StartAgent(ctx, harness.AgentOptions{
		Binary: agentBinary, PluginDir: pluginDir, NomadAddress: s.nomad.Address(), Config: harness.ParseAgentConfig(""), Files: files,
	})
	s.must(ctx.Err())
	if err != nil {
		return false, err.Error()
	}
	defer agent.Close()
	s.await("the agent has shown its verdict", func() error {
		select {
		case <-agent.Exited():
			return nil
		default:
		}
		if _, scales = agent.Log.Find("scaling dry-run is enabled"); scales || hasGivenUp(&agent.Log) {
			return nil
		}
		return fmt.Errorf("its log:\n%s", &agent.Log)
	})
	if scales && count > 0 {
		_, scales = agent.Log.Find("calculating scaling target", fmt.Sprint("to=", count))
	}
	return scales, agent.Log.String()
}

// hasGivenUp is true once the policy is dropped, or three evaluations have come to nothing.
func hasGivenUp(log *harness.Log) bool {
	count := func(texts ...string) (lines int) {
		for _, entry := range log.Entries() {
			if line := entry.String(); slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(line, text) }) {
				lines++
			}
		}
		return lines
	}
	return count("failed to handle directory", "policy is invalid", "error starting the policy handler", "error getting the target") > 0 ||
		count("unable to execute policy", "no action needed", "waiting to execute") >= 3
}

// checkRemarks returns the errors and warnings of check, each after its level.
func (s *stack) checkRemarks(files map[string]string) (remarks []string) {
	check := exec.Command(filepath.Join(pluginDir, "os-nova"), "check", "-offline", "-json", "-config", "agent.hcl", "-policy", "policies")
	check.Dir, check.Env = s.TempDir(), []string{}
	s.must(os.Mkdir(filepath.Join(check.Dir, "policies"), 0o700))
	for name, content := range files {
		s.must(os.WriteFile(filepath.Join(check.Dir, name), []byte(content), 0o600))
	}
	output, exit := check.Output()
	var report struct {
		Errors   int
		Findings []struct{ Level, Message string }
	}
	if err := json.Unmarshal(output, &report); err != nil || (exit != nil) != (report.Errors > 0) {
		s.Fatalf("%v in:\n%s", errors.Join(exit, err), output)
	}
	for _, finding := range report.Findings {
		if finding.Level == "error" || finding.Level == "warning" {
			remarks = append(remarks, finding.Level+" "+finding.Message)
		}
	}
	return remarks
}
