package openstack

import (
	"net/http"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/redact"
)

func TestARefusalKeepsItsKindWhenItsWordsAreHidden(t *testing.T) {
	secrets := new(redact.Filter)
	secrets.Sent("exceeded")
	err := request{service: nova}.refusal(http.StatusForbidden, []byte(`{"message": "Quota exceeded for cores"}`), secrets)
	wantError(t, err, cloud.ErrQuota, "Quota (hidden) for cores")
}
