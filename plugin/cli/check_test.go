package cli

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

type checkOutput struct {
	OK               bool
	Errors, Warnings int
	Findings         []struct{ Level, Subject, Topic, Key, Message string }
}

func TestCheckPassesAWorkingPool(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.join(w.server("a", 0), "api")
		w.cloud.SetQuota(w.cloud.Quotas()[0], w.max)
		w.run("check", "-strict").want(t, exitOK, "target east ok keys", "ok login", "ok nomad", "ok names",
			"ok user-data valid cloud-config YAML", "ok quota", "ok servers 1 server", "0 errors, 0 warnings.")
		if got := decode[checkOutput](t, w.run("check", "-json")); !got.OK || len(got.Findings) != 8 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestCheckFindsEachMistakeOnce(t *testing.T) {
	down := func(sim.Request) sim.Fault { return sim.Fault{Status: http.StatusServiceUnavailable} }
	for name, c := range map[string]struct {
		spoil func(*world)
		want  string // the level, the topic, and part of the message
	}{
		"agent key":          {func(w *world) { w.agent["action_timeout"] = "soon" }, "error keys a number and a unit"},
		"policy key":         {func(w *world) { w.policy["dry_run"] = "true" }, `error keys did you mean "dry-run"`},
		"secret in a policy": {func(w *world) { w.policy[w.secretKey] = planted }, "error keys no secret belongs here"},
		"unknown key":        {func(w *world) { w.policy["colour"] = planted }, "warning keys no such key"},
		"no secret":          {func(w *world) { delete(w.agent, w.secretKey) }, "error login set it"},
		"wrong secret":       {func(w *world) { w.agent[w.secretKey] = planted }, "error login "},
		"cloud down":         {func(w *world) { w.cloud.Wire().Intercept(down) }, "error login 503"},
		"Nomad down":         {func(w *world) { w.nomad.Wire().Intercept(down) }, "error nomad check the nomad block"},
		"no read-job":        {func(w *world) { w.nomad.SetToken(nomadsim.Token{NoReadJob: true}) }, "error nomad read-job"},
		"no node write":      {func(w *world) { w.nomad.SetToken(nomadsim.Token{NoNodeWrite: true}) }, `error nomad "write"`},
		"wrong group":        {func(w *world) { w.policy["security_groups"] = "defaults" }, "error names the nearest are default"},
		"template field":     {func(w *world) { w.template += "{{.Zone}}" }, "error user-data no field .Zone"},
		"template env":       {func(w *world) { delete(w.env, "JOIN") }, `error user-data env "JOIN"`},
		"YAML":               {func(w *world) { w.template += "\t" + planted }, "error user-data not valid YAML"},
		"user data size":     {func(w *world) { w.template = "#!" + strings.Repeat(planted, 9000) }, "error user-data user_data_gzip"},
		"quota below max":    {func(w *world) { w.cloud.SetQuota(w.cloud.Quotas()[0], 4) }, "warning quota the pool can reach 4"},
		"quota below min":    {func(w *world) { w.cloud.SetQuota(w.cloud.Quotas()[0], 2); w.min = 3 }, "error quota the pool can reach 2"},
		"no room to replace": {
			func(w *world) { w.cloud.SetQuota(w.cloud.Quotas()[0], 10); w.policy["max_age"] = "30d" }, "warning quota no room for a successor",
		},
		"min_size above max":  {func(w *world) { w.policy["min_size"], w.max = "2", 1 }, "error size raise max"},
		"min_size above min":  {func(w *world) { w.policy["min_size"] = "2" }, "warning size set min = 2"},
		"id_attribute":        {func(w *world) { w.agent["id_attribute"], w.agent["name_attribute"] = "meta.id", "unique.hostname" }, "error servers id_attribute"},
		"name_attribute":      {func(w *world) { w.agent["name_attribute"] = "unique.host"; w.policy["join_timeout"] = "1h" }, "error servers name_attribute"},
		"server with no node": {func(w *world) { w.server("lost", 1); time.Sleep(time.Hour) }, "warning servers no node matches lost"},
		"own server with no node": {
			func(w *world) { w.unjoined("lost", 1); time.Sleep(time.Hour) }, "warning servers see that each runs and has joined",
		},
		"node with no server": {
			func(w *world) { w.nomad.AddNode(nomadsim.NodeSpec{Name: "pet", Class: "worker"}) }, "warning servers match no server of the pool: pet",
		},
		"other class": {func(w *world) { w.policy["node_class"] = "batch" }, `warning servers a: it joined with class "worker"`},
		"broken file": {func(w *world) { w.write("policies/x.json", `{"a": `+planted+`}`) }, "error files the agent would refuse"},
		"no target": {
			func(w *world) { w.write("policies/x.hcl", w.scaling("x", "west", true, w.policy)) }, `error files no target block named "west"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothClouds(t, func(t *testing.T, w *world) {
				w.join(w.server("a", 0), "api")
				c.spoil(w)
				want := strings.SplitN(c.want, " ", 3)
				code := map[string]int{"error": exitFailed, "warning": exitOK}[want[0]]
				w.run("check", "-strict").want(t, exitFailed, want[2])
				got := decode[checkOutput](t, w.run("check", "-json").want(t, code))
				var remarks []string
				for _, f := range got.Findings {
					// A wrong name attribute leaves the node a stranger, which is worth its own warning.
					if f.Level == "error" || f.Level == "warning" && (name != "name_attribute" || !strings.Contains(f.Message, "match no server")) {
						remarks = append(remarks, f.Level+" "+f.Topic+" "+f.Message)
					}
				}
				if len(remarks) != 1 || !strings.HasPrefix(remarks[0], want[0]+" "+want[1]+" ") || !strings.Contains(remarks[0], want[2]) {
					t.Errorf("got %q; want only %q", remarks, c.want)
				}
			})
		})
	}
}

func TestCheckReportsWrongNamesAndTheTemplateTogether(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.policy[w.imageKey] += "x"
		w.template = "{{"
		w.run("check").want(t, exitFailed, "error names "+w.imageKey, "error user-data")
	})
}

func TestOfflineNeedsNeitherNetworkNorCredentials(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.agent, w.env = keys{"template_dir": w.dir}, nil
		w.run("check", "-offline", "-strict").want(t, exitOK, "stand-ins", "valid cloud-config YAML", "were not checked")
		w.template = `#!{{if eq .AZ "` + w.cloud.Zones()[2] + `"}}{{.Vars.missing}}{{end}}`
		w.run("check", "-offline").want(t, exitFailed, `no key "missing"`)
		if requests := append(w.cloud.Wire().Requests(), w.nomad.Wire().Requests()...); len(requests) > 0 {
			t.Errorf("it sent %v", requests)
		}
	})
}

func TestChoosingPolicies(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.write("policies/aws.hcl", w.scaling("asg", "aws-asg", true, keys{"aws_asg_name": "x"}))
		w.write("policies/off.hcl", w.scaling("off", "east", false, keys{"pool_name": "spare"}))
		w.run("check", "-offline", "-strict").want(t, exitOK, `its target "aws-asg" is another plugin's`, "-pool off takes it anyway")
		w.run("check", "-offline", "-pool", "spare").want(t, exitFailed, "lacks enabled = true", "add name_prefix")
		w.run("check", "-offline", "-pool", "wev").want(t, exitFailed, "the nearest policies are web")

		twin := w.write("policies/twin.hcl", w.scaling("twin", "east", true, w.policy))
		w.run("check", "-offline").want(t, exitFailed, "has the same pool_name")
		w.run("plan", "-count", "1").want(t, exitUsage, "choose among twin")
		w.run("plan", "-count", "1", "-pool", "web").want(t, exitOK, "0 → 1")
		w.run("plan", "-count", "1", "-policy", twin).want(t, exitOK, "0 → 1")

		delete(w.policy, "user_data_template")
		alone := w.write("alone.hcl", w.scaling("alone", w.driver, true, w.policy))
		run(Env{}, "check", "-offline", "-policy", alone).want(t, exitOK, "valid for the pool workers")
		run(Env{}, "check", "-offline", "-policy", twin).want(t, exitFailed, "add -config")

		w.driver = strings.ToUpper(w.driver)
		w.run("check", "-offline").want(t, exitFailed, "there is no driver")
	})
}

func TestStrictCheckPassesAnAttributeWithNoNodeToJudgeBy(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		w.agent["id_attribute"] = "meta.id"
		w.nomad.AddNode(nomadsim.NodeSpec{Name: "pet", Class: "other"})
		w.run("check", "-strict").want(t, exitOK, `note servers id_attribute = "meta.id": no node has it`)
	})
}
