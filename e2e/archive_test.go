package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

var buildArchive = sync.OnceValue(func() error {
	return runMake("dist", "VERSION=e2e", "DIST_DIR="+scratch, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
})

// archive returns the path of what `make dist` builds for this machine.
func (s *stack) archive() string {
	s.Helper()
	s.must(buildArchive())
	return filepath.Join(scratch, "nomad-cloud-target_e2e_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz")
}

// publicDir returns a directory with a short path, which every user can enter.
func (s *stack) publicDir() string {
	s.Helper()
	dir, err := os.MkdirTemp("/tmp", "public")
	s.must(err)
	s.Cleanup(func() { os.RemoveAll(dir) })
	s.must(os.Chmod(dir, 0o755))
	return dir
}

// publicAgent returns a copy of the agent that every user can run.
func (s *stack) publicAgent() string {
	s.Helper()
	path := filepath.Join(s.publicDir(), "nomad-autoscaler")
	s.command("install", "-m", "755", agentBinary, path)
	return path
}

func (s *stack) command(name string, args ...string) {
	s.Helper()
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		s.Fatalf("%s %v: %v\n%s", name, args, err, output)
	}
}

func TestArchiveWorksForAUserWhoIsNotRoot(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	dir := s.publicDir()
	s.command("tar", "-xzpf", s.archive(), "-C", dir)

	nova, exoscale := s.startCloud(harness.OpenStack), s.startCloud(harness.Exoscale)
	options := bothDrivers(nova, exoscale)
	options.Binary, options.PluginDir = s.publicAgent(), dir
	if os.Geteuid() == 0 {
		const nobody = 65534
		options.User = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	s.startAgent(options)
	s.scaleBothTo(nova, exoscale, 1)
}
