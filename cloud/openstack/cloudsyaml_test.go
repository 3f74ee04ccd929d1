package openstack

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/setting"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/novasim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const wholeAuth = "auth: {auth_url: 'http://sim0.invalid/v3', username: u, password: hunter2, project_name: p}\n"

// readEntry connects by a clouds.yaml whose one entry has these lines.
func readEntry(t *testing.T, lines string, config, env keys) (login, setting.Problems) {
	t.Helper()
	path := writeFile(t, t.TempDir(), "clouds.yaml", "clouds:\n  a:\n    "+strings.ReplaceAll(lines, "\n", "\n    "))
	connected, problems := connect(t, &sim.InProcess{}, nil, config, merged(keys{"OS_CLOUD": "a", "OS_CLIENT_CONFIG_FILE": path}, env))
	if connected == nil {
		return login{}, problems
	}
	return connected.(*session).login, problems
}

func TestRegionsOfAnEntry(t *testing.T) {
	const entry = wholeAuth + `regions:
  - north
  - name: south
    values: {auth: {auth_url: 'http://{region_name}.invalid/v3', project_name: southern}}`
	for name, test := range map[string]struct {
		config, env keys
		want        string
	}{
		"the first":                  {nil, nil, "north http://sim0.invalid/v3/ p"},
		"by the environment":         {nil, keys{"OS_REGION_NAME": "south"}, "south http://south.invalid/v3/ southern"},
		"by the config":              {keys{"region_name": "south"}, keys{"OS_REGION_NAME": "north"}, "south http://south.invalid/v3/ southern"},
		"the config's, if not there": {keys{"region_name": "west"}, nil, "west http://sim0.invalid/v3/ p"},
	} {
		got, problems := readEntry(t, entry, test.config, test.env)
		same(t, name+": problems", problems, nil)
		same(t, name, got.region+" "+got.url+" "+got.auth.Scope.ProjectName, test.want)
	}
}

func TestWhatAnEntryAsksForWorksOrIsNamed(t *testing.T) {
	const oidc = "auth_type: v3oidcclientcredentials\nauth: {auth_url: 'http://sim0.invalid', project_id: p, client_secret: hunter2}\n"
	for name, test := range map[string]struct {
		entry            string
		env              keys
		errors, warnings []string
	}{
		"a vendor's profile":      {entry: "profile: ovh\nauth: {username: u, password: hunter2}", errors: []string{"profile"}},
		"a profile beside a URL":  {entry: wholeAuth + "profile: https://cloud.invalid", warnings: []string{"profile"}},
		"a vendor's hook":         {entry: wholeAuth + "vendor_hook: a.b:load", warnings: []string{"vendor_hook"}},
		"another Keystone":        {entry: wholeAuth + "service_provider: other", errors: []string{"service_provider"}},
		"the system's scope":      {entry: wholeAuth + "system_scope: all", errors: []string{"system_scope"}},
		"a stray scope":           {entry: wholeAuth, env: keys{"OS_SYSTEM_SCOPE": "all"}},
		"a trust and a project":   {entry: wholeAuth + "trust_id: t", errors: []string{"trust_id"}},
		"version 2":               {entry: wholeAuth + "auth_type: v2password", errors: []string{"auth_type"}},
		"several factors":         {entry: wholeAuth + "auth_type: v3multifactor", errors: []string{"auth_type"}},
		"no Nova":                 {entry: wholeAuth + "has_compute: false", errors: []string{"has_compute"}},
		"half an override":        {entry: wholeAuth + "image_endpoint_override: glance:9292", errors: []string{"image_endpoint_override"}},
		"a secret in an override": {entry: wholeAuth + "compute_endpoint: 'http://n.invalid/{auth[password]}'", errors: []string{"compute_endpoint"}},
		"a service's interface":   {entry: wholeAuth + "volume_interface: private", errors: []string{"volume_interface"}},
		"a CA under verify":       {entry: wholeAuth + "verify: /absent/ca.pem", errors: []string{"cacert_file"}},
		"an unclear verify":       {entry: wholeAuth + "verify: strict", env: keys{"OS_INSECURE": "1"}, errors: []string{"verify"}},
		"an unclear insecure":     {entry: wholeAuth + "insecure: disabled", errors: []string{"insecure"}},
		"an unclear variable":     {entry: wholeAuth, env: keys{"OS_INSECURE": "disabled"}, errors: []string{"insecure"}},
		"one that is overruled":   {entry: wholeAuth + "verify: true", env: keys{"OS_INSECURE": "disabled"}},
		"no region for the URL":   {entry: strings.Replace(wholeAuth, "sim0", "{region_name}", 1), errors: []string{"auth_url"}},
		"a list for a password":   {entry: strings.Replace(wholeAuth, "hunter2", "[hunter2]", 1), errors: []string{"password"}},
		"a misspelt key":          {entry: strings.Replace(wholeAuth, "project_name", "projet_name", 1), warnings: []string{"auth"}},
		"a region with no name":   {entry: wholeAuth + "regions: [{values: {}}]", errors: []string{"regions"}},
		"values out of place":     {entry: wholeAuth + "regions: [{name: a, interface: admin}]", errors: []string{"regions"}},
		"two default regions":     {entry: wholeAuth + "regions: [a, b]\nregion_name: b", errors: []string{"region_name"}},
		"none of the regions":     {entry: wholeAuth + "regions: [a, b]", env: keys{"OS_REGION_NAME": "c"}, errors: []string{"OS_REGION_NAME"}},
		"not the only region":     {entry: wholeAuth + "region_name: a", env: keys{"OS_REGION_NAME": "c"}, warnings: []string{"OS_REGION_NAME"}},
		"another cloud's openrc":  {entry: wholeAuth, env: keys{"OS_AUTH_URL": "http://other.invalid"}, warnings: []string{"OS_AUTH_URL"}},
		"the same cloud's openrc": {entry: wholeAuth, env: keys{"OS_AUTH_URL": "http://sim0.invalid", "OS_USERNAME": "u",
			"OS_AUTH_TYPE": "v3password", "OS_USER_DOMAIN_NAME": "Default", "OS_INTERFACE": "public"}},
		"half an OIDC login": {entry: oidc, errors: []string{"identity_provider", "protocol", "client_id", "discovery_endpoint"}},
	} {
		_, problems := readEntry(t, test.entry, nil, test.env)
		byWeight := map[bool][]string{}
		for _, p := range problems {
			byWeight[p.Warning] = append(byWeight[p.Warning], p.Key)
		}
		same(t, name+": errors", byWeight[false], test.errors)
		same(t, name+": warnings", byWeight[true], test.warnings)
		if strings.Contains(problems.Error(), "hunter2") {
			t.Errorf("%s: a problem holds the secret: %v", name, problems)
		}
	}
}

