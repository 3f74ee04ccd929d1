package usage

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

// world is a pool and its Nomad, with a Recorder. It runs under a fake clock.
type world struct {
	t        *testing.T
	place    Location
	recorder *Recorder
	servers  []Sighting
	// runs is what Nomad has, the oldest first.
	runs     []drain.Run
	index    uint64
	made     int
	requests int
	denied   bool
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, recorder: new(Recorder), place: Location{Dir: t.TempDir(), Pool: "web", Driver: "os-nova", MaxBytes: 1 << 30}}
	t.Cleanup(func() { w.recorder.Close() })
	return w
}

func (w *world) restart() {
	w.recorder.Close()
	w.recorder = new(Recorder)
}

func (w *world) addServer(id string, price float64) {
	w.index++
	w.servers = append(w.servers, Sighting{NodeIndex: w.index, Server: Server{
		Start: time.Now(), Pool: w.place.Pool, Size: "small", Zone: "az1", Price: price, Priced: price > 0,
		Resources: Resources{1000, 1000}, Boot: 30 * time.Second, ID: id, Name: "name-" + id, Node: "node-" + id,
	}})
}

func (w *world) run(server, job string) (id string) {
	w.index++
	w.made++
	id = fmt.Sprint("alloc-", w.made)
	w.runs = append(w.runs, drain.Run{
		ID: id, NodeID: "node-" + server, Group: "g", Job: drain.JobKey{Namespace: "default", ID: job}, Type: "batch",
		Resources: drain.Resources{CPU: 100, MemoryMB: 250}, Placed: drain.Position{Index: w.index, Time: time.Now().UTC()},
	})
	return id
}

func (w *world) end(id string) {
	w.index++
	run := &w.runs[slices.IndexFunc(w.runs, func(run drain.Run) bool { return run.ID == id })]
	run.Outcome, run.Ended = "complete", time.Now()
}

func (w *world) collect() {
	w.index++
	w.runs = slices.DeleteFunc(w.runs, func(run drain.Run) bool { return run.Outcome != "" })
}

func (w *world) tryWrite() error {
	w.recorder.See(time.Now(), w.servers)
	_, err := w.recorder.Write(w.t.Context(), w, w.place)
	return err
}

func (w *world) writeAfter(d time.Duration) {
	w.t.Helper()
	time.Sleep(d)
	must(w.t, w.tryWrite())
}

func (w *world) read() *Log {
	w.t.Helper()
	log := new(Log)
	must(w.t, Scan(w.place.Dir, time.Time{}, log.Visitor()))
	return log
}

// want takes each row as its ID, status and duration, the servers first.
func (w *world) want(rows ...string) {
	w.t.Helper()
	var got []string
	log := w.read()
	for _, s := range log.Servers {
		got = append(got, fmt.Sprint(s.ID, " ", s.Status, " ", s.Duration))
	}
	for _, a := range log.Allocations {
		got = append(got, fmt.Sprint(a.ID, " ", a.Status, " ", a.Duration))
	}
	if !slices.Equal(got, rows) {
		w.t.Errorf("the log has %q, want %q", got, rows)
	}
}

func (w *world) CanSeeWork(context.Context) error {
	if w.denied {
		return drain.ErrDenied
	}
	return nil
}

func (w *world) RunsAfter(_ context.Context, after drain.Position, wanted func(string) bool) (drain.Runs, error) {
	list := drain.Runs{Version: fmt.Sprint(w.index)}
	for _, run := range w.runs {
		if list.Newest = list.Newest.Past(run.Placed); run.Placed.After(after) && wanted(run.NodeID) {
			list.Runs = append(list.Runs, run)
		}
	}
	return list, nil
}

func (w *world) Unended(context.Context) (map[string]bool, error) {
	w.requests++
	ids := map[string]bool{}
	for _, run := range w.runs {
		ids[run.ID] = run.Outcome == ""
	}
	return ids, nil
}

func (w *world) Run(_ context.Context, id string) (drain.Run, error) {
	if i := slices.IndexFunc(w.runs, func(run drain.Run) bool { return run.ID == id }); i >= 0 {
		return w.runs[i], nil
	}
	return drain.Run{}, drain.ErrNotFound
}

// Asked has each wait a second and a half.
func (w *world) Asked(_ context.Context, _ drain.JobKey, runs []drain.Run) (map[string]time.Time, error) {
	asked := map[string]time.Time{}
	for _, run := range runs {
		asked[run.ID] = run.Placed.Time.Add(-1500 * time.Millisecond)
	}
	return asked, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
