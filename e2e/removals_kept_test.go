//go:build removals

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/examples"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

// hazard puts something on a server that its removal would lose. The protected server spare has room for it.
type hazard func(s *site, on, spare server)

// onlyForceRemoves gives each hazard a server of its own. The key is what the commands must say of it.
func (s *site) onlyForceRemoves(hazards map[string]hazard) {
	s.Helper()
	reasons := slices.Sorted(maps.Keys(hazards))
	pool := s.grow(1 + len(hazards))
	spare, kept := pool[0], pool[1:]
	s.protect(spare)
	for i, reason := range reasons {
		hazards[reason](s, kept[i], spare)
	}

	s.Log("saving money, even with consent to interruptions")
	s.saveMoney(map[string]string{"may_interrupt": "true"})
	s.awaitSays("status", 0, reasons...)
	s.wantNeverDrained(kept...)

	s.Log("the policy, even with a deadline")
	s.followDial(1, map[string]string{"node_drain_deadline": "5s"})
	s.awaitSays("status -strict", 1, reasons...)
	s.wantNeverDrained(kept...)

	s.Log("a person")
	for i, reason := range reasons {
		s.requestWaits("retire", kept[i], reason)
	}
	s.wantNeverDrained(kept...)
	for _, doomed := range kept {
		s.must(s.command("retire -yes -force "+doomed.Name, 0))
	}
	s.awaitGone(kept...)
}

func mounts(source, more string) string {
	return fmt.Sprintf("volume \"data\" {\ntype = \"host\"\nsource = %q\n%s\n}\n", source, more)
}

// withVolumes gives every server these static host volumes.
func (s *site) withVolumes(names ...string) {
	var image harness.Image
	for _, name := range names {
		image.HostVolumes = append(image.HostVolumes, nomadtest.HostVolume{Name: name})
	}
	s.guests.SetImage(image)
}

// stopAndKeep stops a job without a purge, as before an upgrade.
func (s *site) stopAndKeep(w work) {
	s.Helper()
	_, _, err := s.nomad.API().Jobs().Deregister(w.name, false, nil)
	s.must(err)
}

func (s *site) needNomad(version string) {
	s.Helper()
	recent, err := nomadtest.AtLeast(s.Context(), version)
	s.must(err)
	if !recent {
		s.Skipf("needs Nomad %s", version)
	}
}

func (s *site) createVolume(namespace, name string, on server) {
	s.Helper()
	volumes := s.nomad.API().HostVolumes()
	created, _, err := volumes.Create(&api.HostVolumeCreateRequest{Volume: &api.HostVolume{
		Namespace: namespace, Name: name, NodeID: on.nodeID, PluginID: "mkdir",
		RequestedCapabilities: []*api.HostVolumeCapability{{
			AccessMode: api.HostVolumeAccessModeSingleNodeWriter, AttachmentMode: api.HostVolumeAttachmentModeFilesystem,
		}},
	}}, &api.WriteOptions{Namespace: namespace})
	s.must(err)
	s.await("the volume is ready", func() error {
		volume, _, err := volumes.Get(created.Volume.ID, &api.QueryOptions{Namespace: namespace})
		if err == nil && volume.State != api.HostVolumeStateReady {
			return fmt.Errorf("it is %s", volume.State)
		}
		return err
	})
}

func TestRemovalKeepsStaticVolumesAndStickyDisks(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{})
	s.withVolumes("pgdata", "archive")
	s.onlyForceRemoves(map[string]hazard{
		"host volume pgdata may hold data": func(s *site, on, _ server) {
			s.place(work{name: "db", count: 1, group: quickMoves + mounts("pgdata", "")}, on)
		},
		"host volume archive may hold data": func(s *site, on, _ server) {
			stopped := work{name: "stopped", count: 1, group: quickMoves + mounts("archive", "")}
			s.place(stopped, on)
			s.stopAndKeep(stopped)
		},
		"sticky disk of queue": func(s *site, on, _ server) {
			s.place(work{name: "queue", count: 1, group: quickMoves + "ephemeral_disk { sticky = true }"}, on)
		},
	})
}