func TestFilesBesideCloudsYAML(t *testing.T) {
	home, folder := t.TempDir(), t.TempDir()
	env := keys{"HOME": home, "OS_CLOUD": "a", "OS_CLIENT_CONFIG_FILE": writeFile(t, folder, "clouds.yaml", "clouds: {a: {profile: acme}}")}
	writeFile(t, folder, "clouds-public.yaml", "public-clouds:\n  acme:\n    "+wholeAuth)
	writeFile(t, folder, "secure.yaml", "clouds: {a: {auth: {password: beside}}}")
	for entry, want := range map[string]string{"a": "at home", "b": "beside"} {
		writeFile(t, filepath.Join(home, ".config", "openstack"), "secure.yaml", "clouds: {"+entry+": {auth: {password: at home}}}")
		connected, problems := connect(t, &sim.InProcess{}, nil, nil, env)
		must(t, problems.Err())
		same(t, "the password", connected.(*session).login.auth.Password, want)
	}
}

func TestEscapesOfCloudsJSON(t *testing.T) {
	root, err := parseTree([]byte(`{"password": "\ud83d\ude80 \\ud83d\\ude80 \u00e9\/"}`))
	must(t, err)
	same(t, "password", root.fields["password"].text, `🚀 \ud83d\ude80 é/`)
}

func TestStrayVariablesLeaveALoginInTheConfigAlone(t *testing.T) {
	simulated(t, func(f *fixture) {
		stray := keys{"OS_TRUST_ID": "t", "OS_SYSTEM_SCOPE": "all", "OS_SERVICE_PROVIDER": "other", "OS_CLIENT_ID": "c",
			"OS_COMPUTE_ENDPOINT_OVERRIDE": "http://other.invalid/v2.1"}
		must(f, f.login(f.config, stray))
		must(f, f.login(keys{"auth_url": f.config["auth_url"], "application_credential_id": novasim.CredentialID,
			"application_credential_secret": novasim.CredentialSecret}, stray))
	})
}

func TestLimitsOfCloudsYAML(t *testing.T) {
	numbered := func(format string, count int) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, format, i, i+1)
		}
		return text.String()
	}
	nested := func(depth int) string { return "x: " + strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	const own = 7 // the keys of the entry, and those above it
	for name, test := range map[string]struct{ extra, refusal string }{
		"at the limit of keys":    {numbered("k%d: %d\n", maxValues-own), ""},
		"one key more":            {numbered("k%d: %d\n", maxValues-own+1), "more than 20000 keys"},
		"at the limit of nesting": {nested(maxNesting - 2), ""},
		"one level more":          {nested(maxNesting - 1), "more than 32 deep"},
		"400,000 brackets":        {nested(400000), "more than 32 deep"},
		"too large":               {strings.Repeat("#", maxCloudsBytes), "at most 1 MiB"},
		"aliases of aliases":      {"a0: &a0 x\n" + numbered("a%[2]d: &a%[2]d [*a%[1]d, *a%[1]d, *a%[1]d, *a%[1]d]\n", 25), "each alias"},
		"merges of merges":        {"a0: &a0 {}\n" + numbered("a%[2]d: &a%[2]d {<<: [*a%[1]d, *a%[1]d, *a%[1]d, *a%[1]d]}\n", 25), "each alias"},
		"aliases of a long text":  {"a: &a " + strings.Repeat("x", 500000) + "\nb: [*a, *a]", "1 MiB of text"},
		"too many regions":        {"region_name: " + strings.Repeat("a,", 257), "more than 256 regions"},
		"an alias in itself":      {"x: &x {<<: *x}", "holds itself"},
		"a huge number":           {"x: 1e99999999", ""},
	} {
		_, problems := readEntry(t, wholeAuth+test.extra, nil, nil)
		if (problems.Err() != nil) != (test.refusal != "") || !strings.Contains(problems.Error(), test.refusal) {
			t.Errorf("%s: got %.200s, want %q", name, problems.Error(), test.refusal)
		}
	}
}
