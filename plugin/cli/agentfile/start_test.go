package agentfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad-autoscaler/agent/config"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

func TestADirectoryIsJudgedAsTheAgentMergesIt(t *testing.T) {
	for _, c := range []struct{ first, second, want string }{
		{"delivery_limit = 3", `ack_timeout = "1m"`, ""},
		{"delivery_limit = 0", "delivery_limit = 3", ""},
		{"delivery_limit = 3", "delivery_limit = 0", "bigger than 0"},
		{"delivery_limit = 3", "workers = { cluster = 1 }", "would crash"},
	} {
		save(t, map[string]string{"d/1.hcl": "policy_eval { " + c.first + " }", "d/2.hcl": "policy_eval { " + c.second + " }"})
		refusal := async.Call(func() error {
			_, err := config.LoadPaths([]string{"d"})
			return err
		})
		problems := Load([]string{"d"}, nil, nil, noEnv).Problems
		if (refusal != nil) != (c.want != "") || hasError(problems) != (c.want != "") || !strings.Contains(fmt.Sprint(problems), c.want) {
			t.Errorf("%s, then %s: the agent says %v, and we %v", c.first, c.second, refusal, problems)
		}
	}
}

func TestPluginsThatCannotBeSeenAreNotJudged(t *testing.T) {
	own := strings.Replace(policy, `query = "percentage-allocated_cpu"`, `source = "own"`, 1)
	save(t, map[string]string{"p.hcl": own, "a.hcl": `apm "own" { driver = "third-party" }`, "broken.hcl": "apm {"})
	for _, configs := range [][]string{{"a.hcl"}, {"broken.hcl"}, nil} {
		if files := Load(configs, []string{"p.hcl"}, nil, noEnv); len(files.RunProblems)+len(files.Policies[0].RunProblems) > 0 {
			t.Errorf("%v gave %+v", configs, files)
		}
	}
}

func TestMistakesThatTheComparisonWithTheAgentCannotShow(t *testing.T) {
	for _, c := range []struct{ config, old, edited, want string }{
		{"http { bind_port = 80800 }", "", "", "bind_port is 80800"},
		{"", `"worker"`, `"web/small"`, "at the slash"},
		{"apm \"p\" {\ndriver = \"prometheus\"\nconfig = { address = \"a\" }\n}", "query =", "source = \"p\"\nquery =", "one for the Nomad APM"},
		{"apm \"i\" {\ndriver = \"influxdb\"\nconfig = { address = \"a\" }\n}", "", "", "lacks database"},
	} {
		save(t, map[string]string{"a.hcl": c.config, "p.hcl": strings.Replace(policy, c.old, c.edited, 1)})
		files := Load([]string{"a.hcl"}, []string{"p.hcl"}, nil, noEnv)
		if got := append(files.RunProblems, files.Policies[0].RunProblems...); len(got) != 1 || !strings.Contains(got[0].Message, c.want) {
			t.Errorf("got %v; want %q", got, c.want)
		}
	}
}
