//go:build exoscale

package exoscale_test

import (
	"cmp"
	"os"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/exoscale"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

// TestContractOnExoscale makes four small instances and two elastic IPs, which are billed, and removes them.
// EXOSCALE_TEST_ZONES, _INSTANCE_TYPE and _TEMPLATE change what it launches. EXOSCALE_TEST_PRIVATE_NETWORK
// and EXOSCALE_TEST_REVERSE_DNS add those attachments.
func TestContractOnExoscale(t *testing.T) {
	if os.Getenv("EXOSCALE_API_KEY") == "" || os.Getenv("EXOSCALE_API_SECRET") == "" {
		t.Fatal("this test needs an Exoscale account, and launches instances there: set EXOSCALE_API_KEY and EXOSCALE_API_SECRET")
	}
	cloudtest.Run(t, cloudtest.Subject{
		Driver: exoscale.Driver(),
		Getenv: os.Getenv,
		Policy: map[string]string{
			"zones":         cmp.Or(os.Getenv("EXOSCALE_TEST_ZONES"), os.Getenv("EXOSCALE_ZONE"), "ch-gva-2,de-fra-1"),
			"instance_type": cmp.Or(os.Getenv("EXOSCALE_TEST_INSTANCE_TYPE"), "standard.tiny"),
			"template_name": cmp.Or(os.Getenv("EXOSCALE_TEST_TEMPLATE"), "Linux Ubuntu 24.04 LTS 64-bit"),
			"disk_size":     "10",
		},
		AttachmentPolicy: map[string]string{
			"elastic_ip":       "true",
			"private_networks": os.Getenv("EXOSCALE_TEST_PRIVATE_NETWORK"),
			"reverse_dns":      os.Getenv("EXOSCALE_TEST_REVERSE_DNS"),
		},
	})
}
