package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

var awaitSilence = flag.Bool("await-silence", false, "wait the three minutes that status may take to notice a dead plugin")

var parentLine = regexp.MustCompile(`(?m)^PPid:\s*(\d+)$`)

// killPlugin kills the plugin of this name, under the agent that runs from the test's own copy of the program.
func (s *stack) killPlugin(agentCopy, name string) {
	s.Helper()
	programOf := func(pid string) string {
		commandLine, _ := os.ReadFile(filepath.Join("/proc", pid, "cmdline")) // a process may have ended meanwhile
		program, _, _ := strings.Cut(string(commandLine), "\x00")
		return program
	}
	processes, err := os.ReadDir("/proc")
	s.must(err)
	for _, process := range processes {
		status, _ := os.ReadFile(filepath.Join("/proc", process.Name(), "status"))
		parent := parentLine.FindSubmatch(status)
		if parent != nil && programOf(string(parent[1])) == agentCopy && filepath.Base(programOf(process.Name())) == name {
			pid, err := strconv.Atoi(process.Name())
			s.must(err)
			s.must(syscall.Kill(pid, syscall.SIGKILL))
			return
		}
	}
	s.Fatalf("the agent has no plugin %s", name)
}

func TestStrictStatusNoticesAPluginThatDiesUnderALiveAgent(t *testing.T) {
	if !*awaitSilence {
		t.Skip("it takes three minutes; give -await-silence")
	}
	t.Parallel()
	for _, name := range []string{"os-nova", "nomad-demand"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStack(t, nomadtest.Options{})
			options := byDemand(s.startCloud(harness.OpenStack), time.Hour)
			options.Binary = s.publicAgent()
			files := s.workspace(options)
			says := func(exitCode int, phrase string) func() error {
				return func() error {
					got := build{plugins: pluginDir}.run(t, files, "status -strict -config agent.hcl")
					if got.exitCode != exitCode || !strings.Contains(got.stdout, phrase) {
						time.Sleep(2 * time.Second)
						return fmt.Errorf("%s", got)
					}
					return nil
				}
			}
			agent := s.startAgent(options)
			s.awaitTicks(agent, 1)
			s.await("status sees the plugin", says(0, "The plugin wants 0"))

			s.killPlugin(options.Binary, name)
			s.patience = 3 * time.Minute
			s.await("status fails", says(1, "no heartbeat"))
			select {
			case <-agent.Exited():
				t.Error("the agent has ended too")
			default:
			}
		})
	}
}
