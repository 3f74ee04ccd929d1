package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// The other tests count on the harness to see this.
func TestHarnessSeesWorkCutShort(t *testing.T) {
	t.Parallel()
	s := newStack(t, nomadtest.Options{})
	guests := harness.NewGuests(s.nomad)
	defer guests.Close()
	machine := cloudtest.Machine{ID: "1", Name: "one", Hostname: "one", UserData: []byte(s.read("testdata/user-data.gotxt"))}
	guests.PowerOn(machine)
	web := harness.Service{Name: "web", Count: 1, MemoryMB: 64}
	s.run(web)

	guests.PowerOff(machine)
	if err := guests.Err(); err == nil || !strings.Contains(err.Error(), "web.web[0] was cut short") {
		t.Errorf("the guests report %v", err)
	}
	s.await("a watch on the service fails", func() error {
		if web.Watch(t.Context(), s.nomad.API())() == nil {
			return errors.New("it passes")
		}
		return nil
	})
}
