package openstack

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

var alice = novasim.User{Name: "alice", Domain: "People", Password: " 0123 #pw", Project: "batch", ProjectDomain: "Teams"}

func writeFile(t testing.TB, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	must(t, os.MkdirAll(folder, 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (f *fixture) login(config, env keys) error {
	f.Helper()
	session, problems := connect(f, f.network, nil, config, env)
	if err := problems.Err(); err != nil {
		return err
	}
	return session.Login(f.Context())
}

func TestLogin(t *testing.T) {
	const password = "novasim-password"
	demo := keys{"OS_USERNAME": "demo", "OS_PASSWORD": password, "OS_PROJECT_NAME": "demo"}
	openrc := keys{"OS_USERNAME": "alice", "OS_PASSWORD": alice.Password, "OS_PROJECT_NAME": "batch",
		"OS_USER_DOMAIN_NAME": "People", "OS_PROJECT_DOMAIN_NAME": "Teams"}
	credential := keys{"OS_APPLICATION_CREDENTIAL_ID": novasim.CredentialID, "OS_APPLICATION_CREDENTIAL_SECRET": novasim.CredentialSecret}
	for name, test := range map[string]struct {
		config, env keys
		user        string
	}{
		"no domain":           {nil, demo, "demo"},
		"domains that differ": {nil, openrc, "alice"},
		"redundant variables": {nil, merged(openrc, keys{"OS_PROJECT_ID": "batch", "OS_TENANT_NAME": "batch", "OS_USER_DOMAIN_ID": "people",
			"OS_PROJECT_DOMAIN_ID": "teams", "OS_DOMAIN_NAME": "Default", "OS_AUTH_TYPE": "v3password", "OS_ENDPOINT_TYPE": "publicURL"}), "alice"},
		"domains by name and ID in the config": {keys{"user_domain_name": "People", "project_domain_id": "teams"},
			merged(openrc, keys{"OS_USER_DOMAIN_NAME": "", "OS_PROJECT_DOMAIN_NAME": ""}), "alice"},
		"one domain over the common one": {keys{"user_domain_id": "people", "domain_id": "teams"},
			merged(openrc, keys{"OS_USER_DOMAIN_NAME": "", "OS_PROJECT_DOMAIN_NAME": ""}), "alice"},
		"a user ID beside a name":    {nil, merged(openrc, keys{"OS_USER_ID": "alice"}), "alice"},
		"OS_TENANT_NAME":             {nil, merged(demo, keys{"OS_PROJECT_NAME": "", "OS_TENANT_NAME": "demo"}), "demo"},
		"OS_TENANT_ID":               {nil, merged(demo, keys{"OS_PROJECT_NAME": "", "OS_TENANT_ID": "demo"}), "demo"},
		"OS_DEFAULT_DOMAIN":          {nil, merged(openrc, keys{"OS_PROJECT_DOMAIN_NAME": "", "OS_DEFAULT_DOMAIN": "teams"}), "alice"},
		"saved on Windows":           {nil, keys{"OS_USERNAME": "demo\r", "OS_PASSWORD": password + "\r", "OS_PROJECT_NAME": "demo\r"}, "demo"},
		"a password in a heredoc":    {keys{"password": password + "\n"}, demo, "demo"},
		"a region in another case":   {keys{"region_name": "regionone"}, demo, "demo"},
		"a credential":               {nil, credential, "demo"},
		"a credential and a project": {keys{"project_name": "demo", "domain_name": "Default"}, merged(credential, keys{"OS_PROJECT_ID": "demo"}), "demo"},
		"a credential by name": {keys{"application_credential_name": novasim.CredentialName, "username": "demo",
			"application_credential_secret": novasim.CredentialSecret}, nil, "demo"},
		"a credential chosen by auth type": {nil, merged(openrc, credential, keys{"OS_AUTH_TYPE": "v3applicationcredential"}), "demo"},
		"a credential in the config over a password": {keys{"application_credential_id": novasim.CredentialID,
			"application_credential_secret": novasim.CredentialSecret}, merged(openrc, keys{"OS_AUTH_TYPE": "password"}), "demo"},
		"only the password in the environment": {keys{"username": "demo", "project_name": "demo", "domain_name": "Default"},
			keys{"OS_PASSWORD": password}, "demo"},
		"names in the config over IDs in the environment": {keys{"username": "demo", "password": password, "project_name": "demo", "domain_name": "Default"},
			merged(openrc, keys{"OS_USER_ID": "alice", "OS_PROJECT_ID": "batch"}), "demo"},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(f *fixture) {
				f.sim.AddUser(alice)
				must(f, f.login(test.config, merged(test.env, keys{"OS_AUTH_URL": f.config["auth_url"]})))
				same(f, "logins", f.sim.Logins(), []string{test.user})
			})
		})
	}
}

