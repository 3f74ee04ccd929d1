package plugin

import (
	"os"
	"runtime/debug"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/nomad-autoscaler/plugins"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// Launched reports whether an agent started this process, and not a person.
func Launched() bool { return os.Getenv(plugins.Handshake.MagicCookieKey) != "" }

// Serve answers the agent that started this process, and returns when the agent is done with it or is gone.
func Serve(driver cloud.Driver, drivers []cloud.Driver) {
	if os.Getenv("GOGC") == "" {
		// The agent and its plugin often share 128 MB, and have CPU to spare.
		debug.SetGCPercent(50)
	}
	parent := os.Getppid()
	served := make(chan struct{})
	go func() {
		defer close(served)
		plugins.Serve(func(log hclog.Logger) any {
			return New(Options{Driver: driver, Drivers: drivers, Log: log, Getenv: os.Getenv})
		})
	}()
	// An agent that is killed leaves its plugin running, where it would work against the next one.
	for tick := time.Tick(time.Second / 2); os.Getppid() == parent; {
		select {
		case <-served:
			return
		case <-tick:
		}
	}
}
