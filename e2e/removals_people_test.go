//go:build removals

package e2e

import (
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/harness"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadtest"
)

func TestRemovalByAPersonMovesServicesWithoutForce(t *testing.T) {
	s := newSite(t, harness.OpenStack, nomadtest.Options{})
	pool := s.grow(3)
	spare := pool[0]
	s.protect(spare)
	web := work{name: "web", count: 2, group: quickMoves + oneOnEach}
	db := work{name: "db", count: 1, group: quickMoves}
	s.place(web, spare, pool[1])
	s.place(db, pool[2])
	oneServes := s.untouched(web, 1)

	t.Log("an interruption")
	s.must(s.command("replace -yes "+pool[2].Name, 0))
	s.awaitGone(pool[2])
	s.awaitPlaced(db, s.cloud, 3)
	s.stopJob(db)

	t.Log("a safe move")
	s.must(s.command("retire -yes "+pool[1].Name, 0))
	s.awaitGone(pool[1])
	s.awaitPlaced(web, s.cloud, 3)
	oneServes()
}

func TestRemovalByReplaceOrEmptyNeedsForceForDataAndOutages(t *testing.T) {
	s := newSite(t, harness.Exoscale, nomadtest.Options{})
	pool := s.grow(3)
	holder, stuck, movable := pool[0], pool[1], pool[2]
	s.place(work{name: "queue", count: 1, group: quickMoves + "ephemeral_disk { sticky = true }"}, holder)
	s.place(work{name: "quorum", count: 3, group: quickUpdate + "migrate { max_parallel = 0 }"}, stuck)

	s.requestWaits("replace", holder, "sticky disk of queue")
	s.requestWaits("replace", stuck, "max_parallel = 0")
	s.wantNeverDrained(pool...)
	s.wantCreates(3)

	s.must(s.command("empty -yes -pool workers", 0))
	s.awaitGone(movable)
	s.awaitSays("status -strict", 1, "sticky disk of queue", "max_parallel = 0")
	s.wantNeverDrained(holder, stuck)

	s.must(s.command("empty -yes -force -pool workers", 0, "sticky disk of queue", "max_parallel = 0"))
	s.awaitGone(holder, stuck)
}
