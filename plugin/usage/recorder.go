package usage

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

const (
	// every is how often a log is written. Where jobs are purged as they end, as some CI runners do, Nomad forgets their
	// allocations at once. So for hurryFor after such a one, it is written at shorter pauses.
	every      = time.Minute
	hurryEvery = 5 * time.Second
	hurryFor   = 15 * time.Minute

	// longestOutage is how long a log may be down with no gap. longestPause is the same for one that is only slow,
	// as under a policy with a long evaluation_interval. Nomad keeps an allocation that has ended for an hour.
	longestOutage = 3 * time.Minute
	longestPause  = 15 * time.Minute

	// lastAnswerTime is how long the last write waits for Nomad. It leaves the disk some of the time that a stop may take.
	lastAnswerTime = time.Second

	mostSpans = 1000

	// clusterFolder is that of a log of all nodes. No pool's has this name.
	clusterFolder = "cluster"
)

// Location says where a log is kept.
type Location struct {
	// Dir holds a folder for each log. Pool and Driver are empty for a log of the whole cluster.
	Dir, Pool, Driver string
	MaxBytes          int64
}

// Folder is the log's own.
func (p Location) Folder() string {
	if p.Pool == "" {
		return filepath.Join(p.Dir, clusterFolder)
	}
	return filepath.Join(p.Dir, p.Driver+"-"+url.QueryEscape(p.Pool))
}

// Recorder keeps one log. All that it needs after a restart is in the log's folder. The zero Recorder is ready for use.
type Recorder struct {
	// mu guards the fields up to writing, and is never held for a request or the disk.
	mu   sync.Mutex
	seen map[string]sighted
	// looked is the time of the last See. ends counts the servers that were seen to go, and endsWritten those in the log.
	looked            time.Time
	ends, endsWritten int
	// rested is when a write may follow the last one, and interrupt ends the requests of one that is running.
	rested    time.Time
	interrupt context.CancelFunc

	writing sync.Mutex
	lock    folderLock
	// wrote is the folder of the last write, if that went well, and version that of Nomad's allocations then.
	wrote   folder
	version string
	// purged is when Nomad was last found to have forgotten a running allocation, and took how long the last write did.
	purged time.Time
	took   time.Duration
}

// See notes the servers that there are now. It is cheap, and never waits for a Write.
func (r *Recorder) See(now time.Time, servers []Sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Without its monotonic reading, which stands still while the machine sleeps.
	now = now.Truncate(precision).UTC()
	next := make(map[string]sighted, len(servers))
	for _, server := range servers {
		s, known := r.seen[server.ID]
		if !known || !s.Down.IsZero() {
			s.first = now
		}
		if known && s.Down.IsZero() && !server.Down.IsZero() {
			r.ends++
		}
		if server.Node == "" && known {
			server.Node, server.NodeIndex, server.Resources, server.Devices, server.Boot = s.Node, s.NodeIndex, s.Resources, s.Devices, s.Boot
		}
		next[server.ID] = sighted{Sighting: server, first: s.first, last: now}
	}
	for id, s := range r.seen {
		// Only while nothing can be written does one stay that long.
		if _, listed := next[id]; listed || now.Sub(s.last) > remembered {
			continue
		}
		if s.missed.IsZero() {
			s.missed = now
			r.ends++
		}
		next[id] = s
	}
	r.seen, r.looked = next, now
}

// Urgent reports whether a server has gone, so that a Write should not wait for the end of the Pause.
// Nomad keeps an allocation's end for the next process, but a kill would lose a server's.
func (r *Recorder) Urgent() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ends > r.endsWritten && !time.Now().Before(r.rested)
}

// Totals counts the rows that a Write has added.
type Totals struct{ Allocations, Servers int }

// Write brings the log up to date. It must follow a See. It changes all files or none, so after an error or a kill the
// next Write makes up for it.
func (r *Recorder) Write(ctx context.Context, nomad Nomad, place Location) (Totals, error) {
	return r.write(ctx, nomad, place, false)
}

