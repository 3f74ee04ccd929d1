package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func TestServiceThatMightNotComeBackIsMovedOnlyByForce(t *testing.T) {
	deploy := func(status nomadsim.DeploymentStatus, canaries int) func(*rig, []server) {
		return func(r *rig, pool []server) {
			key := r.replicate(nomadsim.JobSpec{ID: "web"}, pool...)
			r.nomad.Deploy(key, status, func(job *nomadsim.JobSpec) { job.Canaries = canaries })
		}
	}
	type outage struct {
		arrange func(*rig, []server)
		words   string
	}
	onBothCloudsWithEach(t, map[string]outage{
		"failed deployment": {deploy(nomadsim.DeploymentFailed, 0), "its deployment is failed"},
		"paused deployment": {deploy(nomadsim.DeploymentPaused, 0), "its deployment is paused"},
		"canaries":          {deploy(nomadsim.DeploymentRunning, 1), "its deployment is running"},
		"no room": {func(r *rig, pool []server) {
			r.replicate(nomadsim.JobSpec{ID: "web", Constraints: distinctHosts}, pool...)
		}, "distinct_hosts"},
		"max_parallel = 0": {func(r *rig, pool []server) {
			r.replicate(nomadsim.JobSpec{ID: "web", Migrate: &nomadsim.Migrate{}}, pool...)
		}, "max_parallel = 0"},
		"a replica has failed": {func(r *rig, pool []server) {
			key := r.replicate(nomadsim.JobSpec{ID: "web"}, pool...)
			r.nomad.FailAllocation(r.nomad.AddAllocation(nomadsim.AllocationSpec{Job: key, NodeID: pool[1].node}))
		}, "only 2 of 3 replicas healthy"},
	}, func(t *testing.T, r *rig, o outage) {
		r.keepRecord()
		r.set(keys{"node_drain_deadline": "1m", "may_interrupt": "true"})
		pool := r.seed(2)
		r.anchor(pool[1])
		o.arrange(r, pool)
		r.drive(1, 3*time.Minute)
		r.wantRequests(0, sim.OpDrain)
		r.wantHindered("scale-in", pool[0].Name, o.words)

		r.set(keys{"node_drain_deadline": ""})
		r.force("retire", pool[0])
		r.tickUntilGone(pool[0])
	})
}

func TestServiceOfOneIsInterruptedToSaveMoneyOnlyWithConsent(t *testing.T) {
	yes, no := keys{drain.MetaMayInterrupt: "true"}, keys{drain.MetaMayInterrupt: "false"}
	type consent struct {
		policy  keys
		job     nomadsim.JobSpec
		servers int
	}
	onBothCloudsWithEach(t, map[string]consent{
		"none":               {servers: 2},
		"of the job":         {job: nomadsim.JobSpec{Meta: yes}, servers: 1},
		"of the group":       {job: nomadsim.JobSpec{GroupMeta: yes}, servers: 1},
		"not of the group":   {job: nomadsim.JobSpec{Meta: yes, GroupMeta: no}, servers: 2},
		"in an unclear word": {job: nomadsim.JobSpec{Meta: keys{drain.MetaMayInterrupt: "never"}}, servers: 2},
		"of the policy":      {policy: keys{"may_interrupt": "true"}, servers: 1},
	}, func(t *testing.T, r *rig, c consent) {
		r.keepRecord()
		r.byDemand(c.policy)
		r.interval = 10 * time.Second
		for _, s := range r.growFirst(2) {
			r.run(s, c.job)
		}
		r.follow(5*time.Minute, noMax)
		r.wantAllPlacedOn(c.servers)
		r.wantStuck()
	})
}

func TestPolicyInterruptsAServiceOfOneOnlyAfterEveryBetterCandidate(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		pool := r.seed(3)
		r.anchor(pool[2])
		r.run(pool[0], needing(100))
		r.replicate(needing(2000), pool[1], pool[2])
		r.mustScale(2)
		r.wantServers(pool[0], pool[2])
		r.mustScale(1)
		r.wantAllPlacedOn(1)
	})
}

func TestSavingMoneyLeavesAGroupOnTwoNodes(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.byDemand(nil)
		r.interval = 10 * time.Second
		web := r.replicate(needing(500), r.growFirst(4)...)
		defer r.watchHealthy(web, 3)()
		r.follow(15*time.Minute, noMax)
		r.wantAllPlacedOn(2)
	})
}

func TestMoveThatFailsLeavesAHealthyReplicaAndGivesTheNodeBack(t *testing.T) {
	type failure struct {
		startup  nomadsim.Startup
		deadline string
	}
	onBothCloudsWithEach(t, map[string]failure{
		"tasks exit":                     {startup: nomadsim.Startup{FailsAfter: 5 * time.Second}},
		"never healthy":                  {startup: nomadsim.Startup{HealthyAfter: nomadsim.Never}},
		"never healthy, with a deadline": {startup: nomadsim.Startup{HealthyAfter: nomadsim.Never}, deadline: "30s"},
	}, func(t *testing.T, r *rig, f failure) {
		r.keepRecord()
		r.set(keys{"node_drain_deadline": f.deadline})
		pool := r.seed(2)
		r.anchor(pool[1])
		web := r.replicate(nomadsim.JobSpec{ID: "web"}, pool[0], pool[0])
		r.nomad.SetStartup(web, f.startup)
		defer r.watchHealthy(web, 1)()
		r.drive(1, 20*time.Minute)
		r.wantServing(pool...)
		r.wantHindered("scale-in", pool[0].Name, "has not become healthy")
	})
}

func TestNomadStopsNoReplicaAtADeadlineWhileThePluginIsDead(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_drain_deadline": "1m"})
		pool := r.seed(2)
		r.anchor(pool[1])
		web := r.replicate(nomadsim.JobSpec{ID: "web"}, pool[0], pool[0], pool[0])
		r.nomad.SetStartup(web, nomadsim.Startup{FailsAfter: 5 * time.Second})
		defer r.watchHealthy(web, 2)()
		r.beginScale(1)
		pass(3 * time.Second)
		r.wantDraining(1)
		r.kill()
		pass(30 * time.Minute)
		r.restart()
		r.tick(time.Minute)
		r.wantServing(pool...)
	})
}

func TestLastReplicasOfAGroupDoNotLeaveTogether(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		pool := r.seed(3)
		r.anchor(pool[2])
		web := r.replicate(nomadsim.JobSpec{Migrate: &nomadsim.Migrate{MaxParallel: 2}}, pool[0], pool[1])
		r.nomad.SetStartup(web, nomadsim.Startup{HealthyAfter: 40 * time.Second})
		defer r.watchHealthy(web, 1)()
		r.drive(1, 10*time.Minute)
		r.wantServers(pool[2])
	})
}

func TestUsersDeadlineHurriesServicesThatHaveReplicasElsewhere(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.set(keys{"node_drain_deadline": "1m"})
		pool := r.seed(2)
		r.anchor(pool[1])
		web := r.replicate(nomadsim.JobSpec{}, pool[0], pool[0], pool[0], pool[0], pool[1])
		r.nomad.SetStartup(web, nomadsim.Startup{HealthyAfter: 2 * time.Minute})
		r.drive(1, 4*time.Minute) // one at a time would take eight
		r.wantServers(pool[1])
	})
}
