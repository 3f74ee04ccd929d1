package cases

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestAJobsNameGivesOnePlainLogLine(t *testing.T) {
	const name = "x\x1b[31m\nSECOND-LINE"
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"max_age": "20m"})
		s := r.grow(2)
		r.run(s[0], nomadsim.JobSpec{ID: name, Meta: keys{"autoscaler.protected": "true"}})
		r.run(s[1], nomadsim.JobSpec{ID: name + "2", Type: nomadsim.Batch})
		r.drive(2, 40*time.Minute)
		r.drive(0, time.Minute)
		r.wantLogged("SECOND-LINE")
		for _, said := range r.everythingSaid("SECOND-LINE") {
			if strings.ContainsAny(strings.TrimSuffix(said, "\n"), "\x1b\n") {
				t.Errorf("raw control characters in %q", said)
			}
		}
	})
}

// echoingProxy stands between the plugin and the network, and may change each reply.
type echoingProxy struct {
	next http.RoundTripper
	edit func(request *http.Request, body []byte) []byte
}

func (p echoingProxy) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := p.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	edited := *response
	edited.Body, edited.ContentLength = io.NopCloser(bytes.NewReader(p.edit(request, body))), -1
	return &edited, err
}

// echoHeader puts the request's header in the place of ECHO in each reply.
func (r *rig) echoHeader(name string) {
	r.plugin().network = echoingProxy{r.plugin().network, func(request *http.Request, body []byte) []byte {
		return bytes.ReplaceAll(body, []byte("ECHO"), []byte(request.Header.Get(name)))
	}}
}

// quoteInFaults replaces the message of each server's fault.
func (r *rig) quoteInFaults(text string) {
	message := regexp.MustCompile(`("fault":\s*\{[^}]*"message":\s*")[^"]*`)
	r.plugin().network = echoingProxy{r.plugin().network, func(_ *http.Request, body []byte) []byte {
		return message.ReplaceAll(body, []byte("${1}"+text))
	}}
}

// wantHidden checks that the echo was passed on, with no secret in it.
func (r *rig) wantHidden(echo string) {
	r.t.Helper()
	if said := r.everythingSaid(planted); len(said) > 0 {
		r.t.Errorf("a secret is in %q", said[0])
	}
	if len(r.everythingSaid(echo)) == 0 {
		r.t.Errorf("nothing holds %q", echo)
	}
}

func TestNomadsCredentialsEchoedByAProxyAreHidden(t *testing.T) {
	type story struct{ header, padding, want string }
	onBothCloudsWithEach(t, map[string]story{
		"the token":                {"X-Nomad-Token", "", "got (hidden)"},
		"the token, cut short":     {"X-Nomad-Token", strings.Repeat("-", 170), "got (hidden)"},
		"the basic authentication": {"Authorization", "", "got Basic (hidden)"},
	}, func(t *testing.T, r *rig, s story) {
		r.plantSecrets()
		r.config["nomad_token"] = "hush2a7e-91b4-4d38-a6e1-3c7d08b9f264"
		r.echoHeader(s.header)
		r.nomad.Wire().Intercept(always(sim.Fault{Status: http.StatusBadRequest, Body: s.padding + "got ECHO"}))
		r.tick(time.Minute)
		r.fail(r.scale(1))
		r.wantHidden(s.want)
	})
}

func TestKeystonesTokenEchoedByAProxyIsHidden(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.echoHeader("X-Auth-Token")
		r.cloud.Wire().Intercept(always(echoing("got ECHO, which is bad"), sim.OpList))
		r.tick(time.Minute)
		r.fail(r.scale(1))
		r.wantHidden("got (hidden), which")
	})
}

func TestAValueOfTheUserDataEchoedByACreateIsHidden(t *testing.T) {
	onBothCloudsWithEach(t, map[string]string{"from env": "hush-env", "from a file": "hush-file"}, func(t *testing.T, r *rig, value string) {
		r.plantSecrets()
		r.cloud.Wire().Intercept(always(echoing("cannot parse '"+value+"'"), sim.OpCreate))
		r.fail(r.scale(1))
		r.wantHidden("cannot parse '(hidden)'")
	})
}

func TestALineOfTheUserDataInAServersFaultIsHidden(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.plantSecrets()
		r.cloud.SetZoneFault(r.cloud.Zones()[0], cloudtest.ZoneSpawnFails)
		r.quoteInFaults("bad line: join: hush-var")
		r.grow(3)
		r.wantHidden("bad line: (hidden)")
	})
}

func TestAFaultThatANewProcessFindsIsHiddenToo(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.plantSecrets()
		r.set(keys{r.zonesKey: r.cloud.Zones()[0]})
		r.cloud.SetZoneFault(r.cloud.Zones()[0], cloudtest.ZoneSpawnFails)
		r.dieAtWrite(1)
		r.beginScale(1)
		pass(time.Minute)
		r.restart()
		r.quoteInFaults("bad line: join: hush-var")
		r.tick(time.Minute)
		r.wantHidden("bad line: (hidden)")
	})
}

func TestNamesThatATemplateAlsoHoldsAreStillLogged(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.env["POOL"] = "gpu-workers"
		r.set(keys{"pool_name": "gpu-workers", "user_data_template": r.writeFile("#!/bin/sh\ncat <<END\n{{.Name}}\n{{env \"POOL\"}}\nEND\n")})
		r.mustScale(1)
		r.wantLogged("pool=gpu-workers", r.policy["name_prefix"])
		if said := r.everythingSaid("(hidden)"); len(said) > 0 {
			t.Errorf("a name is hidden in %q", said[0])
		}
	})
}

func TestMalformedCredentialsAreNeverQuoted(t *testing.T) {
	withLogin := func(url, login string) string { return strings.Replace(url, "://", "://"+login+"@", 1) }
	onBothCloudsWithEach(t, map[string]func(*rig) keys{
		"a password in the cloud's URL": func(r *rig) keys {
			r.cloud.Wire().Intercept(always(sim.Fault{Drop: true}))
			if url := r.config["auth_url"]; url != "" {
				return keys{"auth_url": withLogin(url, "me:hush-url")}
			}
			return keys{"api_endpoint": withLogin(r.config["api_endpoint"], "me:hush-url")}
		},
		"a bad escape in Nomad's URL": func(r *rig) keys { return keys{"nomad_address": withLogin(r.nomad.Address(), "me:hush%zz")} },
		"a slash in Nomad's password": func(r *rig) keys { return keys{"nomad_address": withLogin(r.nomad.Address(), "me:hush/x")} },
		"a token with a line break":   func(*rig) keys { return keys{"nomad_token": "hush\ntoken"} },
		"basic auth with no colon":    func(*rig) keys { return keys{"nomad_http-auth": "hush-basic"} },
		"a secret with a line break":  func(r *rig) keys { return keys{r.secretKey: "hush\nsecret"} },
		"a 401 that echoes the password": func(r *rig) keys {
			r.cloud.Wire().Intercept(always(sim.Fault{Status: http.StatusUnauthorized, Body: echoing("bad password hush-password").Body}))
			return keys{r.secretKey: "hush-password"}
		},
	}, func(t *testing.T, r *rig, spoil func(*rig) keys) {
		r.results = append(r.results, r.plugin().SetConfig(with(r.config, spoil(r))))
		r.tick(time.Minute)
		r.results = append(r.results, r.scale(1))
		if said := r.everythingSaid(planted); len(said) > 0 {
			t.Errorf("a secret is in %q", said[0])
		}
	})
}
