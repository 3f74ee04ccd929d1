package cloudtest

import (
	"bytes"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

const (
	bootTime   = 30 * time.Second
	stopTime   = 20 * time.Second
	deleteTime = 10 * time.Second
)

// RunSimulated runs Run's checks, and those that need a cloud that can be broken. Each is a subtest with a
// new simulator, under testing/synctest.
func RunSimulated(t *testing.T, driver cloud.Driver, newSimulator func(SimOptions) Simulator) {
	run := func(name string, check func(*simTrial)) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { simulate(t, driver, newSimulator, check) })
		})
	}
	run("any cloud", func(t *simTrial) { Run(t.T, t.Subject) })

	run("offers", checkOffers)
	run("no method waits", checkNoWaiting)
	run("power hooks", checkPowerHooks)
	run("user data", checkUserData)
	run("new image", checkNewImage)
	run("machines made by hand", checkHandMade)
	run("machines changed by hand", checkChangedByHand)
	run("foreign address", checkForeignAddress)
	run("protection", checkProtection)

	run("zone full", func(t *simTrial) { checkFailingZone(t, ZoneFull) })
	run("spawn fails", func(t *simTrial) { checkFailingZone(t, ZoneSpawnFails) })
	run("zone unavailable", checkUnavailableZone)
	run("sold out", checkSoldOut)
	asked := newSimulator(SimOptions{Network: &sim.InProcess{}})
	quotas := asked.Quotas()
	asked.Close()
	for _, name := range quotas {
		run("quota "+name, func(t *simTrial) { checkQuota(t, name) })
	}

	run("lost create reply", checkLostCreate)
	run("lost attach reply", checkLostAttach)
	run("broken reads", checkBrokenReads)
	run("partial listing", checkPartialListing)
	for name, trouble := range passingTroubles {
		run("survives "+name, func(t *simTrial) { checkSurvival(t, trouble) })
	}
}

// simTrial is a trial on a simulator, with a pool under the simulator's own policy.
type simTrial struct {
	*trial
	pool *pool
	wire *sim.Wire

	mu     sync.Mutex
	powers []powerChange
	log    bytes.Buffer
}

type powerChange struct {
	ID string
	On bool
	At time.Time
}

func simulate(t *testing.T, driver cloud.Driver, newSimulator func(SimOptions) Simulator, check func(*simTrial)) {
	st := &simTrial{}
	record := func(on bool) func(Machine) {
		return func(machine Machine) {
			st.mu.Lock()
			defer st.mu.Unlock()
			st.powers = append(st.powers, powerChange{machine.ID, on, time.Now()})
		}
	}
	network := &sim.InProcess{}
	simulator := newSimulator(SimOptions{
		Network: network, BootTime: bootTime, StopTime: stopTime, DeleteTime: deleteTime,
		PowerOn: record(true), PowerOff: record(false),
	})
	defer simulator.Close()
	defer time.Sleep(time.Hour) // a shared read may outlive its caller, and the bubble's clock stops with the test

	subject := Simulated(driver, simulator, network)
	subject.Log = hclog.New(&hclog.LoggerOptions{Level: hclog.Trace, Output: &st.log, Mutex: &st.mu})
	st.trial, st.wire = newTrial(t, subject), simulator.Wire()
	st.pool = st.newPool(st.poolName, nil)
	check(st)
	st.wantEqual("violations", simulator.Violations(), []string{})
}

// offer returns the first offer of the simulator's own policy.
func (t *simTrial) offer() cloud.Offer {
	t.Helper()
	return t.pool.resolve().Offers[0]
}

func (t *simTrial) machine(id string) Machine {
	t.Helper()
	for _, machine := range t.Simulator.Machines() {
		if machine.ID == id {
			return machine
		}
	}
	t.Fatalf("the simulator has no machine %s", id)
	return Machine{}
}

func (t *simTrial) addMachine(machine Machine) cloud.Ref {
	machine = t.Simulator.AddMachine(machine)
	return cloud.Ref{ID: machine.ID, Zone: machine.Zone}
}

func (t *simTrial) wantNothingLeft() {
	t.Helper()
	t.wantEqual("machines left", len(t.Simulator.Machines()), 0)
	t.wantEqual("leftovers", t.Simulator.Leftovers(), []string{})
}
