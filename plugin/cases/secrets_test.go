package cases

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// planted begins every secret but the simulator's own password.
const planted = "hush"

const plantedUserData = "#cloud-config\n# hush-literal\njoin: hush-var\nenv: hush-env\nfile: hush-file\n"

func (r *rig) plantSecrets() {
	r.config = with(r.config, keys{"nomad_token": "hush-token", "nomad_http-auth": "agent:hush-basic"})
	r.env["GOSSIP_KEY"] = "hush-env"
	template := strings.NewReplacer(
		"hush-var", "{{.Vars.join}}", "hush-env", `{{env "GOSSIP_KEY"}}`, "hush-file", fmt.Sprintf("{{file %q}}", r.writeFile("hush-file")),
	).Replace(plantedUserData)
	r.set(keys{"user_data_template": r.writeFile(template), "user_data_vars": "join=hush-var"})
}

// fail keeps an error for the search.
func (r *rig) fail(err error) {
	r.t.Helper()
	r.wantError(err)
	r.results = append(r.results, err)
}

func echoing(message string) sim.Fault {
	body, _ := json.Marshal(keys{"message": message})
	return sim.Fault{Status: http.StatusBadRequest, Body: string(body)}
}

func TestNoSecretReachesALogOrAnError(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte(plantedUserData))
	createFails := func(fault sim.Fault) func(*rig) {
		return func(r *rig) {
			r.cloud.Wire().Intercept(always(fault, sim.OpCreate))
			r.fail(r.scale(1))
			r.drive(1, 30*time.Second)
		}
	}
	templateFails := func(template string) func(*rig) {
		return func(r *rig) {
			r.set(keys{"user_data_template": r.writeFile(template)})
			r.tick(10 * time.Second)
			r.fail(r.scale(1))
			r.fail(r.beginAction(dryRunAction(1)).wait())
		}
	}
	onBothCloudsWithEach(t, map[string]func(*rig){
		"an ordinary life": func(r *rig) {
			r.cloud.SetZoneFault(r.cloud.Zones()[0], cloudtest.ZoneSpawnFails)
			if s := r.grow(2)[0]; string(s.UserData) != plantedUserData {
				r.t.Errorf("the secrets did not reach the server: %q", s.UserData)
			}
			r.results = append(r.results, r.beginAction(dryRunAction(4)).wait(), r.scale(0))
		},
		"a wrong password": func(r *rig) {
			r.reload(keys{r.secretKey: "hush-wrong"})
			r.tick(10 * time.Second)
			r.fail(r.scale(1))
		},
		"a misspelt secret key": func(r *rig) {
			r.fail(r.plugin().SetConfig(with(r.config, keys{r.secretKey + "x": "hush-misspelt", "nomad_tokn": "hush-token", "unheard_of": "hush"})))
		},
		"a secret in the policy": func(r *rig) {
			r.set(keys{r.secretKey: "hush-misplaced", "user_data_var": "join=hush-var"})
			r.fail(r.scale(1))
		},
		"malformed user_data_vars": func(r *rig) { r.set(keys{"user_data_vars": "a=hush-one,hush-two"}); r.fail(r.scale(1)) },
		"a password in Nomad's address": func(r *rig) {
			r.reload(keys{"nomad_address": strings.Replace(r.nomad.Address(), "://", "://agent:hush-url@", 1)})
			r.nomad.Wire().Intercept(always(sim.Fault{Drop: true}))
			r.tick(30 * time.Second)
			r.fail(r.scale(1))
		},
		"Nomad refuses the token": func(r *rig) {
			r.nomad.Wire().Intercept(always(sim.Fault{Status: http.StatusForbidden, Body: "ACL token not found"}))
			r.tick(10 * time.Second)
			r.fail(r.scale(1))
		},
		"a login's 400 echoes the password": func(r *rig) {
			r.cloud.Wire().Intercept(always(echoing("cannot use " + r.config[r.secretKey])))
			r.tick(10 * time.Second)
			r.fail(r.scale(1))
		},
		"a 400 echoes the user data":         createFails(echoing("Invalid input for user_data: '" + encoded + "' is too long")),
		"a 400 echoes its start":             createFails(echoing("Invalid user data " + encoded[:60] + "...")),
		"a 400 echoes it decoded":            createFails(echoing("Invalid user data: " + plantedUserData)),
		"a 400 echoes one line of it":        createFails(echoing("Invalid user data at line 3: join: hush-var")),
		"a proxy's 400 echoes the request":   createFails(sim.Fault{Status: http.StatusBadRequest, Body: `<pre>{"user_data": "` + encoded + `"}</pre>`}),
		"a 500 echoes the user data":         createFails(sim.Fault{Status: http.StatusInternalServerError, Body: echoing(encoded).Body}),
		"a template uses a secret as a path": templateFails(`{{file (env "GOSSIP_KEY")}}`),
		"a template ranges over a secret":    templateFails(`{{range .Vars.join}}{{end}}`),
		"a template does not parse":          templateFails(`token: hush-literal {{ "hush-quoted" hush-bare }`),
	}, func(t *testing.T, r *rig, story func(*rig)) {
		r.plantSecrets()
		story(r)
		for _, secret := range []string{planted, r.config[r.secretKey], encoded[20:40]} {
			if said := r.everythingSaid(secret); len(said) > 0 {
				t.Errorf("%q is in %q", secret, said[0])
			}
		}
	})
}

