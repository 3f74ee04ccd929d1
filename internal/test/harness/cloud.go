package harness

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/examples"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// The clouds, by their directories in examples.
const (
	OpenStack = "openstack"
	Exoscale  = "exoscale"
)

// Cloud is a simulator on loopback, whose machines run guests.
type Cloud struct {
	cloudtest.Simulator
	Name, Driver string
	network      *sim.Loopback
}

// StartCloud starts the simulator of OpenStack or Exoscale. Either function may be nil.
func StartCloud(name string, bootTime time.Duration, powerOn, powerOff func(cloudtest.Machine)) (*Cloud, error) {
	c := &Cloud{Name: name, network: &sim.Loopback{}}
	// Power goes soon after it is asked to, so that a stop or a delete that comes too early cuts work short.
	const powerCut = 100 * time.Millisecond
	options := cloudtest.SimOptions{
		Network: c.network, BootTime: bootTime, StopTime: powerCut, DeleteTime: powerCut,
		PowerOn: powerOn, PowerOff: powerOff,
	}
	switch name {
	case OpenStack:
		c.Driver, c.Simulator = "os-nova", novasim.New(options)
	case Exoscale:
		c.Driver, c.Simulator = "exoscale", exosim.New(options)
	default:
		return nil, fmt.Errorf("there is no cloud %q: choose %s or %s", name, OpenStack, Exoscale)
	}
	return c, nil
}

// Example returns one of this cloud's example files. A template goes by its name alone, as in a policy.
func (c *Cloud) Example(path string) string {
	if strings.HasSuffix(path, ".tmpl") {
		path = "templates/" + path
	}
	return examples.Read(c.Name + "/" + path)
}

// ExampleConfig returns the example's agent config, with the simulator's login.
func (c *Cloud) ExampleConfig() *AgentConfig {
	return ParseAgentConfig(c.Example("agent.hcl")).Target(c.Driver, c.AgentConfig())
}

// ExamplePolicy returns the example's policy, with the names that the simulator knows, for any Nomad.
func (c *Cloud) ExamplePolicy() *Policy {
	return c.SecureExamplePolicy().Unset("intro_token")
}

// Err reports what clients have left behind, and each breach of the API's rules.
func (c *Cloud) Err() error {
	var errs []error
	for _, leftover := range c.Leftovers() {
		errs = append(errs, fmt.Errorf("left behind: %s", leftover))
	}
	for _, violation := range c.Violations() {
		errs = append(errs, errors.New(violation))
	}
	return errors.Join(errs...)
}

// Close ends the simulator.
func (c *Cloud) Close() {
	c.network.Close()
	c.Simulator.Close()
}
