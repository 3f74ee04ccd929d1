// Package e2e tests the real binary under the real Autoscaler agent, with a real Nomad.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
)

var agentBinary, scratch, pluginDir string

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are processors. The command line still wins.
	flag.Set("test.parallel", "4")
	flag.Parse()
	if testing.Short() {
		m.Run()
		return
	}
	err := prepare()
	if err == nil {
		m.Run()
	}
	os.RemoveAll(scratch)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// prepare installs the plugin as an operator would.
func prepare() (err error) {
	if agentBinary, err = harness.FindAgent(); err != nil {
		return err
	}
	if scratch, err = os.MkdirTemp("", "e2e"); err != nil {
		return err
	}
	pluginDir = filepath.Join(scratch, "plugins")
	return runMake("install", "PLUGIN_DIR="+pluginDir, "BINARY="+filepath.Join(scratch, "nomad-cloud-target"))
}

func runMake(args ...string) error {
	output, err := exec.Command("make", append([]string{"-C", ".."}, args...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("make %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}
