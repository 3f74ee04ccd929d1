package openstack_test

import (
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/openstack"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/openstack/novasim"
)

func TestContract(t *testing.T) {
	cloudtest.RunSimulated(t, openstack.Driver(), func(options cloudtest.SimOptions) cloudtest.Simulator { return novasim.New(options) })
}
