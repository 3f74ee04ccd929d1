package nomadsim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

func TestParityOfAJobsLife(t *testing.T) {
	holdParity(t, patient, func(s *scenario) {
		db := smallJob("db", nomadsim.Migrate{MaxParallel: 2, MinHealthyTime: time.Second, HealthyDeadline: time.Minute})
		db.Meta, db.GroupMeta, db.StickyDisk = map[string]string{"team": "a"}, map[string]string{"tier": "b"}, true
		db.HostVolumes = []drain.HostVolume{{Name: "data", ReadOnly: true}}
		web := smallJob("web", nomadsim.Migrate{MaxParallel: 1})
		web.DiskCopyTakes = time.Second
		s.startHealthy(db, 2)
		s.startHealthy(web, 1)
		s.awaitDeployments("")
		s.noteJob("db")
		s.noteJob("web")
		s.listings()

		web.Constraints = onPeer
		s.deploy(web, 1, nomadsim.DeploymentPaused)
		s.awaitDeployments("web v1 paused")
		const ended = "v0 parity complete healthy stop"
		s.stop("db", false)
		s.stop("web", true)
		s.awaitJob("db", ended, ended)
		s.awaitDeployments("")
		s.noteJob("db")
		s.awaitText("the jobs", "default/db service dead stopped=true", s.listJobs)
		s.awaitText("the jobs and allocations", "", func() []string {
			s.collect()
			return slices.Concat(s.listJobs(), describeAll(s.jobAllocations("db")), describeAll(s.jobAllocations("web")))
		})
	})
}

func (s *scenario) noteJob(id string) {
	job, _, err := s.api(s.config.Token).Jobs().Info(id, nil)
	s.must(err)
	group := job.TaskGroups[0]
	s.values = append(s.values, job.Stop, job.Version, job.Type, job.Meta, group.Meta, group.Count, group.EphemeralDisk,
		group.Migrate.MaxParallel, group.Migrate.MinHealthyTime, group.Migrate.HealthyDeadline, *job.JobModifyIndex >= *job.CreateIndex)
	for name, volume := range group.Volumes {
		s.values = append(s.values, name, volume.Type, volume.Source, volume.ReadOnly)
	}
}

func (s *scenario) listJobs() (lines []string) {
	jobs, _, err := s.api(s.limitToken(nomadsim.Token{})).Jobs().List(&api.QueryOptions{Namespace: "*"})
	s.must(err)
	for _, j := range jobs {
		lines = append(lines, fmt.Sprintf("%s/%s %s %s stopped=%t", j.Namespace, j.ID, j.Type, j.Status, j.Stop))
	}
	return lines
}

// listings notes what each token may list.
func (s *scenario) listings() {
	for _, token := range []nomadsim.Token{{NoListJobs: true}, {NoReadJob: true}, {DeniedNamespace: "default"}, {}} {
		nomad := s.api(s.limitToken(token))
		for _, namespace := range []string{"*", "default"} {
			query := &api.QueryOptions{Namespace: namespace}
			jobs, _, jobsErr := nomad.Jobs().List(query)
			deployments, _, deploymentsErr := nomad.Deployments().List(query)
			s.values = append(s.values, fmt.Sprintf("%+v in %s: %d jobs, %v; %d deployments, %v",
				token, namespace, len(jobs), jobsErr, len(deployments), deploymentsErr))
		}
		allocations, _, allocationsErr := nomad.Jobs().Allocations("db", false, nil)
		members, err := nomad.Agent().Members()
		s.must(err)
		server := members.Members[0]
		s.values = append(s.values, fmt.Sprint(len(allocations), allocationsErr),
			members.ServerRegion, server.Status, server.Tags["region"], len(server.Tags["id"]))
	}
}

func TestParityOfADynamicHostVolume(t *testing.T) {
	needsNomad(t, "1.10")
	holdParity(t, patient, func(s *scenario) {
		static := drain.HostVolume{Name: "data", ReadOnly: true}
		await := func(want ...drain.HostVolume) {
			nomadtest.Eventually(s.t, fmt.Sprint("the node has ", want), func() bool { return slices.Equal(s.node().HostVolumes, want) })
		}
		await(static)
		id, remove := s.addHostVolume("made")
		await(static, drain.HostVolume{Name: "made", ID: id})
		remove()
		await(static)
	})
}
