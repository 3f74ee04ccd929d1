package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// TestCommandsThatAct gives each command to the binary. The agent is killed between each request and its end.
func TestCommandsThatAct(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	c := s.startCloud(harness.OpenStack)
	options := example(c, c.ExamplePolicy().FollowDial().Pace(time.Second, time.Millisecond))
	options.Config.Target(c.Driver, map[string]string{"state_path": "pools"})
	agent := s.startAgent(options)
	restart := func() {
		agent.Close()
		agent = s.startAgent(options)
	}
	desk := s.workspace(options)
	desk.env = append(desk.env, "USER=ann")
	command := func(exitCode int, line string, texts ...string) {
		t.Helper()
		got := build{plugins: pluginDir}.run(t, desk, line+" -config agent.hcl")
		t.Logf("%s: %s", line, got)
		if got.exitCode != exitCode {
			t.Fatalf("want the exit code %d", exitCode)
		}
		for _, text := range texts {
			if !strings.Contains(got.stdout+got.stderr, text) {
				t.Fatalf("it does not say %q", text)
			}
		}
	}
	wantCreates := func(n int) {
		t.Helper()
		if got := len(c.Wire().Requests(sim.OpCreate)); got != n {
			t.Fatalf("%d servers were created, want %d", got, n)
		}
	}
	const wait = " -yes -timeout 3m"

	s.scaleTo(c, 2)
	s.awaitJoinMarks(c)
	bad, kept := c.Machines()[0].Name, c.Machines()[1].Name

	command(0, "pause -pool workers -why maintenance")
	command(2, "replace "+bad, "add -yes")
	command(0, "replace -yes "+bad, "it has to wait: the pool is paused by ann@")
	command(0, "protect -yes "+kept)
	s.dial.Set(3)
	restart()
	s.awaitLine(&agent.Log, "no-op", "paused by ann@")
	command(0, "status", "paused by ann@", "(maintenance)", "protected")
	wantCreates(2)

	agent.Close()
	s.dial.Set(2)
	command(0, "resume -pool workers")
	restart()
	command(0, "replace "+bad+wait, bad+": it is gone")
	s.scaleTo(c, 2)
	wantCreates(3)

	agent.Close()
	command(1, "retire -yes "+kept, "run unprotect first")
	command(0, "unprotect -yes "+kept)
	command(0, "retire -yes "+kept, "The count goes from 2 to 1")
	s.dial.Set(1)
	restart()
	s.scaleTo(c, 1)
	if c.Machines()[0].Name == kept {
		t.Fatalf("another server went in the place of %s", kept)
	}

	command(0, "empty -pool workers"+wait, "it is gone")
	restart()
	s.awaitLine(&agent.Log, "no-op", "held empty by ann@")
	wantCreates(3)
	command(0, "resume -pool workers")
	s.scaleTo(c, 1)
}