func TestAuthURLSpellings(t *testing.T) {
	simulated(t, func(f *fixture) {
		root := strings.TrimSuffix(f.config["auth_url"], "/v3")
		for _, suffix := range []string{"", "/", "/v3/", "/v2.0", "/v3/auth/tokens"} {
			must(f, f.login(merged(f.config, keys{"auth_url": root + suffix}), nil))
		}
	})
}

func TestLoginWithAToken(t *testing.T) {
	simulated(t, func(f *fixture) {
		held, err := f.provider().(*provider).token(f.Context(), nil)
		must(f, err)
		session, problems := connect(f, f.network, nil, nil, keys{"OS_AUTH_URL": f.config["auth_url"], "OS_TOKEN": held.client.TokenID, "OS_PROJECT_NAME": "demo"})
		wantError(f, problems.Warnings(), nil, "cannot be renewed")
		must(f, session.Login(f.Context()))
	})
}

func TestLoginProblems(t *testing.T) {
	for name, test := range map[string]struct {
		config, env keys
		words       []string
	}{
		"nothing":        {keys{"auth_url": "", "username": "", "password": ""}, nil, []string{"3 problems", "OS_AUTH_URL", "OS_USERNAME", "OS_PASSWORD"}},
		"no scheme":      {keys{"auth_url": "keystone:5000"}, nil, []string{`auth_url = "keystone:5000"`}},
		"secret in URL":  {keys{"auth_url": "https://demo:hunter2@keystone.invalid"}, nil, []string{"auth_url"}},
		"wrong password": {keys{"password": "hunter2"}, nil, []string{"401", `user "demo" in domain "Default"`}},
		"stray space":    {keys{"password": "novasim-password "}, nil, []string{"ends with a space"}},
		"no project":     {keys{"project_name": ""}, nil, []string{"project_name"}},
		"interface":      {keys{"interface": "private"}, nil, []string{"public, internal or admin"}},
		"no admin URL":   {keys{"interface": "admin"}, nil, []string{"internal, public"}},
		"auth type":      {keys{"password": ""}, keys{"OS_AUTH_TYPE": "v3oidcpassword"}, []string{"v3oidcpassword", "not supported"}},
		"no CA file":     {keys{"cacert_file": "absent.pem"}, nil, []string{`cacert_file = "absent.pem"`}},
		"key as text":    {keys{"cert_file": "absent.pem", "key_file": "-----BEGIN KEY----- hunter2"}, nil, []string{"key_file", "PEM text"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(f *fixture) {
				err := f.login(merged(f.config, test.config), test.env)
				if wantError(f, err, nil, test.words...); strings.Contains(err.Error(), "hunter2") {
					f.Errorf("the error holds a secret: %v", err)
				}
			})
		})
	}
}

