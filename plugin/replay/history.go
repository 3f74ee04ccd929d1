package replay

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/usage"
)

// longestTrace bounds the time that a replay takes.
const longestTrace = 2 * 366 * 24 * time.Hour

// History is what a usage log, or a plain trace, says of one pool.
type History struct {
	Pool string
	Trace
	// Leases holds its servers, and Waits those of its allocations. Either may be empty.
	Leases []Lease
	Waits  []time.Duration
	// Sizes holds those of its servers, the most used first, each as it was last seen.
	Sizes []Offer
	// Overhead is what system jobs take of each node.
	Overhead Size
	// Boot is the median of its servers', or 0 if none is known.
	Boot time.Duration
}

// poolRows is one pool's rows. Its times count from 1970 until the pool's origin is known.
type poolRows struct {
	work    []Work
	waits   []time.Duration // of each Work, or noWait
	servers []usage.Server
	system  []usage.Allocation
	// logged is true if its rows come from a log, and not from a plain trace.
	logged bool
}

const noWait = time.Duration(-1)

// Read returns the history of one pool, from since on. Where the log has only one pool, that will do for any name unless exact is true.
func Read(path, pool string, exact bool, since time.Time) (*History, error) {
	pools, counted := map[string]*poolRows{}, 0
	rowsOf := func(name string) *poolRows {
		if pools[name] == nil {
			pools[strings.Clone(name)] = new(poolRows)
		}
		return pools[name]
	}
	var watches []usage.Watch
	err := usage.Scan(path, since, usage.Visitor{
		Watch: func(w usage.Watch) error {
			watches = append(watches, w)
			return nil
		},
		Server: func(s usage.Server) error {
			rows := rowsOf(s.Pool)
			rows.servers = append(rows.servers, s)
			return nil
		},
		Allocation: func(a usage.Allocation) error {
			if counted += a.Count; counted > usage.MaxAllocations {
				return fmt.Errorf("it has over %d allocations; take a shorter time", usage.MaxAllocations)
			}
			rowsOf(a.Pool).add(&a)
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(pools, func(_ string, rows *poolRows) bool { return len(rows.work) == 0 })
	if pool, err = choosePool(slices.Sorted(maps.Keys(pools)), pool, exact); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	h := pools[pool].history(pool, watchedSpans(watches, pool, since), since)
	if h.End() > longestTrace {
		return nil, fmt.Errorf("%s: it spans %.0f days; write seconds, not milliseconds, and replay at most two years", path, h.End().Hours()/24)
	}
	if h.End() == 0 {
		return nil, fmt.Errorf("%s: every duration_s is 0, so there is no demand; write how long each allocation runs", path)
	}
	return h, nil
}

func choosePool(names []string, wanted string, exact bool) (string, error) {
	switch {
	case len(names) == 0:
		return "", errors.New("it has no service or batch allocation in that time")
	case slices.Contains(names, wanted) && (wanted != "" || exact):
		return wanted, nil
	case len(names) == 1 && !exact:
		return names[0], nil
	}
	return "", fmt.Errorf("it has the pools %q; name one with -log-pool", names)
}

func sinceEpoch(at time.Time) time.Duration { return at.Sub(time.Unix(0, 0)) }

func (r *poolRows) add(a *usage.Allocation) {
	if a.Type == usage.System {
		r.system = append(r.system, *a)
	}
	if a.Type != usage.Service && a.Type != usage.Batch {
		return
	}
	// A clone lets go of the rest of the row's text.
	key := state.GroupKey{Job: drain.JobKey{Namespace: cmp.Or(strings.Clone(a.Namespace), "default"), ID: strings.Clone(a.Job)}, Group: strings.Clone(a.Group)}
	if key.Job.ID == "" {
		key.Job.ID = "row " + strconv.Itoa(len(r.work)+1)
	}
	r.work = append(r.work, Work{
		GroupKey: key, Start: sinceEpoch(a.Start), Duration: a.Duration, Count: a.Count, Size: Size{a.CPUMHz, a.MemoryMB, a.Devices},
		Batch: a.Type == usage.Batch, Unfinished: a.Status == usage.Running,
	})
	wait := noWait
	if a.WaitKnown {
		wait = a.Wait
	}
	r.waits, r.logged = append(r.waits, wait), r.logged || a.Status != ""
}

// watchedSpans returns when the pool's log was kept, in order.
func watchedSpans(watches []usage.Watch, pool string, since time.Time) (spans []Stretch) {
	for _, w := range watches {
		for _, span := range w.Spans {
			if span = span.Within(usage.Span{From: since, To: span.To}); span.Duration() > 0 && (w.Pool == pool || w.Pool == "") {
				spans = append(spans, Stretch{sinceEpoch(span.From), sinceEpoch(span.To)})
			}
		}
	}
	slices.SortFunc(spans, func(a, b Stretch) int { return cmp.Compare(a.From, b.From) })
	return spans
}

// origin is where the history begins if no watch says so. A log's file may have a service that began years before it.
func (r *poolRows) origin(since time.Time) time.Duration {
	first := slices.MinFunc(r.work, func(a, b Work) int {
		if r.logged {
			return cmp.Or(cmp.Compare(a.Start+a.Duration, b.Start+b.Duration), cmp.Compare(a.Start, b.Start))
		}
		return cmp.Compare(a.Start, b.Start)
	})
	if since.IsZero() {
		return first.Start
	}
	return max(first.Start, sinceEpoch(since))
}

func (r *poolRows) history(pool string, watched []Stretch, since time.Time) *History {
	h := &History{Pool: pool}
	origin := r.origin(since)
	if len(watched) > 0 {
		origin = watched[0].From
	}
	h.Origin = time.Unix(0, int64(origin)).UTC()
	for _, span := range watched {
		if span.From-origin > h.Until {
			h.Gaps = append(h.Gaps, Stretch{h.Until, span.From - origin})
		}
		h.Until = max(h.Until, span.Until-origin)
	}
	for i, work := range r.work {
		work.Start -= origin
		placed := work.Start + max(r.waits[i], 0)
		end := placed + work.Duration
		switch {
		case placed < 0 && end <= 0:
			continue
		case placed < 0:
			work.Start, work.Duration, work.Earlier = 0, end, true
		case work.Start < 0:
			work.Start, work.Waited = 0, -work.Start
		}
		if !work.Earlier && r.waits[i] != noWait {
			h.Waits = append(h.Waits, slices.Repeat([]time.Duration{r.waits[i]}, work.Count)...)
		}
		if work.Unfinished {
			work.Duration = end - work.Start
		}
		// This writes no further than has been read.
		h.Work = append(r.work[:len(h.Work)], work)
	}
	slices.SortStableFunc(h.Work, inOrder)
	h.Periodic = h.FindPeriodic()
	h.addServers(r.servers)
	h.Overhead = overheadOf(r.system, r.servers)
	return h
}

// inOrder also brings together the rows that one evaluation places.
func inOrder(a, b Work) int {
	switch {
	case a.Earlier && !b.Earlier:
		return -1
	case b.Earlier && !a.Earlier:
		return 1
	case a.Start != b.Start:
		return cmp.Compare(a.Start, b.Start)
	}
	return cmp.Or(cmp.Compare(a.Job.Namespace, b.Job.Namespace), cmp.Compare(a.Job.ID, b.Job.ID), cmp.Compare(a.Group, b.Group))
}

func (h *History) addServers(servers []usage.Server) {
	slices.SortStableFunc(servers, func(a, b usage.Server) int { return a.Start.Compare(b.Start) })
	sizes, used := map[string]Offer{}, map[string]float64{}
	var boots []time.Duration
	// changed holds, by a server's ID, the lease that its next row goes on with.
	changed := map[string]int{}
	for _, s := range servers {
		o := Offer{Name: s.Size, Size: Size{s.CPUMHz, s.MemoryMB, s.Devices}}
		if o.Name == "" {
			o.Name = fmt.Sprintf("%dx%d", o.MHz, o.MB)
		}
		if s.Priced {
			o.Price = s.Price
		}
		at, goesOn := changed[s.ID]
		if !goesOn || h.Leases[at].Name != o.Name {
			at, h.Leases = len(h.Leases), append(h.Leases, Lease{Stretch: Stretch{From: s.Start.Sub(h.Origin)}})
		}
		h.Leases[at].Until, h.Leases[at].Offer = s.End().Sub(h.Origin), o
		if delete(changed, s.ID); s.Status == usage.Changed {
			changed[s.ID] = at
		}
		sizes[o.Name] = Offer{o.Name, cmp.Or(o.Size, sizes[o.Name].Size), cmp.Or(o.Price, sizes[o.Name].Price)}
		used[o.Name] += s.Duration.Hours()
		if s.Boot > 0 {
			boots = append(boots, s.Boot)
		}
	}
	// A server that never joined is like the others of its size.
	for i := range h.Leases {
		lease := &h.Leases[i]
		lease.Size, lease.Price = cmp.Or(lease.Size, sizes[lease.Name].Size), cmp.Or(lease.Price, sizes[lease.Name].Price)
	}
	h.Sizes = slices.DeleteFunc(slices.Collect(maps.Values(sizes)), func(o Offer) bool { return o.MHz == 0 || o.MB == 0 })
	slices.SortFunc(h.Sizes, func(a, b Offer) int {
		return cmp.Or(cmp.Compare(used[b.Name], used[a.Name]), cmp.Compare(a.Name, b.Name))
	})
	if slices.Sort(boots); len(boots) > 0 {
		h.Boot = boots[len(boots)/2]
	}
}

// overheadOf is the mean over the servers' time. Without servers, it takes each system job to run on every node.
func overheadOf(system []usage.Allocation, servers []usage.Server) (overhead Size) {
	var hours, mhz, mb float64
	for i := range servers {
		hours += servers[i].Duration.Hours()
	}
	groups := map[[3]string]Size{}
	for _, a := range system {
		mhz += float64(a.CPUMHz) * float64(a.Count) * a.Duration.Hours()
		mb += float64(a.MemoryMB) * float64(a.Count) * a.Duration.Hours()
		groups[[3]string{a.Namespace, a.Job, a.Group}] = Size{MHz: a.CPUMHz, MB: a.MemoryMB}
	}
	if hours > 0 {
		return Size{MHz: int64(mhz / hours), MB: int64(mb / hours)}
	}
	for _, size := range groups {
		overhead = overhead.plus(size)
	}
	return overhead
}
