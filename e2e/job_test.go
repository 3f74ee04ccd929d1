package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/examples"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// TestExampleJob runs the example job with raw_exec in place of Docker, and all else as it is: the artifact, the
// secrets from a variable, the task's API socket, the ACL policies, mTLS, the election, and the restart after a plugin's death.
func TestExampleJob(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{ACL: true, TLS: true})
	nomad := s.nomad.API()
	self, err := nomad.Agent().Self()
	s.must(err)
	if version.Must(version.NewVersion(self.Member.Tags["build"])).LessThan(version.Must(version.NewVersion("1.7"))) {
		t.Skip("the job needs the locks of Nomad 1.7")
	}
	c := s.startCloud(harness.Exoscale)
	hosts := []string{"host-1", "host-2"}
	for _, name := range hosts {
		s.nomad.NewClient(t, nomadtest.ClientOptions{Name: name})
	}

	token, err := s.nomad.NewToken(t.Context(), "autoscaler", examples.Read("nomad/acl-policy.hcl")+examples.Read("nomad/acl-policy-ha.hcl"))
	s.must(err)
	secrets := api.VariableItems{"NOMAD_TOKEN": token}
	for key, value := range c.AgentConfig() {
		secrets["EXOSCALE_"+strings.ToUpper(key)] = value
	}
	for _, variable := range harness.NodeEnv(new(s.nomad.ClientCertificate())) {
		name, value, _ := strings.Cut(variable, "=")
		secrets[name] = value
	}
	_, _, err = nomad.Variables().Create(&api.Variable{Path: "nomad/jobs/autoscaler", Items: secrets}, nil)
	s.must(err)

	archive := s.archive()
	site := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(archive))))
	defer site.Close()
	// The endpoint is in the config too, so that no slip in the variable can send a request elsewhere.
	config := harness.ParseAgentConfig(c.Example("agent.hcl")).Dial(s.dial).
		Target(c.Driver, map[string]string{"api_endpoint": c.AgentConfig()["api_endpoint"]})
	var variables strings.Builder
	for name, value := range map[string]string{
		"agent_config": config.String(), "policy": c.ExamplePolicy().FollowDial().String(), "user_data": c.Example(templateFile),
		"plugin_url": site.URL + "/" + filepath.Base(archive), "plugin_sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(s.read(archive)))),
	} {
		fmt.Fprintf(&variables, "%s = %q\n", name, value)
	}
	job, err := nomad.Jobs().ParseHCLOpts(&api.JobsParseRequest{JobHCL: examples.Read("nomad/autoscaler.nomad.hcl"), Variables: variables.String()})
	s.must(err)

	agent := s.publicAgent()
	group := job.TaskGroups[0]
	group.Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http"}}}} // the hosts share one loopback
	task := group.Tasks[0]
	inWorkDir := []any{"-c", `cd local && exec "$0" "$@" -http-bind-port $NOMAD_PORT_http`}
	args := slices.Concat(inWorkDir, task.Config["entrypoint"].([]any), []any{agent}, task.Config["args"].([]any))
	task.Driver, task.Config = "raw_exec", map[string]any{"command": "/bin/sh", "args": args}
	_, _, err = nomad.Jobs().Register(job, nil)
	s.must(err)
	t.Cleanup(func() {
		if t.Failed() {
			s.logTasks(*job.ID, task.Name)
		}
	})

	s.scaleTo(c, 2)
	// Each host has an agent, so only the pool's nodes could take a third.
	group.Count = new(3)
	if plan, _, err := nomad.Jobs().Plan(job, false, nil); err != nil || len(plan.FailedTGAllocs) == 0 {
		t.Errorf("a third agent would run on a node of the pool: %v", err)
	}
	s.scaleTo(c, 1)
	census, err := harness.Service{Name: *job.ID}.Census(t.Context(), nomad)
	if err != nil || census.Running != len(hosts) || census.Broken > 0 {
		t.Errorf("the agents are %+v: %v", census, err)
	}
	if lock, _, err := nomad.Variables().Read("nomad-autoscaler/lock", nil); err != nil || lock.Lock == nil {
		t.Errorf("no agent holds the lock: %+v, %v", lock, err)
	}

	// Only an agent that was started again, or the standby, can follow the dial now.
	s.killPlugin(agent, c.Driver)
	s.scaleTo(c, 0)
	s.await("both agents run, and one was restarted", func() error { return s.wantRestarts(*job.ID, task.Name, len(hosts), 1) })

	// The script passes Nomad's signal on, so that the leader frees its lock.
	_, _, err = nomad.Jobs().Deregister(*job.ID, false, nil)
	s.must(err)
	s.patience = 30 * time.Second // the lock would expire only after a minute
	s.await("the lock is free", func() error {
		lock, _, err := nomad.Variables().Peek("nomad-autoscaler/lock", nil)
		if lock != nil && lock.Lock != nil {
			return errors.New("it is held")
		}
		return err
	})
}

func (s *stack) wantRestarts(job, task string, running int, restarts uint64) error {
	allocations, _, err := s.nomad.API().Jobs().Allocations(job, true, nil)
	var gotRunning int
	var gotRestarts uint64
	for _, allocation := range allocations {
		if state := allocation.TaskStates[task]; state != nil && state.State == "running" {
			gotRunning, gotRestarts = gotRunning+1, gotRestarts+state.Restarts
		}
	}
	if err == nil && (gotRunning != running || gotRestarts != restarts) {
		return fmt.Errorf("%d run, after %d restarts", gotRunning, gotRestarts)
	}
	return err
}

func (s *stack) logTasks(job, task string) {
	allocations, _, _ := s.nomad.API().Jobs().Allocations(job, true, nil)
	for _, allocation := range allocations {
		if state := allocation.TaskStates[task]; state != nil {
			for _, event := range state.Events {
				s.Logf("%s: %s", allocation.Name, event.DisplayMessage)
			}
		}
		file, err := s.nomad.API().AllocFS().Cat(&api.Allocation{ID: allocation.ID, NodeID: allocation.NodeID}, "alloc/logs/"+task+".stderr.0", nil)
		if err == nil {
			log, _ := io.ReadAll(file)
			file.Close()
			s.Logf("the log of %s:\n%s", allocation.Name, log)
		}
	}
}