func TestRegions(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.SetRegions("GRA7", "SBG5")
		wantError(f, f.login(merged(f.config, keys{"region_name": "GRA"}), nil), cloud.ErrInvalid, `"GRA"`, "GRA7, SBG5")
		unset := merged(f.config, keys{"region_name": ""})
		wantError(f, f.login(unset, nil), cloud.ErrInvalid, "GRA7, SBG5")
		f.sim.SetRegions("GRA7")
		must(f, f.login(unset, nil))
		f.sim.SetRegions("GRA7", "RegionOne")
		must(f, f.login(unset, nil))
	})
}

func TestTargetBlocksAreIndependent(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.AddUser(alice)
		first := f.provider()
		f.config = keys{"auth_url": f.config["auth_url"], "user_id": "alice", "password": alice.Password, "project_id": "batch"}
		second := f.provider()
		for range 2 {
			f.list(first)
			f.list(second)
		}
		same(f, "logins", f.sim.Logins(), []string{"demo", "alice"})
	})
}

func TestTokensRenew(t *testing.T) {
	simulated(t, func(f *fixture) {
		p := f.provider()
		f.wire.SetLatency(50 * time.Millisecond)
		for _, outage := range []sim.Fault{{Status: http.StatusServiceUnavailable}, {Status: http.StatusNotFound, Body: "{}"}} {
			f.fail("/auth/tokens", outage)
			_, err := p.Get(f.Context(), cloud.Ref{ID: "any"})
			if wantError(f, err, nil, "cannot log in"); unlessGone(err) == nil {
				f.Errorf("a failed login reads as a missing server: %v", err)
			}
		}
		f.wire.Intercept(nil)
		offer := f.offer(p)
		same(f, "logins once the cloud is back", len(f.sim.Logins()), 1)

		f.sim.ExpireTokens()
		must(f, async.Each(make([]int, 10), 10, func(int, int) error {
			_, err := p.Create(f.Context(), cloud.Launch{Name: "worker", Offer: offer})
			return err
		}))
		same(f, "logins after a revoked token", len(f.sim.Logins()), 2)
		same(f, "machines", len(f.sim.Machines()), 10)

		time.Sleep(50 * time.Minute)
		f.fail("/auth/tokens", sim.Fault{Status: http.StatusServiceUnavailable})
		f.list(p) // the old token still serves
		f.wire.Reset()
		f.list(p)
		same(f, "logins tried straight after a failed one", len(f.wire.Requests(sim.OpLogin)), 0)
		time.Sleep(renewalRest)
		f.wire.Intercept(nil)
		f.wire.Reset()
		f.list(p)
		same(f, "logins near the token's end", len(f.sim.Logins()), 3)
		same(f, "listings, none of them rejected", len(f.wire.Requests(sim.OpList)), 1)
	})
}

func TestCloudsYAML(t *testing.T) {
	simulated(t, func(f *fixture) {
		f.sim.AddUser(alice)
		f.sim.SetRegions("GRA7", "SBG5")
		home := f.TempDir()
		folder := filepath.Join(home, ".config", "openstack")
		path := writeFile(f, folder, "clouds.yaml", "\uFEFF"+strings.ReplaceAll(`cache: {expiration_time: 60}
common: &common
  auth_url: `+f.config["auth_url"]+`
  password: stale
clouds:
  Prod:
    regions: [{name: SBG5}, GRA7]
    identity_api_version: 3
    auth:
      <<: *common
      Username: alice
      user-domain-name: People
      project_name: batch
      project_domain_name: Teams
`, "\n", "\r\n"))
		writeFile(f, folder, "secure.yaml", "clouds: {Prod: {auth: {password: '"+alice.Password+"'}}}")

		must(f, f.login(keys{"cloud": "prod"}, keys{"HOME": home, "OS_USERNAME": "demo", "OS_CLOUD": "other"}))
		env := keys{"OS_CLOUD": "Prod", "OS_CLIENT_CONFIG_FILE": path}
		must(f, f.login(nil, env))
		must(f, f.login(merged(f.config, keys{"auth_url": "", "region_name": ""}), env))
		same(f, "logins", f.sim.Logins(), []string{"alice", "alice", "demo"})
		wantError(f, f.login(keys{"cloud": "prd"}, env), nil, `cloud = "prd"`, "Prod")
	})
}

