package exoscale_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/cloud/exoscale"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func (f *fixture) writeFile(path, text string) string {
	f.must(os.MkdirAll(filepath.Dir(path), 0o700))
	f.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestSourcesOfCredentials(t *testing.T) {
	simulate(t, func(f *fixture) {
		good := f.cloud.AgentConfig()
		key, secret, endpoint := good["api_key"], good["api_secret"], good["api_endpoint"]
		text := fmt.Sprintf("defaultaccount = \"prod\"\n[[accounts]]\nname = \"old\"\nkey = \"EXOold\"\nsecret = \"revoked\"\n"+
			"[[accounts]]\nname = \"prod\"\ndefaultZone = \"ch-dk-2\"\nenvironment = \"\"\nkey = %q\nsecret = %q\n", key, secret)
		home := f.TempDir()
		f.writeFile(filepath.Join(home, ".config/exoscale/exoscale.toml"), text)
		edited := f.writeFile(filepath.Join(home, "edited.toml"), "\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n"))
		stale := keys{"EXOSCALE_API_KEY": "EXOold", "EXOSCALE_API_SECRET": "revoked", "HOME": home}

		for name, c := range map[string]struct{ config, environment keys }{
			"the config wins":      {good, stale},
			"the environment":      {nil, keys{"EXOSCALE_API_KEY": key, "EXOSCALE_API_SECRET": secret + "\r\n"}},
			"half of each":         {keys{"api_key": key}, keys{"EXOSCALE_API_SECRET": secret}},
			"a named account":      {keys{"account": "Prod"}, stale},
			"a BOM and CRLF":       {keys{"config_file": edited}, stale},
			"EXOSCALE_CONFIG":      {keys{"account": "prod"}, keys{"EXOSCALE_CONFIG": edited}},
			"an endpoint sans /v2": {merged(good, keys{"api_endpoint": strings.TrimSuffix(endpoint, "v2")}), nil},
		} {
			session, err := f.connect(c.config, merged(c.environment, keys{"EXOSCALE_API_ENDPOINT": endpoint}))
			if err == nil {
				err = session.Login(f.Context())
			}
			if err != nil {
				f.Errorf("%s: %v", name, err)
			}
		}

		_, err := f.connect(keys{"api_endpoint": endpoint}, keys{"HOME": home})
		f.fails(err, "api_key: it is missing") // the file is there, but was not asked for

		session, err := f.connect(merged(good, keys{"api_secret": "wrong"}), nil)
		f.must(err)
		f.fails(session.Login(f.Context()), "Invalid key or request signature", cloud.ErrInvalid)
	})
}

func TestBadAccountsAreExplainedWithoutSecrets(t *testing.T) {
	const secret = "hunter2"
	simulate(t, func(f *fixture) {
		file := func(text string) string { return f.writeFile(filepath.Join(f.TempDir(), "exoscale.toml"), text) }
		const head = "[[accounts]]\nname = \"prod\"\nkey = \"EXO1\"\n"
		for want, config := range map[string]keys{
			"api_secret: it is missing":  {"api_key": "EXO1"},
			"copy the key again":         {"api_key": "EXO1," + secret, "api_secret": "x"},
			"with no user or query":      {"api_key": "EXO1", "api_secret": "x", "api_endpoint": "http://me:" + secret + "@sim0.invalid"},
			"keep one source":            {"account": "prod", "api_secret": secret},
			"as HOME is not set":         {"account": "prod"},
			"no such file":               {"config_file": filepath.Join(f.TempDir(), "absent")},
			"not a plain file":           {"config_file": f.TempDir()},
			"line 4 is not TOML":         {"account": "prod", "config_file": file(head + "secret = " + secret)},
			"line 3 is not TOML":         {"account": "prod", "config_file": file("[[accounts]]\nname = 'prod'\nsecret = ['" + secret + "']")},
			"line 4 has a no-break":      {"account": "prod", "config_file": file(head + "secret =\u00a0'" + secret + "'")},
			"line 5 has a no-break":      {"account": "prod", "config_file": file(head + "\nsecret = '" + secret + "'\u00a0\r\n")},
			"there is no defaultaccount": {"config_file": file(head + "secret = '" + secret + "'")},
			"the nearest are prod":       {"account": "prd", "config_file": file(head + "secret = '" + secret + "'")},
			"does not run":               {"account": "prod", "config_file": file(head + "secretCommand = ['echo', '" + secret + "']")},
			"lacks its key or secret":    {"account": "prod", "config_file": file(head)},
		} {
			session, err := f.connect(config, keys{"EXOSCALE_API_ENDPOINT": f.cloud.AgentConfig()["api_endpoint"]})
			f.fails(err, want)
			if session != nil || strings.Contains(err.Error(), secret) {
				f.Errorf("got a session, or the secret: %v", err)
			}
		}
	})
}