func TestRemovalKeepsDynamicVolumes(t *testing.T) {
	s := newSite(t, harness.Exoscale, nomadtest.Options{})
	s.needNomad("1.10.0")
	s.onlyForceRemoves(map[string]hazard{
		"dynamic host volume unused": func(s *site, on, _ server) { s.createVolume("default", "unused", on) },
		"dynamic host volume pgdata": func(s *site, on, _ server) {
			s.createVolume("default", "pgdata", on)
			db := work{name: "db", count: 1, group: quickMoves + mounts("pgdata", "sticky = true")}
			s.place(db, on)
			s.stopAndKeep(db)
		},
	})
}

func TestRemovalKeepsServicesThatMightNotComeBack(t *testing.T) {
	s := newSite(t, harness.Exoscale, nomadtest.Options{})
	s.onlyForceRemoves(map[string]hazard{
		"job broken is not proven": func(s *site, on, _ server) {
			const impatient = "update {\nmin_healthy_time = \"3s\"\nhealthy_deadline = \"30s\"\nprogress_deadline = \"31s\"\n}\n"
			broken := work{name: "broken", count: 2, group: impatient + quickMigrate + noRestarts}
			s.place(broken, on)
			broken.script = "exit 1"
			s.submit(broken)
			s.awaitDeployment(broken, api.DeploymentStatusFailed)
		},
		// The new version may run only on the spare, which is no home for the old one.
		"job canaries is not proven": func(s *site, on, spare server) {
			const update = "update {\nmin_healthy_time = \"1s\"\ncanary = 1\n}\n"
			const where = "constraint {\nattribute = \"${node.unique.id}\"\noperator = %q\nvalue = %q\n}"
			canaries := work{name: "canaries", count: 1, group: update + quickMigrate, job: fmt.Sprintf(where, "!=", spare.nodeID)}
			s.place(canaries, on)
			canaries.job = fmt.Sprintf(where, "=", spare.nodeID)
			s.submit(canaries)
			s.await("the canary runs", func() error { return s.allRunning(work{name: canaries.name, count: 2}) })
		},
		"job halfway is not proven": func(s *site, on, _ server) {
			halfway := work{name: "halfway", count: 2, group: quickMoves}
			s.place(halfway, on)
			halfway.group, halfway.script = "update {\nmin_healthy_time = \"4m\"\ncanary = 1\n}\n"+quickMigrate, "true; "+sleep
			s.submit(halfway)
			s.awaitDeployment(halfway, api.DeploymentStatusRunning)
			deployment, _, err := s.nomad.API().Jobs().LatestDeployment(halfway.name, nil)
			s.must(err)
			s.operator("deployment", "pause", deployment.ID)
			s.awaitDeployment(halfway, api.DeploymentStatusPaused)
		},
		"max_parallel = 0": func(s *site, on, _ server) {
			s.place(work{name: "quorum", count: 3, group: quickUpdate + "migrate { max_parallel = 0 }"}, on)
		},
		"only 1 of 2 replicas healthy": func(s *site, on, _ server) {
			const noSecondTry = "reschedule {\nattempts = 0\nunlimited = false\n}\n"
			limping := work{name: "limping", count: 2, group: quickMoves + noRestarts + noSecondTry}
			s.place(limping, on)
			s.operator("alloc", "signal", "-s", "SIGKILL", s.running(limping)[0].ID)
			s.await("a replica has failed", func() error { return s.allRunning(work{name: limping.name, count: 1}) })
		},
	})
}

func TestRemovalKeepsAServiceThatHasNoRoom(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{})
	pool := s.grow(2)
	s.protect(pool[1])
	s.place(work{name: "wide", count: 2, memory: 600, group: quickMoves}, pool...)
	s.saveMoney(map[string]string{"may_interrupt": "true"})
	s.wantNeverDrained(pool...)
	s.followDial(1, nil)
	s.awaitSays("status -strict", 1, `wide\.main`)
	s.awaitSays("history", 0, `wide\.main`)
	s.requestWaits("retire", pool[0], `wide\.main`)
	s.wantNeverDrained(pool...)
	s.must(s.command("retire -yes -force "+pool[0].Name, 0))
	s.awaitGone(pool[0])
}

func TestRemovalWithoutRequireFitNeedsNoRoom(t *testing.T) {
	s := newSite(t, harness.Exoscale, nomadtest.Options{})
	pool := s.grow(2)
	s.protect(pool[1])
	wide := work{name: "wide", count: 2, memory: 600, group: quickMoves}
	s.place(wide, pool...)
	oneServes := s.untouched(wide, 1)
	s.followDial(1, map[string]string{"require_fit": "false"})
	s.awaitGone(pool[0])
	oneServes()
}

