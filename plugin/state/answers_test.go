package state

import (
	"testing"
	"time"
)

var now = time.Unix(1_000_000_000, 0)

func TestChangedJobIsNoLongerRefused(t *testing.T) {
	untaken := Outcome{Need: Need{Count: 1}, Untaken: true}
	suspicion := Suspicion{}.After(untaken, now).After(untaken, now.Add(Grace))
	for version, refused := range []bool{true, false} {
		if got := suspicion.Apply(Need{Count: 1, Version: uint64(version)}, now.Add(Grace)); (got.Refused != "") != refused {
			t.Errorf("version %d: %+v", version, got)
		}
	}
}

func TestPoolAboveItsMaxPassesWorkOn(t *testing.T) {
	const count, most = 4, 3
	answers := Answers{}.AfterQuery(count, count+1, true, now).AfterScale(count, most)
	if room := answers.Room(count); room != 0 {
		t.Errorf("the other pools take it to have room for %d", room)
	}
}
