package pack

import (
	"testing"
	"time"
)

// Two servers hold 6 + 2 GB each. If the small allocations come first, they share one, and a large one is left over.
func TestExtraIsBoughtOnlyWhereNomadsOrderWouldLeaveWorkOver(t *testing.T) {
	for name, c := range map[string]struct {
		smallIsOlder          bool
		priorityOfLarge, most int
		want                  string
	}{
		"the large job is older":       {false, 0, 9, "node node"},
		"the small job is older":       {true, 0, 9, "node node node"},
		"the large job has priority":   {true, 1, 9, "node node"},
		"the pool has no room for one": {true, 0, 2, "node node"},
	} {
		pool, waiting := emptyPool("workers", offer("node", 4, 8, 1)), queue{}
		pool.Limits.Servers = c.most
		waiting.wait(2, needing(6))
		waiting.wait(2, needing(2))
		waiting[0].Since, waiting[0].Priority, waiting[1].Since = now, c.priorityOfLarge, now.Add(time.Second)
		if c.smallIsOlder {
			waiting[1].Since = now.Add(-time.Second)
		}
		if got := bought(waiting.buy(pool), pool.Name); got != c.want {
			t.Errorf("%s: %q is bought, want %q", name, got, c.want)
		}
	}
}
