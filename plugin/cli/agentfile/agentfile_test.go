package agentfile

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad-autoscaler/agent/config"
	nomadhelper "github.com/hashicorp/nomad-autoscaler/sdk/helper/nomad"
)

const (
	secret = "hunter2secret"
	policy = `scaling "workers" {
  enabled = true
  min = 1
  max = 5
  policy {
    cooldown = "2m"
    check "cpu" {
      query = "percentage-allocated_cpu"
      strategy "target-value" { target = 70 }
    }
    target "east" {
      pool_name = "workers"
      dry-run = true
      min_size = 2
      node_class = "worker"
    }
  }
}
`
	policyJSON = `{"scaling": {"workers": {"enabled": true, "min": 1, "max": 5, "policy": {
  "check": {"cpu": {"query": "percentage-allocated_cpu", "strategy": {"target-value": {"target": 70}}}},
  "target": {"east": {"pool_name": "workers", "node_class": "worker", "dry-run": true, "min_size": 2}}}}}}`
)

func noEnv(string) string { return "" }

// save writes files into a new working directory.
func save(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, content := range files {
		os.MkdirAll(filepath.Dir(path), 0o700)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTargetsGetWhatTheAgentWouldSend(t *testing.T) {
	save(t, map[string]string{
		"d/10.hcl": "nomad {\n address = \"http://first.test\"\n region = \"r\"\n namespace = \"*\"\n}\n" +
			"target \"east\" {\n driver = \"os-nova\"\n config = { username = \"old\", password = \"old\" }\n}\n",
		"d/20.json": `{"nomad": {"address": "http://second.test", "namespace": "a", "skip_verify": true},
			"target": {"east": {"driver": "other", "config": {"username": "new", "stop_first": true}}}}`,
		"d/.#20.hcl": "an editor's lock", "d/notes.txt": "ignored", "d/sub/x.hcl": "ignored",
		"last.hcl": "\uFEFFtarget \"west\" {\r\n driver = \"exoscale\"\r\n config = { nomad_token = \"own\" }\r\n}\r\n",
	})
	for _, name := range strings.Fields("ADDR REGION TOKEN HTTP_AUTH CACERT CAPATH CLIENT_CERT CLIENT_KEY TLS_SERVER_NAME") {
		t.Setenv("NOMAD_"+name, "env-"+name)
	}
	paths := []string{"d", "last.hcl"}
	agent, err := config.LoadPaths(paths)
	if err != nil {
		t.Fatal(err)
	}
	files := Load(paths, nil, nil, os.Getenv)
	if len(files.Problems) > 0 || len(files.Targets) != 2 {
		t.Fatalf("got %+v", files)
	}
	want := map[string]Target{}
	for _, block := range agent.Targets {
		keys := map[string]string{}
		maps.Copy(keys, block.Config)
		nomadhelper.MergeMapWithAgentConfig(keys, nomadhelper.MergeDefaultWithAgentConfig(agent.Nomad))
		delete(keys, "nomad_namespace") // the plugin uses neither
		delete(keys, "nomad_block-query-wait-time")
		want[block.Name] = Target{Name: block.Name, Driver: block.Driver, Config: keys}
	}
	if diff := cmp.Diff([]Target{want["east"], want["west"]}, files.Targets); diff != "" {
		t.Error(diff)
	}
}

func TestNomadConfigInherit(t *testing.T) {
	for text, inherits := range map[string]bool{"true": true, "false": false, "yes": false} {
		save(t, map[string]string{"a.hcl": fmt.Sprintf("target \"t\" {\ndriver = \"d\"\nconfig = { nomad_config_inherit = %q }\n}", text)})
		files := Load([]string{"a.hcl"}, nil, nil, func(string) string { return "set" })
		if _, got := files.Targets[0].Config["nomad_token"]; got != inherits || (len(files.Problems) > 0) != (text == "yes") {
			t.Errorf("%q gave %+v", text, files)
		}
	}
}

func TestConfigThatTheAgentRefuses(t *testing.T) {
	target := func(value string) string {
		return "target \"t\" {\n driver = \"d\"\n config = {\n password = " + value + "\n }\n}\n"
	}
	for _, c := range []struct{ name, content, want string }{
		{"a.hcl", target(secret), "a.hcl:4 the agent would refuse this file: Variables not allowed. Put text in double quotes"},
		{"a.hcl", target(`"${` + secret + `}"`), "$${"},
		{"a.hcl", target(`"%{` + secret + `}"`), "a.hcl:4"},
		{"a.hcl", target(`"` + secret), "Close the quote"},
		{"a.hcl", target(`“` + secret + `”`), "straight double quotes"},
		{"a.hcl", target(secret + `("x")`), "no functions"},
		{"a.hcl", target(`["` + secret + `"]`), "as one string"},
		{"a.hcl", `plugin_dri = "x"`, `Did you mean "plugin_dir"`},
		{"a.hcl", `target "t" {}`, `"driver" is required`},
		{"a.hcl", `nomad { namespace = {} }`, "Unsuitable value"},
		{"a.hcl", `policy { default_cooldown = "5 min" }`, `default_cooldown = "5 min"`},
		{"a.hcl", "policy {\n source \"s3\" {}\n}", `invalid source "s3"`},
		{"a.hcl", "\xff\xfe#\x00\n\x00", "UTF-16"},
		{"a.json", "\uFEFF{}", "byte-order mark"},
		{"a.json", `{"nomad": {"token": ` + secret + `}}`, "a.json:1"},
		{"a.conf", "", "must end in .hcl or .json"},
	} {
		save(t, map[string]string{c.name: c.content})
		if _, err := config.LoadPaths([]string{c.name}); err == nil {
			t.Errorf("the agent takes %q", c.content)
		}
		problems := Load([]string{c.name}, nil, nil, noEnv).Problems
		if got := fmt.Sprint(problems); len(problems) != 1 || problems[0].Warning || !strings.Contains(got, c.want) || strings.Contains(got, secret) {
			t.Errorf("%q gave %s; want one error with %q", c.content, got, c.want)
		}
	}
}

func TestPolicies(t *testing.T) {
	save(t, map[string]string{
		"agent.hcl": `policy { dir = "p" }`,
		"p/a.hcl":   policy, "p/b.json": policyJSON, "p/c.hcl": "\uFEFF" + strings.ReplaceAll(policy, "\n", "\r\n"),
	})
	var want []Policy
	for _, file := range []string{"p/a.hcl", "p/b.json", "p/c.hcl"} {
		want = append(want, Policy{
			Name: "workers", File: file, Enabled: true, Min: 1, Max: 5, Target: "east",
			Config:          map[string]string{"pool_name": "workers", "node_class": "worker", "dry-run": "true", "min_size": "2"},
			MeasuredClasses: []string{"worker"},
			Evaluation: Evaluation{Interval: 10 * time.Second, Cooldown: 2 * time.Minute, Checks: []Check{
				{Name: "cpu", Query: "percentage-allocated_cpu", APM: "nomad-apm", Strategy: "target-value"},
			}},
		})
	}
	want[1].Evaluation.Cooldown = 5 * time.Minute // it leaves that to the agent
	for _, c := range []struct {
		paths []string
		want  []Policy
	}{{nil, want}, {[]string{"p/b.json"}, want[1:2]}, {[]string{"p/a.hcl", "p"}, want}} {
		if diff := cmp.Diff(Files{Policies: c.want}, Load([]string{"agent.hcl"}, c.paths, nil, noEnv)); diff != "" {
			t.Errorf("%v: %s", c.paths, diff)
		}
	}
}

func TestPoliciesThatTheAgentWouldNotRun(t *testing.T) {
	for content, want := range map[string]string{
		strings.Replace(policy, "min = 1", "min = 6", 1):           "min is 6",
		strings.Replace(policy, "max = 5", "", 1):                  `"max" is required`,
		strings.Replace(policy, `"2m"`, `"2 min"`, 1):              "cooldown",
		strings.Replace(policy, "min_size = 2", `tags = ["a"]`, 1): "as one string",
		strings.Replace(policy, "strategy", "# strategy", 1):       "missing strategy",
		`scaling "x" { max = 1 }`:                                  "no policy block",
		strings.ReplaceAll("# Workers\n"+policy, "\n", "\r"):       "CR line ends",
		policy + policy: "uses the last",
	} {
		save(t, map[string]string{"p.hcl": content})
		if problems := Load(nil, []string{"p.hcl"}, nil, noEnv).Problems; len(problems) != 1 || !strings.Contains(problems[0].Message, want) {
			t.Errorf("got %v; want %q", problems, want)
		}
	}
	if problems := Load(nil, []string{"gone"}, nil, noEnv).Problems; len(problems) != 1 || problems[0].Place != "gone" {
		t.Errorf("a missing path gave %v", problems)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(policy)
	f.Add(policyJSON)
	f.Add("nomad {\n namespace = \"a\"\n}\ntarget \"t\" {\n driver = \"d\"\n}\n")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content string) {
		for _, name := range []string{"a.hcl", "a.json"} {
			path := []string{filepath.Join(dir, name)}
			os.WriteFile(path[0], []byte(content), 0o600)
			// No file is both an agent config and a policy.
			if files := Load(path, path, nil, noEnv); len(files.Targets)+len(files.Policies) > 0 && len(files.Problems) == 0 {
				t.Errorf("%s gave %+v", name, files)
			}
		}
	})
}