func TestRemovalTakesDisposableVolumes(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{})
	s.withVolumes("cache-images", "pgdata")
	pool := s.grow(3)
	s.protect(pool[0])
	proxy := work{name: "proxy", count: 2, group: quickMoves + mounts("cache-images", "")}
	db := work{name: "db", count: 1, group: quickMoves + mounts("pgdata", "")}
	s.place(proxy, pool[1])
	s.place(db, pool[2])
	s.stopAndKeep(db)

	s.saveMoney(map[string]string{"disposable_volumes": "cache-*"})
	s.awaitGone(pool[1])
	s.awaitPlaced(proxy, s.cloud, 2)
	s.stopJob(proxy) // it may now be on both nodes, which would keep them
	s.awaitSays("status", 0, "host volume pgdata may hold data")
	s.wantNeverDrained(pool[2])
	s.stopJob(db)
	s.awaitGone(pool[2])
}

func TestRemovalTakesNoVolumeOfAnotherNamespaceForAHome(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{})
	s.needNomad("1.10.0")
	pool := s.grow(2)
	s.protect(pool[1])
	s.operator("namespace", "apply", "other")
	s.createVolume("default", "cache", pool[0])
	s.createVolume("other", "cache", pool[1])
	s.place(work{name: "proxy", count: 1, group: quickMoves + mounts("cache", "")}, pool[0])
	s.followDial(1, map[string]string{"disposable_volumes": "cache"})
	s.awaitSays("status -strict", 1, `proxy\.main`)
	s.wantNeverDrained(pool[0])
}

// The last release's token cannot list jobs, so it cannot see a stopped one that has data.
func TestRemovalKeepsDataUnderEitherToken(t *testing.T) {
	t.Parallel()
	release, _ := bothBuilds(t)
	for name, test := range map[string]struct {
		rules string
		left  int
	}{
		"the example's":      {examples.Read("nomad/acl-policy.hcl"), 1},
		"the last release's": {release.read(t, "examples/nomad/acl-policy.hcl"), 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, harness.Exoscale, nomadtest.Options{ACL: true})
			var err error
			s.token, err = s.nomad.NewToken(t.Context(), "autoscaler", test.rules)
			s.must(err)
			s.withVolumes("pgdata")
			holder := s.grow(2)[0]
			db := work{name: "db", count: 1, group: quickMoves + mounts("pgdata", "")}
			s.place(db, holder)
			s.stopAndKeep(db)
			s.withVolumes()
			s.scaleTo(s.cloud, 3)

			s.dial.Set(0)
			s.awaitSize(test.left)
			s.awaitSays("status -strict", 1, "host volume pgdata may hold data")
			s.wantNeverDrained(holder)
			s.awaitSize(test.left)
		})
	}
}

func TestRemovalKeepsADeadServerThatHasData(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{HeartbeatGrace: 20 * time.Second})
	s.withVolumes("pgdata")
	s.followDial(3, map[string]string{"unhealthy_timeout": "5s"})
	s.awaitSize(3)
	pool := s.servers()
	holder, empty := pool[0], pool[1]
	s.place(work{name: "db", count: 1, group: quickMoves + mounts("pgdata", "")}, holder)

	// Two that are silent at once could be a partition, and would both be kept.
	s.guests.Crash(empty.ID)
	s.awaitGone(empty)
	s.awaitSize(3)
	s.guests.Crash(holder.ID)
	s.awaitMarks(s.cloud, holder.Machine, "that it is set aside", func(marks cloud.Marks) bool { return marks.SetAside })
	s.awaitSays("status", 0, "count 3", "set-aside", "pgdata")
	s.wantCreates(5)

	s.must(s.nomad.API().System().GarbageCollect())
	s.followDial(3, map[string]string{"unhealthy_timeout": "5s"})
	s.awaitEvaluations()
	s.requestWaits("retire", holder, "held a host volume or a sticky disk when it went down")
	s.must(s.command("retire -yes -force "+holder.Name, 0))
	s.awaitGone(holder)
	s.wantCreates(5)
}