func TestBrokenCloudsYAMLKeepsItsSecrets(t *testing.T) {
	for _, text := range []string{
		"clouds:\n  a:\n    auth: hunter2\n", "clouds:\n  a:\n    auth:\n      password: *hunter2\n",
		"clouds:\n  a:\n    auth:\n      password: \"hunter2\n", "clouds:\n  a: {hunter2: 1, hunter2: 2}", "hunter2",
	} {
		path := writeFile(t, t.TempDir(), "clouds.yaml", text)
		_, problems := connect(t, &sim.InProcess{}, nil, keys{"cloud": "a"}, keys{"OS_CLIENT_CONFIG_FILE": path})
		if len(problems) != 1 || !strings.Contains(problems.Error(), path+": it is not a valid") || strings.Contains(problems.Error(), "hunter") {
			t.Errorf("for %q, got %v", text, problems)
		}
	}
}

func TestNoBreakSpacesInCloudsYAMLAreNamedUnlessTheyAreData(t *testing.T) {
	const head = "clouds:\n  a:\n    auth: {auth_url: 'http://sim0.invalid', username: u, project_name: p}\n"
	for line, refused := range map[string]bool{
		"    \u00a0password: hunter2": true, "\u00a0   password: hunter2": true, "    password:\u00a0hunter2": true,
		"    password\u00a0: hunter2": true, "    password: 'hunter2'\u00a0\r": true,
		"    password: hunter\u00a02": false, "    password: '\u00a0hunter2'": false, "    password: hunter2 # note:\u00a0": false,
	} {
		path := writeFile(t, t.TempDir(), "clouds.yaml", head+line+"\n")
		_, problems := connect(t, &sim.InProcess{}, nil, keys{"cloud": "a"}, keys{"OS_CLIENT_CONFIG_FILE": path})
		text := fmt.Sprint(problems.Err())
		if strings.Contains(text, "line 4 has a no-break space") != refused || (problems.Err() != nil) != refused || strings.Contains(text, "hunter") {
			t.Errorf("for %q, got %s", line, text)
		}
	}
}

func TestTLS(t *testing.T) {
	cloudSim := novasim.New(cloudtest.SimOptions{Network: &sim.InProcess{}})
	defer cloudSim.Close()
	var internalWithCertificate atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/internal/") && len(r.TLS.PeerCertificates) == 1 {
			internalWithCertificate.Add(1)
		}
		cloudSim.Handler().ServeHTTP(w, r)
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequestClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	folder := t.TempDir()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must(t, err)
	certFile := writeFile(t, folder, "cert.pem", "\uFEFF"+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	keyFile := writeFile(t, folder, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	clouds := writeFile(t, folder, "clouds.yaml", "clouds:\n  lax: {verify: false}\n"+
		"  strict: {interface: internal, cacert: "+certFile+", cert: "+certFile+", key: "+keyFile+"}")
	login := func(config keys) error {
		session, problems := connect(t, nil, nil, merged(cloudSim.AgentConfig(), keys{"auth_url": server.URL + "/identity"}, config),
			keys{"OS_CLIENT_CONFIG_FILE": clouds})
		must(t, problems.Err())
		return session.Login(t.Context())
	}
	for _, config := range []keys{nil, {"insecure_skip_verify": ""}, {"insecure_skip_verify": "false", "cloud": "lax"}} {
		wantError(t, login(config), cloud.ErrInvalid, "certificate")
	}
	for _, config := range []keys{{"cacert_file": certFile}, {"insecure_skip_verify": "yes"}, {"cloud": "lax"}, {"cloud": "strict"}} {
		must(t, login(config))
	}
	same(t, "requests to the internal endpoint with a client certificate", internalWithCertificate.Load(), 1)
}
