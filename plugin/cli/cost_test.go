package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
)

func (w *world) listSizes(sizes ...string) {
	w.policy[map[string]string{"os-nova": "flavor_name", "exoscale": "instance_type"}[w.driver]] = strings.Join(sizes, ",")
}

func TestCostNowAndAfter(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		small, large := w.cloud.Sizes()[0], w.cloud.Sizes()[1]
		w.listSizes(small)
		if got := w.run("status", "-json"); strings.Contains(got.stdout, "cost") {
			t.Errorf("a pool without prices has a cost:\n%s", got.stdout)
		}
		w.policy["prices"] = small + "=0.1"
		w.run("status").want(t, exitOK, "Cost per hour: 0.00 now, 0.00 after")
		w.join(w.server("a", 0))
		w.join(w.server("b", 1))
		w.run("plan", "-count", "3").want(t, exitOK, "Cost per hour: 0.20 now, 0.30 after", small+" 0.10 2 3")
		w.run("plan", "-count", "1").want(t, exitOK, "0.20 now, 0.10 after")
		w.run("plan", "-count", "3", "-json").want(t, exitOK, `"after": { "hourly": 0.3, "at_least": 0.3, "unpriced_servers": 0 }`)

		// The policy does not list this size, so only the cloud's catalogue can name it.
		w.join(w.cloud.AddMachine(cloudtest.Machine{Name: "c", Zone: w.cloud.Zones()[0], Pool: "workers", Size: large}))
		w.run("status").want(t, exitOK, "at least 0.20 (1 server with no price) now", large+" no price 1 1")
		w.run("status", "-json").want(t, exitOK, `"now": { "hourly": null, "at_least": 0.2, "unpriced_servers": 1 }`, `"price": null`)

		w.policy["prices_file"], w.policy["replace_on_drift"] = "prices.csv", "true"
		w.run("status").want(t, exitOK, "the cost leaves out the file's prices", "no such file")
		w.write("prices.csv", fmt.Sprintf("Size;Price\r\n%s;9 €\r\n%s;0,425 €\r\n", small, large))
		w.run("status").want(t, exitOK, "Cost per hour: 0.625 now, 0.30 after", large+" 0.425 1 0")
	})
}

func TestCheckNamesSizesWithoutAPrice(t *testing.T) {
	onBothClouds(t, func(t *testing.T, w *world) {
		small, large := w.cloud.Sizes()[0], w.cloud.Sizes()[1]
		findings := func(flags ...string) string {
			var texts []string
			for _, f := range decode[struct{ Findings findings }](t, w.run("check", append(flags, "-json")...)).Findings {
				if f.Topic == topicPrices {
					texts = append(texts, string(f.Level)+": "+f.Message)
				}
			}
			return strings.Join(texts, "\n")
		}
		w.write("all.csv", fmt.Sprintf("%s,1\n%s,0\n%s2,3\n", small, large, small))
		w.write("bad.csv", "a,1\nb,"+planted+"\n")
		for _, c := range []struct{ second, prices, file, online, offline string }{
			{large, "", "", "", ""},
			{large, "", "all.csv", "ok: every listed size", ""},
			{large, small + "=1,other=2", "", "warning: " + large + " has no price, so", "warning: " + large + " has no price, so"},
			{large + "*", small + "=1", "", "warning: " + large + " has no price, so", ""},
			{large, small + "=1," + large + "e=2", "", large + `e" has one but`, large + `e" has one but`},
			{large, large + "e=2", "all.csv", "did you mean", "did you mean"},
			{large, "x.*=2", "all.csv", "takes no pattern", "takes no pattern"},
			{large, "", "bad.csv", "error: prices_file", "the price in line 2"},
		} {
			w.listSizes(small, c.second)
			w.policy["prices"], w.policy["prices_file"] = c.prices, c.file
			for _, run := range [][2]string{{findings(), c.online}, {findings("-offline"), c.offline}} {
				if got, want := run[0], run[1]; !strings.Contains(got, want) || strings.Count(got, "warning") > 1 || want == "" && got != "" {
					t.Errorf("%+v gave %q, want %q", c, got, want)
				}
			}
		}
	})
}