func TestZonesComeFromTheEndpointAlone(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.breakWhere(sim.Request{Path: "/zone"}, sim.Fault{Status: 503})
		f.fails(f.session.Login(f.Context()), "listing zones", cloud.ErrTransient)

		f.wire.Intercept(nil)
		_, err := f.provider(keys{"zones": "ch-gva-2,ch-dk-2"}).Resolve(f.Context()) // the SDK has an address for it
		f.fails(err, `there is no zone "ch-dk-2"`, cloud.ErrInvalid)
	})
}

func TestARoleMayForbidListingZones(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.cloud.Deny("list-zones")
		f.must(f.session.Login(f.Context()))
	})
}

func TestEveryKeyIsDocumented(t *testing.T) {
	driver := exoscale.Driver()
	for _, key := range append(driver.NewAccount().Keys(), driver.NewServerSpec().Keys()...) {
		if !strings.HasSuffix(key.Doc, ".") {
			t.Errorf("%s has no sentence for the manual", key.Name)
		}
	}
}

func TestTheLimitsOnExoscaleToml(t *testing.T) {
	const account = "defaultaccount = 'a'\n[[accounts]]\nname = 'a'\nkey = 'EXO1'\nsecret = 's'\n" // five keys, two deep
	const deep, many = "nest more than 32 deep", "more than 10000 keys"
	nested := func(open, shut string, n int) string {
		return "x = " + strings.Repeat(open, n) + "1" + strings.Repeat(shut, n)
	}
	numbered := func(format string, n int) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i)
		}
		return text.String()
	}
	simulate(t, func(f *fixture) {
		for name, c := range map[string]struct{ more, want string }{
			"the deepest list":         {nested("[", "]", 30), ""},
			"a list one deeper":        {nested("[", "]", 31), deep},
			"400,000 brackets":         {nested("[", "]", 400_000), deep},
			"brackets never closed":    {nested("[", "", 400_000), deep},
			"inline tables":            {nested("{a=", "}", 31), deep},
			"a dotted key":             {strings.Repeat("a.", 400_000) + "a = 1", deep},
			"a dotted table":           {"[" + strings.Repeat("a.", 32) + "a]", deep},
			"brackets in text":         {"x = '" + strings.Repeat("[{.", 50_000) + "' # " + strings.Repeat("[", 50_000), ""},
			"the most keys":            {numbered("k%d = 1\n", 9995), ""},
			"one key more":             {numbered("k%d = 1\n", 9996), many},
			"30,000 tables":            {numbered("[t%d]\n", 30_000), many},
			"30,000 accounts":          {strings.Repeat("[[accounts]]\n", 30_000), many},
			"30,000 keys in one table": {"x = {" + numbered("k%d = 1,", 30_000) + "k = 1}", many},
			"30,000 list items":        {"x = [" + numbered("%d,", 30_000) + "]", many},
			"a huge exponent":          {"[[accounts]]\nname = 1e99999999", "line 7 is not TOML"},
			"over 1 MiB":               {"# " + strings.Repeat("a", 1<<20), "at most 1 MiB"},
		} {
			path := f.writeFile(filepath.Join(f.TempDir(), "exoscale.toml"), account+c.more)
			_, err := f.connect(keys{"config_file": path, "api_endpoint": f.cloud.AgentConfig()["api_endpoint"]}, nil)
			if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
				f.Errorf("%s: got the error %.300v, want %q", name, err, c.want)
			}
		}
	})
}
