package openstack_test

import (
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/openstack"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
)

func TestContract(t *testing.T) {
	cloudtest.RunSimulated(t, openstack.Driver(), func(options cloudtest.SimOptions) cloudtest.Simulator { return novasim.New(options) })
}