// logins move the cloud's secret to each place that it may come from. They return how a template would read it there.
var logins = map[string]func(r *rig, secret string) (read string){
	"the config": func(r *rig, secret string) string { return fmt.Sprintf("file %q", r.writeFile("key = "+secret)) },
	"the environment": func(r *rig, secret string) string {
		variable := map[string]string{"password": "OS_PASSWORD", "api_secret": "EXOSCALE_API_SECRET"}[r.secretKey]
		delete(r.config, r.secretKey)
		r.env[variable] = secret
		return fmt.Sprintf("env %q", variable)
	},
	"the cloud's own file": func(r *rig, secret string) string {
		var path string
		if r.secretKey == nova.secretKey {
			path = r.writeFile(fmt.Sprintf("clouds: {ours: {auth: {password: %q}}}", secret))
			r.env["OS_CLOUD"], r.env["OS_CLIENT_CONFIG_FILE"] = "ours", path
		} else {
			path = r.writeFile(fmt.Sprintf("[[accounts]]\nname = 'ours'\nkey = %q\nsecret = %q\n", r.config["api_key"], secret))
			r.config["account"], r.config["config_file"] = "ours", path
			delete(r.config, "api_key")
		}
		delete(r.config, r.secretKey)
		return fmt.Sprintf("file %q", path)
	},
}

func TestNoServerIsMadeFromATemplateThatReadsOurLogin(t *testing.T) {
	onBothCloudsWithEach(t, logins, func(t *testing.T, r *rig, move func(*rig, string) string) {
		secret := r.config[r.secretKey]
		read := move(r, secret)
		r.set(keys{"user_data_template": r.writeFile("#!/bin/sh\n{{ " + read + " | base64 }}")})
		r.fail(r.scale(1))
		r.wantError(r.results[0], "line 2", "holds the plugin's own", "give the servers a credential of their own")
		r.wantRequests(0, sim.OpCreate)
		if said := r.everythingSaid(secret); len(said) > 0 {
			t.Errorf("the secret is in %q", said[0])
		}
	})
}

func TestATemplateThatComesToReadOurNomadTokenStopsLaunchesAndNothingElse(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["nomad_token"] = "hush-token"
		included := r.writeFile("harmless")
		r.set(keys{"user_data_template": r.writeFile(fmt.Sprintf("{{ file %q }}", included))})
		r.grow(2)
		if err := os.WriteFile(included, []byte("NOMAD_TOKEN=hush-token"), 0o600); err != nil {
			t.Fatal(err)
		}
		r.forgetRequests()
		r.wantError(r.scale(3), "the plugin's own Nomad token")

		r.set(keys{"min_size": "3", "replace_on_drift": "true", "user_data_vars": "drift=1"})
		r.tick(10 * time.Minute)
		r.wantRequests(0, sim.OpCreate)

		r.set(keys{"min_size": "0"})
		r.drive(1, 10*time.Minute)
		r.wantSize(1)
	})
}

func TestALoginIsHiddenWhenEchoedWhereverItCameFrom(t *testing.T) {
	onBothCloudsWithEach(t, logins, func(t *testing.T, r *rig, move func(*rig, string) string) {
		secret := r.config[r.secretKey]
		move(r, secret)
		r.cloud.Wire().Intercept(always(echoing("no good: "+secret), sim.OpCreate))
		r.fail(r.scale(1))
		r.wantError(r.results[0], "no good: (hidden)")
		r.nomad.Wire().Intercept(always(sim.Fault{Status: http.StatusBadRequest, Body: "no good: " + secret}))
		r.tick(time.Minute)
		if said := r.everythingSaid(secret); len(said) > 0 {
			t.Errorf("the secret is in %q", said[0])
		}
	})
}

func TestShortSecretsAndSingleVariablesAreHiddenWhenEchoed(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.config["nomad_http-auth"], r.env["PIN"] = "agent:hush1", "hush2"
		r.set(keys{
			"user_data_template": r.writeFile(`join {{ env "PIN" }} {{ .Vars.pin }} {{ .Vars.key }}`),
			"user_data_vars":     "pin=hush3,key=hush-gossip",
		})
		r.cloud.Wire().Intercept(always(echoing("no good: hush1 hush2 hush3 hush-gossip"), sim.OpCreate))
		r.fail(r.scale(1))
		r.wantError(r.results[0], "no good: (hidden) (hidden) (hidden) (hidden)")
		if said := r.everythingSaid(planted); len(said) > 0 {
			t.Errorf("a secret is in %q", said[0])
		}
	})
}
