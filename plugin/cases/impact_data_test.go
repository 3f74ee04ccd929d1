package cases

import (
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/cloudtest"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

// dataOn puts data on a server whose node has the static volume pgdata, and returns the words that name it.
type dataOn func(r *rig, s server) string

var kindsOfData = map[string]dataOn{
	"static volume": func(r *rig, s server) string {
		r.replicate(writingTo("pgdata"), s)
		return "host volume pgdata may hold data of job db"
	},
	"static volume of a stopped job": func(r *rig, s server) string {
		r.nomad.StopJob(r.replicate(writingTo("pgdata"), s))
		return "host volume pgdata may hold data of job db"
	},
	"unused dynamic volume": func(r *rig, s server) string {
		r.nomad.AddHostVolume(s.node, "nightly")
		return "dynamic host volume nightly"
	},
	"sticky disk": func(r *rig, s server) string {
		r.replicate(nomadsim.JobSpec{ID: "cache", StickyDisk: true}, s)
		return "sticky disk of cache.main[0]"
	},
}

func TestServerWithDataGoesOnlyByForce(t *testing.T) {
	onBothCloudsWithEach(t, kindsOfData, func(t *testing.T, r *rig, put dataOn) {
		r.keepRecord()
		pool := r.seed(3, withVolume("pgdata"))
		r.anchor(pool[1])
		named := put(r, pool[0])
		r.drive(1, 3*time.Minute)
		r.wantServers(pool[0], pool[1])
		r.wantHindered("scale-in", pool[0].Name, named, "-force")

		r.ask("retire", pool[0])
		r.tick(3 * time.Minute)
		r.wantServing(pool[0])
		r.wantHindered("replace", named)

		r.force("retire", pool[0])
		r.tickUntilGone(pool[0])
		r.tick(2 * time.Minute)
		r.wantStuck()
	})
}

func TestNoMoneyIsSavedAndNoSuccessorBoughtAtTheCostOfData(t *testing.T) {
	onBothCloudsWithEach(t, kindsOfData, func(t *testing.T, r *rig, put dataOn) {
		r.byDemand(keys{"may_interrupt": "true", "max_age": "20m"})
		r.interval = 30 * time.Second
		r.guestsAre(withVolume("pgdata"))
		pool := r.growFirst(2)
		r.anchor(pool[1])
		put(r, pool[0])
		r.follow(30*time.Minute, noMax)
		r.wantServers(pool...)
		r.wantRequests(0, sim.OpDrain)
		r.wantRequests(2, sim.OpCreate)
	})
}

func TestVolumeThatHoldsNoDataKeepsNoServer(t *testing.T) {
	onBothCloudsWithEach(t, map[string]func(*rig, server){
		"unused": func(*rig, server) {},
		"only read": func(r *rig, s server) {
			r.replicate(nomadsim.JobSpec{HostVolumes: []drain.HostVolume{{Name: "pgdata", ReadOnly: true}}}, s)
		},
		"written by a system job": func(r *rig, _ server) {
			r.nomad.AddJob(nomadsim.JobSpec{Type: nomadsim.System, HostVolumes: []drain.HostVolume{{Name: "pgdata"}}})
		},
		"its job is purged": func(r *rig, s server) { r.nomad.PurgeJob(r.replicate(writingTo("pgdata"), s)) },
		"disposable": func(r *rig, s server) {
			r.set(keys{"disposable_volumes": "pg*,scratch[0]"})
			r.replicate(writingTo("pgdata"), s)
			r.nomad.AddHostVolume(s.node, "scratch[0]")
		},
	}, func(t *testing.T, r *rig, use func(*rig, server)) {
		pool := r.seed(2, withVolume("pgdata"))
		r.anchor(pool[1])
		use(r, pool[0])
		r.mustScale(1)
		r.wantServers(pool[1])
	})
}

func TestStoppedJobKeepsItsVolumeAfterItsAllocationsAreCollected(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		holder := r.add(cloudtest.Machine{}, withVolume("pgdata"))
		r.nomad.StopJob(r.replicate(writingTo("pgdata"), holder))
		pass(time.Minute)
		r.nomad.CollectAllocations()
		r.add(cloudtest.Machine{}, withVolume("pgdata")) // too late to have run the job
		r.drive(0, 2*time.Minute)
		r.wantServers(holder)

		r.nomad.CollectJobs()
		r.drive(0, 2*time.Minute)
		r.wantSize(0)
	})
}

func TestTokenThatCannotListJobsKeepsOnlyServersWithWritableVolumes(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.nomad.SetToken(nomadsim.Token{NoListJobs: true})
		unknown := r.add(cloudtest.Machine{}, withVolume("pgdata"))
		r.seed(2)
		r.drive(0, 3*time.Minute)
		r.wantServers(unknown)
		r.wantHindered("scale-in", "pgdata", "list-jobs")
	})
}

func TestVolumeThatIsMadeDuringADrainEndsIt(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		s := r.add(cloudtest.Machine{})
		batch := r.runBatch(s)
		r.drive(0, 20*time.Second)
		r.nomad.AddHostVolume(s.node, "results")
		r.nomad.FinishAllocation(batch)
		r.drive(0, 5*time.Minute)
		r.wantServing(s)
		r.wantLogged("keeping server", "dynamic host volume results")
	})
}

func TestDiskIsCopiedToItsEndWhateverTheDeadline(t *testing.T) {
	onBothCloudsWithEach(t, map[string]string{"no deadline": "", "a deadline": "5m"}, func(t *testing.T, r *rig, deadline string) {
		r.set(keys{"node_drain_deadline": deadline})
		r.interval = time.Minute
		pool := r.seed(2)
		r.anchor(pool[1])
		r.run(pool[0], nomadsim.JobSpec{DiskCopyTakes: 45 * time.Minute})
		r.drive(1, 44*time.Minute)
		r.wantSize(2)
		r.wantReady(1)
		r.drive(1, 3*time.Minute)
		r.wantServers(pool[1])
	})
}
