package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
)

var alertsAsShipped = flag.Bool("alerts-as-shipped", false, "keep each alert's `for`, and so wait some 20 minutes")

const alertsFile, dashboardFile = "../examples/monitoring/alerts.yml", "../examples/monitoring/dashboard.json"

// prometheus is a real one on loopback, with the example's alert rules.
type prometheus struct {
	*stack
	address string
	began   time.Time
}

// startPrometheus returns nil if none is installed, but in CI it fails.
func (s *stack) startPrometheus(target string) *prometheus {
	s.Helper()
	binary, err := exec.LookPath("prometheus")
	if err != nil && os.Getenv("CI") == "" {
		return nil
	}
	s.must(err)
	dir, rules := s.TempDir(), s.read(alertsFile)
	if *alertsAsShipped {
		s.patience = 25 * time.Minute
	} else {
		rules = regexp.MustCompile(`(?m)^( +for:) \w+$`).ReplaceAllString(rules, "$1 1s")
	}
	config := fmt.Sprintf("global: {scrape_interval: 500ms, evaluation_interval: 500ms}\nrule_files: [alerts.yml]\n"+
		"scrape_configs: [{job_name: pools, static_configs: [{targets: [%q]}]}]\n", target)
	s.must(os.WriteFile(filepath.Join(dir, "alerts.yml"), []byte(rules), 0o600))
	s.must(os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))

	p, log := &prometheus{s, s.freeAddress(), time.Now()}, new(harness.Log)
	cmd := exec.CommandContext(s.Context(), binary, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+p.address)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, []string{}, log
	s.must(cmd.Start())
	s.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		if s.Failed() {
			s.Logf("the log of Prometheus:\n%s", log)
		}
	})
	return p
}

// answers fails unless the query has had a result at some time since Prometheus started.
func (p *prometheus) answers(query string) error {
	reply, err := http.PostForm("http://"+p.address+"/api/v1/query_range", url.Values{
		"query": {query}, "start": {fmt.Sprint(p.began.Unix())}, "end": {fmt.Sprint(time.Now().Unix())}, "step": {"0.5"},
	})
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	var body struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	if err := json.NewDecoder(reply.Body).Decode(&body); err != nil || len(body.Data.Result) == 0 {
		return errors.Join(fmt.Errorf("no result for %s %s", query, body.Error), err)
	}
	return nil
}

// awaitAnswers does nothing without a Prometheus.
func (p *prometheus) awaitAnswers(what string, queries ...string) {
	if p == nil {
		return
	}
	p.Helper()
	p.await(what, func() (err error) {
		if *alertsAsShipped {
			time.Sleep(5 * time.Second)
		}
		for _, query := range queries {
			err = errors.Join(err, p.answers(query))
		}
		return err
	})
}

// dashboardQueries fills in the variables as Grafana does.
func (s *stack) dashboardQueries() (queries []string) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	s.must(json.Unmarshal([]byte(s.read(dashboardFile)), &dashboard))
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			s.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$pool", "workers", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	return queries
}

// metricsNamed returns each of our metrics that the files name. promtool's tests would not notice a wrong one.
func (s *stack) metricsNamed(files ...string) (names []string) {
	for _, file := range files {
		names = append(names, regexp.MustCompile(metricPrefix+`\w+`).FindAllString(s.read(file), -1)...)
	}
	return names
}
