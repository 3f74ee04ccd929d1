package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestCrashedClientIsReplacedByDefault(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"min_size": "1"})
		dead := r.grow(1)[0]
		r.nomad.PowerOff(dead.node)
		r.tick(17 * time.Minute) // the Nomad APM fails with no live node, so the agent never calls Scale
		r.wantGone(dead)
		r.wantWorking(1)
	})
}

func TestSecondSuccessorOfAServerThatHasToStayIsRepaired(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.interval = 30 * time.Second
		old := r.seed(10)[0]
		r.tick(time.Minute)
		r.nomad.SetMeta(old.node, "autoscaler.protected", "true")
		r.tick(time.Minute)
		r.nomad.PowerOff(old.node)
		r.tick(2 * time.Minute)
		successor := cloudtest.Machine{Labels: r.ourMarks(cloud.Marks{Replaces: old.ID}.Labels())}
		r.add(successor)
		r.tick(time.Minute)
		second := r.add(successor)
		r.tick(time.Minute)
		r.nomad.PowerOff(second.node)
		r.tick(30 * time.Minute)
		r.wantGone(second)
		r.wantWorking(11)
	})
}

func TestPoolThatDiesAtOnceIsReplacedAndDeletedADayLater(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		dead := r.growFirst(2)
		r.interval = 5 * time.Minute
		r.nomad.Submit(needing(5000), 2, 0)
		for _, s := range dead {
			r.nomad.PowerOff(s.node)
		}
		r.follow(time.Hour, 2)
		r.wantAllPlacedOn(4)
		r.nomad.CollectGarbage()
		r.restart()
		r.follow(22*time.Hour, 2)
		r.wantSize(4) // it may be a partition
		r.follow(2*time.Hour, 2)
		r.wantGone(dead...)
		r.wantAllPlacedOn(2)
	})
}

func TestStoppedServerIsNoCapacityAndIsKept(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.interval = 30 * time.Second
		stopped := r.grow(2)[0]
		r.setStateByHand(stopped, cloud.Stopped)
		r.drive(2, 20*time.Minute)
		r.wantWorking(2)
		r.wantReady(2)
		r.restart()
		r.drive(0, 30*time.Minute)
		r.wantServers(stopped)
		r.wantReady(0)
		r.wantRequests(3, sim.OpCreate)

		r.setStateByHand(stopped, cloud.Running)
		r.tick(time.Minute)
		r.wantReady(1)
		if mark := r.labelOf(stopped, "na_set_aside"); mark != "" {
			t.Errorf("it serves again, and has na_set_aside = %q", mark)
		}
	})
}

func TestStoppedServerThatIsSetAsideGoesWhenSomeoneSaysSo(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig, server){
		"auto_repair": func(r *rig, _ server) { r.set(keys{"auto_repair": "true"}) },
		"retire":      func(r *rig, s server) { r.ask("retire", s) },
		"replace":     func(r *rig, s server) { r.ask("replace", s) },
		"empty":       func(r *rig, _ server) { r.hold("empty") },
	}, func(t *testing.T, r *rig, saySo func(*rig, server)) {
		r.keepHolds()
		r.set(keys{"unhealthy_timeout": "1m"})
		pool := r.seed(2)
		r.setStateByHand(pool[0], cloud.Stopped)
		r.drive(1, 3*time.Minute)
		r.wantReady(1)
		r.wantServers(pool...)
		saySo(r, pool[0])
		r.tickUntilGone(pool[0])
		r.wantRequests(0, sim.OpCreate)
	})
}

func TestServerThatAPersonStartsAgainHasTimeToJoin(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"unhealthy_timeout": "1m"})
		slow := r.seed(2)[0]
		r.WithGuest(slow.ID, func(g *guest) { g.HangsAtStart = true })
		r.setStateByHand(slow, cloud.Stopped)
		r.drive(1, 5*time.Minute)
		r.setStateByHand(slow, cloud.Running)
		r.drive(1, 10*time.Minute)
		r.wantSize(2)
		r.drive(1, 10*time.Minute)
		r.wantGone(slow)
	})
}

func TestDeadServerWithDataGetsASuccessorAndOutlivesNomadsMemory(t *testing.T) {
	onBothCloudsWithEach(t, kindsOfData, func(t *testing.T, r *rig, put dataOn) {
		r.set(keys{"auto_repair": "true", "unhealthy_timeout": "1m"})
		pool := r.seed(2, withVolume("pgdata"))
		dead := pool[0]
		put(r, dead)
		r.tick(time.Minute)
		r.nomad.PowerOff(dead.node)
		r.drive(2, 5*time.Minute)
		r.wantWorking(2)
		r.nomad.CollectAllocations()
		r.nomad.CollectGarbage()
		r.restart()
		r.ask("retire", dead)
		r.drive(2, 10*time.Minute)
		r.wantSize(3)
		r.wantReady(2)

		r.force("retire", dead)
		r.tickUntilGone(dead)
	})
}

func TestNothingIsRemovedWhileAPauseCouldBeUnseen(t *testing.T) {
	onBothCloudsWithEach(t, map[string]bool{"restarted": true, "not restarted": false}, func(t *testing.T, r *rig, restart bool) {
		r.keepHolds()
		r.set(onDrift)
		pool := r.seed(3)
		r.tick(time.Minute)
		r.nomad.SetToken(nomadsim.Token{NoVariables: true})
		r.hold("paused")
		if restart {
			r.restart()
		}
		r.ask("retire", pool[0])
		r.drive(0, 5*time.Minute)
		r.wantServing(pool...)
		r.wantNoOp(r.results[0], "may be paused")

		r.drive(4, time.Minute)
		r.wantWorking(4)
	})
}
