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

	"github.com/nomad-cloud-target/nomad-cloud-target/e2e/harness"
)

var agentBinary, pluginDir string

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are processors. The command line still wins.
	flag.Set("test.parallel", "4")
	flag.Parse()
	if !testing.Short() {
		cleanUp, err := prepare()
		defer cleanUp()
		if err != nil {
			cleanUp()
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	m.Run()
}

// prepare installs the plugin as an operator would.
func prepare() (cleanUp func(), err error) {
	dir, err := os.MkdirTemp("", "e2e")
	cleanUp = func() { os.RemoveAll(dir) }
	if err != nil {
		return cleanUp, err
	}
	if agentBinary, err = harness.FindAgent(); err != nil {
		return cleanUp, err
	}
	pluginDir = filepath.Join(dir, "plugins")
	return cleanUp, runMake("install", "PLUGIN_DIR="+pluginDir, "BINARY="+filepath.Join(dir, "nomad-cloud-target"))
}

func runMake(args ...string) error {
	output, err := exec.Command("make", append([]string{"-C", ".."}, args...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("make %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}
