package cloud_test

import (
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

func TestInstanceName(t *testing.T) {
	const random = "0b6f7c1e-52d4-4a4e-9d0a-3f1c2b7e8a90"
	wantEqual(t, "with a prefix", cloud.PoolSpec{NamePrefix: "worker-"}.InstanceName(random), "worker-0b6f7c1e-52d4")
	wantEqual(t, "fixed", cloud.PoolSpec{FixedName: "worker"}.InstanceName(random), "worker")
}
