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
	"syscall"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

const (
	bootTime     = 2 * time.Second
	scaleInAfter = 2 * time.Second
	patience     = 5 * time.Minute
	template     = "cloud-init.yaml.tmpl"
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
	if v.cloud, err = harness.StartCloud(cloudName, bootTime, guests.PowerOn, guests.PowerOff); err != nil {
		return err
	}
	defer v.cloud.Close()
	policy := v.cloud.ExamplePolicy().Pace(2*time.Second, time.Second).
		Set(map[string]string{"scale_in_after": scaleInAfter.String(), "node_resources": harness.NodeResources})
	v.agent, err = harness.StartAgent(ctx, harness.AgentOptions{
		Binary: agentBinary, PluginDir: pluginDir, NomadAddress: v.nomad.Address(), Config: v.cloud.ExampleConfig(),
		Policies: []*harness.Policy{policy},
		Files:    map[string]string{template: v.cloud.Example(template)},
	})
	if err != nil {
		return err
	}
	defer v.agent.Close()
	fmt.Printf("The policy is examples/%s/policies/workers.hcl, which sizes the pool from the work.\n", cloudName)
	fmt.Printf("Here a node goes once it has been unneeded for %s, not 10 minutes.\n", scaleInAfter)
	fmt.Println("Each server boots a real Nomad client from its rendered user data, with the 1024 MB that node_resources declares.")

	if err := play(ctx, v); err != nil {
		return errors.Join(err, guests.Err(), fmt.Errorf("the agent's log:\n%s", &v.agent.Log))
	}
	if err := errors.Join(guests.Err(), v.cloud.Err()); err != nil {
		return err
	}
	fmt.Printf("\nRight, in %s: one round bought 4 servers in three zones, the service kept running and stayed on 2 of them,\n", v.elapsed())
	fmt.Println("the pool went back to 0, no allocation was cut short, and nothing was left behind in the cloud or in Nomad.")
	return nil
}
