package record

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

const path = "pools/workers"

type rig struct {
	*testing.T
	Client
	sim *nomadsim.Sim
}

func withStore(t *testing.T, test func(rig)) {
	synctest.Test(t, func(t *testing.T) {
		nomad := nomadsim.New(&sim.InProcess{})
		defer nomad.Close()
		client, err := drain.New(nomad.Config())
		if err != nil {
			t.Fatal(err)
		}
		test(rig{t, NewClient(client, "pools"), nomad})
	})
}

func (r rig) update(change func(*Record)) {
	r.Helper()
	if err := r.Update(r.Context(), "workers", func(record *Record) error { change(record); return nil }); err != nil {
		r.Fatal(err)
	}
}

func (r rig) record() Record {
	r.Helper()
	record, err := r.Read(r.Context(), "workers")
	if err != nil {
		r.Fatal(err)
	}
	return record
}

func TestWriteDoesNotUndoAPauseThatCameAfterItsRead(t *testing.T) {
	withStore(t, func(r rig) {
		hold, tries := &Hold{Kind: Paused, By: "ann", At: time.Now()}, 0
		r.update(func(record *Record) {
			if tries++; tries == 1 {
				r.update(func(record *Record) { record.Hold = hold })
			}
			record.Add(event.Event{Kind: event.Created})
		})
		if got := r.record(); !cmp.Equal(got.Hold, hold) || len(got.Events()) != 1 || tries != 2 {
			r.Errorf("after %d tries the hold is %+v, with the events %+v", tries, got.Hold, got.Events())
		}
		r.update(func(record *Record) { record.Hold = nil })
		if items := r.sim.Variable(path); items[itemHold] != "" || items[itemEvents] == "" {
			r.Errorf("after resuming: %v", items)
		}
	})
}

func TestWriteKeepsWhatALaterReleaseAdded(t *testing.T) {
	withStore(t, func(r rig) {
		items := map[string]string{
			"format": "1", "pool": "workers", "new": "item",
			"hold":   `{ "kind": "paused", "zone": 7 }`,
			"events": `[{"kind":"moved","to":"moon"}]`,
		}
		r.sim.SetVariable(path, items)
		r.update(func(record *Record) {
			record.Add(event.Event{Time: time.Unix(0, 0), Pool: "workers", Kind: event.Created})
		})
		items["events"] = `[{"kind":"moved","to":"moon"},{"time":"1970-01-01T00:00:00Z","kind":"created"}]`
		if diff := cmp.Diff(items, r.sim.Variable(path)); diff != "" {
			r.Error(diff)
		}
	})
}

func TestNoChangeIsNoWrite(t *testing.T) {
	withStore(t, func(r rig) {
		r.update(func(*Record) {})
		e := event.Event{Time: time.Now(), Kind: event.Kept, Why: `<a href="x">`}
		for range 3 {
			r.update(func(record *Record) { record.Add(e) })
		}
		if writes := r.sim.Wire().Writes(); len(writes) != 1 {
			r.Errorf("wrote %v", writes)
		}
	})
}

func TestOldestEventsMakeRoom(t *testing.T) {
	for length, least := range map[int]int{1: MaxEvents, 500: 100} {
		withStore(t, func(r rig) {
			r.update(func(record *Record) {
				record.Hold, record.Shapes = &Hold{Kind: HeldEmpty}, []byte(`{"a":1}`)
				for i := range 500 {
					record.Add(event.Event{Kind: event.Created, Server: fmt.Sprint(i), Why: strings.Repeat("x", length)})
				}
			})
			got := r.record()
			events := got.Events()
			if n := len(events); n < least || n > MaxEvents || events[n-1].Server != "499" || got.Hold == nil || got.Shapes == nil {
				r.Errorf("kept %d events of length %d, the hold %v and the shapes %s", n, length, got.Hold, got.Shapes)
			}
		})
	}
}

func TestWhatCannotBeReadIsNotOverwritten(t *testing.T) {
	for want, items := range map[string]map[string]string{
		"upgrade":            {"format": "2"},
		"another state_path": {"password": "someone else's"},
		"nomad var purge":    {"format": "1", "hold": "yes"},
	} {
		withStore(t, func(r rig) {
			r.sim.SetVariable(path, items)
			err := r.Update(r.Context(), "workers", func(record *Record) error { record.Running = &Running{}; return nil })
			if err == nil || !strings.Contains(err.Error(), want) || !cmp.Equal(items, r.sim.Variable(path)) {
				r.Errorf("got %v and %v, want %q and no change", err, r.sim.Variable(path), want)
			}
		})
	}
}

func TestEachPoolNameGetsAPathOfItsOwn(t *testing.T) {
	withStore(t, func(r rig) {
		long := strings.Repeat("é", 100)
		for _, pool := range []string{"a", "A", "a.b", "a~2Eb", "a/b", "..", "a b?c#d", long + "1", long + "2"} {
			err := r.Update(r.Context(), pool, func(record *Record) error {
				if record.Hold != nil {
					return errors.New("it shares a variable with " + record.Hold.By)
				}
				record.Hold = &Hold{Kind: Paused, By: pool}
				return nil
			})
			if err != nil || strings.Count(r.Path(pool), "/") != 1 {
				r.Errorf("%q at %s: %v", pool, r.Path(pool), err)
			}
		}
	})
}

func TestStoreWithoutAPathIsOff(t *testing.T) {
	if _, err := NewClient(new(drain.Client), "").Read(t.Context(), "workers"); !errors.Is(err, ErrOff) {
		t.Errorf("got %v", err)
	}
}
