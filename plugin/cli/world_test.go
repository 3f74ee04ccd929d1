package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/rig"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// planted is part of every secret that a world holds, and of the user data.
const planted = "pl4nted"

type keys = rig.Keys

// world is a cloud, a Nomad, and an operator's files for them.
type world struct {
	*rig.Rig
	t       *testing.T
	network *sim.InProcess
	cloud   cloudtest.Simulator
	nomad   *nomadsim.Sim
	dir     string
	driver  string
	// secretKey and imageKey are this cloud's words for the two.
	secretKey, imageKey string

	agent, policy, env keys
	min, max           int
	template           string
	check              string // the body of the policy's check block
	// evaluation is added to each policy block, and blocks to the agent's config.
	evaluation, blocks string
}

func onBothClouds(t *testing.T, test func(*testing.T, *world)) {
	for _, kind := range rig.Kinds {
		t.Run(kind.Driver().Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, kind)) })
		})
	}
}

func newWorld(t *testing.T, kind rig.Kind) *world {
	w := &world{
		t: t, network: &sim.InProcess{}, dir: t.TempDir(), min: 1, max: 10,
		driver: kind.Driver().Name, secretKey: kind.SecretKey, imageKey: kind.ImageKey,
	}
	w.Rig = rig.New(kind, rig.Options{Network: w.network, AddTime: time.Second, Guest: rig.NeverJoins})
	w.cloud, w.nomad = w.Cloud, w.Nomad
	w.check = `strategy "fixed-value" { value = 2 }`
	// Nomad's address is not among the target's keys, since save writes it in the agent's own block.
	w.agent = rig.With(w.cloud.AgentConfig(), keys{"template_dir": w.dir})
	w.policy = rig.With(w.Policy(), keys{"user_data_template": "user-data", "user_data_vars": "key=" + planted + "-var"})
	w.env = keys{"NOMAD_TOKEN": planted + "-token", "JOIN": planted + "-env"}
	w.template = "#cloud-config\n" + planted + `: [{{.Vars.key}}, {{env "JOIN"}}, {{.AZ}}]` + "\n"
	t.Cleanup(func() {
		if violations := w.Close(); len(violations) > 0 {
			t.Errorf("the cloud's rules were broken: %v", violations)
		}
	})
	return w
}

// server adds one that has not joined, in the zone of this index.
func (w *world) server(name string, zone int) cloudtest.Machine {
	return w.Add(cloudtest.Machine{Name: name, Zone: w.cloud.Zones()[zone], Pool: rig.PoolName}).Machine
}

// unjoined is server, with the mark of a launch for this cluster. Without that, one that has no node may be foreign.
func (w *world) unjoined(name string, zone int) cloudtest.Machine {
	machine := w.server(name, zone)
	w.cloud.SetLabel(machine.ID, "na_cluster", w.nomad.ServerID())
	return machine
}

// addRoom adds a node outside the pool, to which its work can move.
func (w *world) addRoom() (nodeID string) { return w.AddRoom() }

// join gives a server its node, with an allocation of each of the jobs.
func (w *world) join(machine cloudtest.Machine, jobs ...string) (nodeID string) {
	nodeID = w.Join(machine.ID)
	if nodeID == "" {
		w.t.Errorf("%s does not run, so it cannot join", machine.Name)
	}
	for _, job := range jobs {
		w.nomad.AddAllocation(nomadsim.AllocationSpec{Job: w.nomad.AddJob(nomadsim.JobSpec{ID: job}), NodeID: nodeID})
	}
	return nodeID
}

func (w *world) write(name, content string) string {
	path := filepath.Join(w.dir, name)
	os.MkdirAll(filepath.Dir(path), 0o700)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		w.t.Fatal(err)
	}
	return path
}

func assignments(values keys) string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&text, "%s = %q\n", key, values[key])
	}
	return text.String()
}

func (w *world) scaling(name, target string, enabled bool, values keys) string {
	return fmt.Sprintf("scaling %q {\nenabled = %t\nmin = %d\nmax = %d\npolicy {\n%s\ncheck \"c\" {\n%s\n}\ntarget %q {\n%s}\n}\n}\n",
		name, enabled, w.min, w.max, w.evaluation, w.check, target, assignments(values))
}

type result struct {
	code           int
	stdout, stderr string
}

// save writes the files, and returns the path of the agent's config.
func (w *world) save() string {
	w.write("user-data", w.template)
	w.write("policies/workers.hcl", w.scaling("web", "east", true, w.policy))
	return w.write("agent.hcl", w.blocks+fmt.Sprintf("nomad { address = %q }\npolicy { dir = %q }\ntarget \"east\" {\ndriver = %q\nconfig = {\n%s}\n}\n",
		w.nomad.Address(), filepath.Join(w.dir, "policies"), w.driver, assignments(w.agent)))
}

// run saves the files and runs a command on them. It fails the test on any write, and on any secret in the output.
func (w *world) run(command string, flags ...string) result {
	w.t.Helper()
	config := w.save()
	got := run(Env{Transport: w.network, Getenv: func(name string) string { return w.env[name] }},
		append([]string{command, "-config", config}, flags...)...)
	synctest.Wait()
	for _, request := range w.Writes() {
		// check proves the token on a node that cannot exist.
		if request.Path != "/v1/node/00000000-0000-0000-0000-000000000000/eligibility" {
			w.t.Errorf("%s wrote: %v", command, request)
		}
	}
	for _, secret := range []string{planted, w.cloud.AgentConfig()[w.secretKey], "\x1b"} {
		if strings.Contains(got.stdout+got.stderr, secret) {
			w.t.Errorf("%s shows %q:\n%s%s", command, secret, got.stdout, got.stderr)
		}
	}
	return got
}

func run(env Env, args ...string) result {
	var stdout, stderr bytes.Buffer
	env.Drivers, env.Version = rig.Drivers(), "1.2.3"
	env.Stdout, env.Stderr = &stdout, &stderr
	if env.Transport == nil {
		env.Transport = &sim.InProcess{} // it serves nothing, so no request can leave
	}
	if env.Getenv == nil {
		env.Getenv = func(string) string { return "" }
	}
	code := Run(args, env)
	return result{code, stdout.String(), stderr.String()}
}

// want checks the exit code, and that the output holds each text, however it is padded.
func (r result) want(t *testing.T, code int, texts ...string) result {
	t.Helper()
	output := strings.Join(strings.Fields(r.stdout+r.stderr), " ")
	missing := slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return strings.Contains(output, text) })
	if r.code != code || len(missing) > 0 {
		t.Errorf("want exit code %d and %q; got %d and:\n%s%s", code, missing, r.code, r.stdout, r.stderr)
	}
	return r
}

func decode[T any](t *testing.T, r result) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil || r.stderr != "" {
		t.Fatalf("%v in:\n%s%s", err, r.stdout, r.stderr)
	}
	return value
}
