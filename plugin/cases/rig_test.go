package cases

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	testrig "github.com/nomad-cloud-target/nomad-cloud-target/internal/test/rig"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const (
	poolName  = testrig.PoolName
	nodeClass = testrig.NodeClass

	bootTime, stopTime, deleteTime = 3 * time.Second, 2 * time.Second, 2 * time.Second
)

func TestMain(m *testing.M) {
	// The heap is tiny and short-lived, so the default spends a sixth of the time collecting.
	debug.SetGCPercent(800)
	m.Run()
}

// keys is a target block.
type keys = testrig.Keys

var with = testrig.With

var (
	// mayInterrupt lets a service of one be moved to save money.
	mayInterrupt = keys{"may_interrupt": "true"}
	// deletesStopped lets a server go that a person has stopped.
	deletesStopped = keys{"auto_repair": "true"}
)

// cloudKind is a kind of cloud, under the names that the cases use.
type cloudKind struct {
	testrig.Kind
	driver                                               func() cloud.Driver
	zonesKey, sizeKey, imageKey, secretKey, stoppedState string
}

var nova, exo = kindOf(testrig.Nova), kindOf(testrig.Exoscale)

func kindOf(k testrig.Kind) cloudKind {
	return cloudKind{k, k.Driver, k.ZonesKey, k.SizeKey, k.ImageKey, k.SecretKey, k.StoppedState}
}

// rig is a cloud, a Nomad and the plugin between them. The test plays the agent and the people.
//
// Whatever the test asserts, the rig fails it if the plugin stops or deletes a machine that is not the pool's, or
// whose node is alive and undrained or still runs work; if a simulator saw a malformed request; or if Status fails.
type rig struct {
	// plantedViolation is part of a breach of the API that the test itself has the simulator commit.
	plantedViolation string

	*testrig.Rig
	cloudKind
	t     *testing.T
	cloud cloudtest.Simulator
	nomad *nomadsim.Sim
	log   *logbook

	// The test edits these. The plugin starts at the first call that needs it, and reads config then and at
	// restart. The policy goes with every call.
	config, policy, env keys
	// interval is the time between two calls of Status.
	interval time.Duration

	network *sim.InProcess
	process *process
	scaling *scaleCall
	// results holds what each Scale that drive began has returned.
	results []error

	mu sync.Mutex
	// These are guarded by mu, since the simulators and the plugin's goroutines use them.
	beforeCall    func(method string)
	ignoresSystem bool
}

// onBothClouds runs the test once on each cloud, each under a fake clock of its own.
func onBothClouds(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	for _, kind := range []cloudKind{nova, exo} {
		t.Run(kind.driver().Name, func(t *testing.T) { on(t, kind, test) })
	}
}

// on runs the test on one cloud, in parallel with others.
func on(t *testing.T, kind cloudKind, test func(*testing.T, *rig)) {
	t.Helper()
	t.Parallel()
	underFakeClock(t, kind, test)
}

func underFakeClock(t *testing.T, kind cloudKind, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, kind)
		defer func() {
			r.close()
			// A request that was abandoned ends at its time limit, and the clock stops when this function returns.
			time.Sleep(time.Hour)
		}()
		test(t, r)
	})
}

func newRig(t *testing.T, kind cloudKind) *rig {
	r := &rig{cloudKind: kind, t: t, log: &logbook{}, env: keys{}, interval: 10 * time.Second, network: &sim.InProcess{}}
	r.Rig = testrig.New(kind.Kind, testrig.Options{
		Network: r.network, BootTime: bootTime, StopTime: stopTime, DeleteTime: deleteTime,
		AddTime: time.Second, PoweredOff: r.requireNoWork,
	})
	r.cloud, r.nomad = r.Cloud, r.Nomad
	r.config, r.policy = r.Config(), r.Policy()
	return r
}

func (r *rig) close() {
	r.kill()
	for _, violation := range r.Close() {
		if r.plantedViolation == "" || !strings.Contains(violation, r.plantedViolation) {
			r.t.Errorf("the simulator saw a violation: %s", violation)
		}
	}
	if r.t.Failed() {
		r.t.Logf("the plugin's log:\n%s", r.log.tail(60))
	}
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// set adds keys to the policy.
func (r *rig) set(more keys) { r.policy = with(r.policy, more) }

// attachEverything gives each new server every kind of attachment that the cloud has.
func (r *rig) attachEverything() { r.set(r.cloud.AttachmentPolicy()) }

// writeFile returns the path of a new file.
func (r *rig) writeFile(text string) string {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
	return path
}
