package state

import (
	"testing"
	"time"
)

var now = time.Unix(1_000_000_000, 0)

func TestChangedJobIsNoLongerRefused(t *testing.T) {
	untaken := map[string]Place{"workers": {}}
	suspicion := Suspicion{}.Of(1, 0, nil, now).After(true, untaken, now).After(true, untaken, now.Add(Grace))
	for version, refused := range []bool{true, false} {
		if got := suspicion.Of(1, uint64(version), nil, now); got.Misses["workers"].Active(now.Add(Grace)) != refused {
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
