package exoscale_test

import (
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/exoscale"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/exosim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestContract(t *testing.T) {
	cloudtest.RunSimulated(t, exoscale.Driver(), func(options cloudtest.SimOptions) cloudtest.Simulator {
		return exosim.New(options)
	})
}

func TestContractOverSockets(t *testing.T) {
	network := &sim.Loopback{}
	defer network.Close()
	simulator := exosim.New(cloudtest.SimOptions{Network: network})
	defer simulator.Close()
	cloudtest.Run(t, cloudtest.Simulated(exoscale.Driver(), simulator, nil))
}
