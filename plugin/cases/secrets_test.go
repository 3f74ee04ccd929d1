package cases

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/sim"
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