// WriteLast is the Write of a process that stops. If Nomad does not answer at once, it still writes the servers.
// It writes nothing long after the last See, as the servers may have gone since.
func (r *Recorder) WriteLast(ctx context.Context, nomad Nomad, place Location) (Totals, error) {
	r.mu.Lock()
	looked, interrupt := r.looked, r.interrupt
	r.mu.Unlock()
	if time.Since(looked) > longestOutage {
		return Totals{}, nil
	}
	if interrupt != nil {
		interrupt()
	}
	ctx, cancel := context.WithTimeout(ctx, lastAnswerTime)
	defer cancel()
	return r.write(ctx, nomad, place, true)
}

func (r *Recorder) write(ctx context.Context, nomad Nomad, place Location, last bool) (added Totals, err error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	r.mu.Lock()
	seen, ends := r.seen, r.ends // See replaces the map, and never changes it
	r.interrupt = interrupt
	r.mu.Unlock()

	f := folder(place.Folder())
	tolerated, version := longestOutage, ""
	if r.wrote == f {
		tolerated, version = longestPause, r.version
	}
	r.wrote = ""
	release, err := r.lock.take(f)
	if err != nil {
		return added, err
	}
	defer release()
	log, err := f.load()
	if err != nil {
		return added, err
	}
	if log.Version > 0 && log.Pool != place.Pool {
		return added, fmt.Errorf("%s is the log of the pool %q; move it away", f, log.Pool)
	}

	now := time.Now().Truncate(precision).UTC()
	before := Totals{len(log.allocations), len(log.servers)}
	log.servers = advanceServers(log.servers, seen, log.Servers, now)
	q := question{logged: log.Position, version: version}
	unadopted := maps.Clone(log.Servers)
	q.hosts, q.from = log.adoptNodes(seen)
	for _, row := range log.allocations {
		if row.Status == Running {
			q.running = append(q.running, row.ID)
		}
	}
	n, unanswered := q.ask(ctx, nomad)
	switch {
	case unanswered == nil:
		log.allocations, log.Position = advanceAllocations(log.allocations, n, q.hosts, now), n.position
		log.Watched = watchedUntil(log.Watched, now, tolerated)
	case last:
		// The next process must still read a new node's allocations from its registration on.
		log.Servers, n = unadopted, news{}
	default:
		return added, unanswered
	}
	log.Version, log.Pool = formatVersion, place.Pool
	maps.DeleteFunc(log.Servers, func(_ string, s knownServer) bool { return now.Sub(s.LastSeen) > remembered })
	added = Totals{len(log.allocations) - before.Allocations, len(log.servers) - before.Servers}
	if err := f.save(log, now, place.MaxBytes); err != nil {
		return Totals{}, err
	}
	if slices.ContainsFunc(slices.Collect(maps.Values(n.ended)), func(run drain.Run) bool { return run.Outcome == "" }) {
		r.purged = now
	}
	r.wrote, r.version, r.took = f, n.version, time.Since(now)
	r.noteWritten(seen, ends)
	return added, unanswered
}

// Pause returns how long to wait after a Write. In a hurry, it still writes no more than a tenth of the time.
func (r *Recorder) Pause() time.Duration {
	r.writing.Lock()
	defer r.writing.Unlock()
	if time.Since(r.purged) > hurryFor {
		return every
	}
	return r.shortestPause()
}

func (r *Recorder) shortestPause() time.Duration { return min(max(hurryEvery, 10*r.took), every) }

// noteWritten drops the servers whose end has been written, unless they are back.
func (r *Recorder) noteWritten(written map[string]sighted, ends int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endsWritten, r.rested = ends, time.Now().Add(r.shortestPause())
	r.seen = maps.Clone(r.seen)
	maps.DeleteFunc(r.seen, func(id string, s sighted) bool { return !s.missed.IsZero() && s.missed.Equal(written[id].missed) })
}

// Close lets another Recorder have the folder. No Write may be running.
func (r *Recorder) Close() { r.lock.drop() }

func watchedUntil(spans []Span, now time.Time, tolerated time.Duration) []Span {
	if last := len(spans) - 1; last >= 0 && now.Sub(spans[last].To) <= tolerated {
		spans[last].To = later(spans[last].To, now)
		return spans
	}
	return append(slices.Clone(spans[max(len(spans)+1-mostSpans, 0):]), Span{now, now})
}
