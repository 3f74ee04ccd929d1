package novasim

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// TestAwkwardReplies pins the corners that a correct client passes without showing them.
func TestAwkwardReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(cloudtest.SimOptions{Network: &sim.InProcess{}, BootTime: time.Second, DeleteTime: time.Second})
		defer s.Close()
		s.tokens["token"] = grant{expires: time.Now().Add(tokenLife)}
		want := func(method, path, body string, status int, has, lacks string) {
			t.Helper()
			request, reply := httptest.NewRequest(method, computePath+path, strings.NewReader(body)), httptest.NewRecorder()
			request.Header.Set("X-Auth-Token", "token")
			request.Header.Set("OpenStack-API-Version", "compute 2.52")
			s.Handler().ServeHTTP(reply, request)
			if text := reply.Body.String(); reply.Code != status || !strings.Contains(text, has) || lacks != "" && strings.Contains(text, lacks) {
				t.Errorf("%s %s: got %d %s, want %d with %q and without %q", method, path, reply.Code, text, status, has, lacks)
			}
		}
		create := func(zone, userData string) string {
			return string(encode(object{"server": object{"name": "new", "imageRef": s.images[0].ID, "flavorRef": idOf(flavors[0].Name),
				"networks": []object{{"uuid": idOf(private.name)}}, "availability_zone": zone, "tags": []string{zone}, "user_data": userData}}))
		}
		want("POST", "/servers", create("az1", "not base64!"), http.StatusBadRequest, "not base64!", "")

		s.SetZoneFault("az2", cloudtest.ZoneFull)
		s.SetZoneFault("az3", cloudtest.ZoneSpawnFails)
		want("POST", "/servers", create("az2", ""), http.StatusAccepted, "adminPass", "status")
		want("POST", "/servers", create("az3", ""), http.StatusAccepted, "adminPass", "status")
		time.Sleep(2 * time.Second)
		unscheduled := "/servers/" + s.Machines()[0].ID
		want("GET", "/servers/detail?tags=AZ2", "", http.StatusOK, `"ERROR"`, "fault")
		want("GET", unscheduled, "", http.StatusOK, noValidHost, "")
		want("POST", unscheduled+"/metadata", `{"metadata":{"a":"b"}}`, http.StatusConflict, "vm_state error", "")
		want("GET", "/servers/detail?tags=az3", "", http.StatusOK, `"OS-EXT-AZ:availability_zone":""`, "")
		want("GET", "/servers/detail?limit=2", "", http.StatusOK, `"next"`, "")
		want("GET", "/limits", "", http.StatusOK, `"totalInstancesUsed":2`, "")

		running := "/servers/" + s.AddMachine(cloudtest.Machine{}).ID
		want("DELETE", running, "", http.StatusNoContent, "", "")
		want("GET", running, "", http.StatusOK, `"status":"ACTIVE"`, `"OS-EXT-STS:task_state":null`)

		want("GET", "/servers/detail?metadata=a", "", http.StatusOK, `"new"`, "")
		if got := s.Violations(); len(got) != 1 {
			t.Errorf("got the violations %q, want one for the ignored filter", got)
		}
	})
}

func TestHostname(t *testing.T) {
	for name, want := range map[string]string{
		"Pool_A-01": "pool-a-01", "_a.b c!_": "a-b-c", strings.Repeat("a", 62) + "!unique": strings.Repeat("a", 62),
	} {
		if got := hostname(name); got != want+".novalocal" {
			t.Errorf("the host name of %q is %q, want %q", name, got, want+".novalocal")
		}
	}
}
