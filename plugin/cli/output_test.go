package cli

import (
	"net/http"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// world.run itself fails a test on a secret or an escape in the output.

func TestAnEchoedSecretIsHiddenByEveryCommand(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		for wire, echo := range map[*sim.Wire]string{w.nomad.Wire(): w.env["NOMAD_TOKEN"], w.cloud.Wire(): w.env["JOIN"]} {
			wire.Intercept(func(request sim.Request) sim.Fault {
				if request.Op != sim.OpNodes && request.Op != sim.OpList {
					return sim.Fault{}
				}
				return sim.Fault{Status: http.StatusBadRequest, Body: `{"message": "got ` + echo + `"}`}
			})
			for _, command := range [][]string{{"check"}, {"status"}, {"plan", "-count", "1"}} {
				w.run(command[0], command[1:]...).want(t, exitFailed, "got (hidden)")
				w.run(command[0], append(command[1:], "-json")...).want(t, exitFailed, "got (hidden)")
			}
			wire.Intercept(nil)
		}
	})
}

func TestAJobsNameIsOneLineOfTextAndExactInJSON(t *testing.T) {
	const name = "x\x1b[31m\u009b\nSECOND-LINE"
	onBothClouds(t, func(t *testing.T, w *world) {
		w.join(w.server("a", 0), name)
		w.addRoom()
		w.run("plan", "-count", "0").want(t, exitOK, "x [31m SECOND-LINE")
		type output struct {
			Pools []struct {
				Servers []struct{ Allocations []string }
			}
		}
		got := w.run("status", "-json").want(t, exitOK, `\u009b`)
		if allocation := decode[output](t, got).Pools[0].Servers[0].Allocations[0]; !strings.HasPrefix(allocation, name) {
			t.Errorf("got %q", allocation)
		}
	})
}
