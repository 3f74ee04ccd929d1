// Command demo has the real Autoscaler agent and a real Nomad scale a simulated cloud, under the example policy.
// It exits 0 only if the pool did what it should. Run it with `make demo`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain/nomadtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/e2e/harness"
)

const (
	bootTime = 2 * time.Second
	patience = 5 * time.Minute
	template = "cloud-init.yaml.tmpl"
)

func main() {
	cloud := flag.String("cloud", harness.OpenStack, "the cloud to simulate: openstack or exoscale")
	plugin := flag.String("plugin", "bin/nomad-cloud-target", "the plugin's binary")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *cloud, *plugin)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case interrupted:
		fmt.Println("\nInterrupted. All that the demo started has been stopped.")
		os.Exit(130)
	case err != nil:
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, cloudName, plugin string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	agentBinary, err := harness.FindAgent()
	if err != nil {
		return err
	}
	pluginDir, err := os.MkdirTemp("", "plugins")
	if err != nil {
		return err
	}
	defer os.RemoveAll(pluginDir)
	if err := harness.PluginDir(pluginDir, plugin); err != nil {
		return err
	}

	v := &view{began: time.Now()}
	fmt.Printf("Starting a Nomad server, a simulator of %s and the Autoscaler agent, all on loopback.\n", cloudName)
	if v.nomad, err = nomadtest.Start(ctx, nomadtest.Options{HeartbeatGrace: 10 * time.Second}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, v.nomad.Close()) }()
	guests := harness.NewGuests(v.nomad)
	defer guests.Close()
	if v.cloud, err = harness.StartCloud(cloudName, bootTime, guests); err != nil {
		return err
	}
	defer v.cloud.Close()
	// The oldest nodes are the busiest here, so retiring them first gives the drains some work to move.
	policy := v.cloud.ExamplePolicy().Pace(2*time.Second, 2*time.Second).Set(map[string]string{"node_selector_strategy": "oldest_create_index"})
	v.agent, err = harness.StartAgent(ctx, harness.AgentOptions{
		Binary: agentBinary, PluginDir: pluginDir, NomadAddress: v.nomad.Address(), Config: v.cloud.ExampleConfig(),
		Policies: []*harness.Policy{policy},
		Files:    map[string]string{template: v.cloud.Example(template)},
	})
	if err != nil {
		return err
	}
	defer v.agent.Close()
	fmt.Printf("The policy is examples/%s/policies/workers.hcl, which keeps 70%% of the memory allocated.\n", cloudName)
	fmt.Println("Here it runs at a faster pace, and retires the oldest nodes first.")
	fmt.Println("Each server boots a real Nomad client, with 1024 MB, from its rendered user data.")

	if err := play(ctx, v); err != nil {
		return errors.Join(err, guests.Err(), fmt.Errorf("the agent's log:\n%s", &v.agent.Log))
	}
	if err := errors.Join(guests.Err(), v.cloud.Err()); err != nil {
		return err
	}
	fmt.Printf("\nRight, in %s: the pool went from 0 to 4 servers in three zones and back to 2, the job kept running,\n", v.elapsed())
	fmt.Println("no allocation was cut short, and nothing was left behind in the cloud or in Nomad.")
	return nil
}

func play(ctx context.Context, v *view) error {
	nomad := v.nomad.API()
	v.service = harness.Service{Name: "web", MemoryMB: 200, StopTime: time.Second}
	for _, scene := range []struct {
		title       string
		allocations int
		zones       []int // the servers in each, once the policy is content
	}{
		{"The pool is empty, and a job asks for 2 allocations of 200 MB", 2, []int{1}},
		{"Demand rises to 12 allocations", 12, []int{1, 1, 2}},
		{"Demand falls to 4 allocations", 4, []int{1, 1}},
	} {
		v.heading(scene.title)
		kept := v.service
		kept.Count = min(kept.Count, scene.allocations)
		v.service.Count = scene.allocations
		if err := v.service.Submit(ctx, nomad); err != nil {
			return err
		}
		servers := 0
		for _, count := range scene.zones {
			servers += count
		}
		verdict := kept.Watch(ctx, nomad)
		err := v.follow(ctx, func() error {
			return errors.Join(v.service.Deployed(ctx, nomad), harness.Settled(ctx, nomad, v.cloud, harness.WorkerClass, servers))
		})
		if err := errors.Join(err, verdict()); err != nil {
			return err
		}
		if err := v.table(ctx); err != nil {
			return err
		}
		if got := harness.ZoneSizes(v.cloud); !slices.Equal(got, scene.zones) {
			return fmt.Errorf("the zones hold %v servers, and should hold %v", got, scene.zones)
		}
	}
	return nil
}
