package usage

import (
	"maps"
	"slices"
	"time"
)

// remembered is how long a server is known after it was last listed, so that one that a listing skips gets no second row
// for the same hours.
const remembered = 24 * time.Hour

// Sighting is a server as one look finds it.
type Sighting struct {
	// Start is its creation, or zero if that is not known. Duration and Status are not used.
	Server
	// NodeIndex is Nomad's index at which its node registered.
	NodeIndex uint64
	// Down is when it stopped costing, for one that is still listed.
	Down time.Time
	// Unresolved is true while its size's name and price cannot be known.
	Unresolved bool
	// BillingPeriod is the unit of time that is billed, or 0 for the time used.
	BillingPeriod time.Duration
}

// sighted is a server as the looks since the last write have found it.
type sighted struct {
	Sighting
	// missed is the first look that no longer had it, or zero.
	first, last, missed time.Time
}

// knownServer is what the state holds of a server.
type knownServer struct {
	Pool string `json:"pool"`
	// Nodes holds those of its nodes whose allocations the log has, up to the state's position.
	Nodes []string `json:"nodes,omitempty"`
	// LastSeen is when it was last seen, and Ended the end of its last row, once it has no running one.
	LastSeen time.Time `json:"listed"`
	Ended    time.Time `json:"ended,omitzero"`
}

// advanceServers returns the rows as of now, and notes in known what it has seen.
func advanceServers(rows []Server, seen map[string]sighted, known map[string]knownServer, now time.Time) (next []Server) {
	running := map[string]bool{}
	for _, row := range rows {
		s, listed := seen[row.ID]
		switch {
		case row.Status != Running:
			next = append(next, row)
		case !listed:
			row.Status = Unknown
			next = append(next, row)
		default:
			running[row.ID] = true
			next = append(next, s.continued(row, now)...)
		}
	}
	noteEnds(next, known)
	for _, id := range slices.Sorted(maps.Keys(seen)) {
		s, was := seen[id], known[id]
		// A dry run has had its node as a server, if it has joined the pool since.
		ended := later(was.Ended, known[s.Node].Ended)
		if row, isNew := s.begun(ended); isNew && !running[id] {
			endPaidTime(next, row)
			next = append(next, s.continued(row, now)...)
		}
		was.Pool, was.LastSeen = s.Pool, s.last
		known[id] = was
	}
	noteEnds(next, known)
	return next
}

// endPaidTime keeps a server that a listing has skipped from paying twice for the rest of a billing period.
func endPaidTime(rows []Server, resumed Server) {
	for i := range rows {
		if row := &rows[i]; row.ID == resumed.ID {
			row.Unused = min(row.Unused, Span{row.End(), resumed.Start}.Duration())
		}
	}
}

func noteEnds(rows []Server, known map[string]knownServer) {
	for _, row := range rows {
		if was, is := known[row.ID]; is && row.Status != Running {
			was.Ended = later(was.Ended, row.End())
			known[row.ID] = was
		}
	}
}

// begun returns the first row of a server that has no running one. ended is that of its earlier rows, or zero.
func (s sighted) begun(ended time.Time) (row Server, isNew bool) {
	row = s.Server
	if row.Start.IsZero() || row.Start.After(s.first) {
		row.Start = s.first
	}
	if !ended.IsZero() {
		row.Start, row.Boot = later(s.first, ended), 0
	}
	row.Start, row.Duration = row.Start.Truncate(precision), 0
	return row, ended.IsZero() || s.Down.IsZero()
}

// continued returns a running row as of now. It makes two of it if the price or the size has changed.
// A row without a price takes the first that is known, for all of its hours.
func (s sighted) continued(row Server, now time.Time) (rows []Server) {
	end, status := s.end(now)
	if row.Priced && !s.Unresolved && (!s.Priced || s.Price != row.Price || s.Size != row.Size) {
		old := row.until(earlier(s.last, end), Changed)
		rows, row.Start, row.Boot = append(rows, old), old.End(), 0
	}
	if !s.Unresolved {
		row.Size, row.Price, row.Priced = s.Size, s.Price, s.Priced
	}
	if s.Node != "" {
		if row.Node == "" {
			row.Boot = s.Boot
		}
		row.Node, row.Resources, row.Devices = s.Node, s.Resources, s.Devices
	}
	if s.Zone != "" {
		row.Zone = s.Zone
	}
	row = row.until(end, status)
	row.Unused = s.unusedAt(row.End())
	return append(rows, row)
}

// unusedAt returns what is left of a billing period. Those count from the server's creation.
func (s sighted) unusedAt(at time.Time) time.Duration {
	if s.BillingPeriod == 0 || s.Start.IsZero() {
		return 0
	}
	used := Span{s.Start.Truncate(precision), at}.Duration()
	return (s.BillingPeriod - used%s.BillingPeriod) % s.BillingPeriod
}

func (s sighted) end(now time.Time) (time.Time, Status) {
	switch {
	case !s.Down.IsZero():
		return s.Down, Gone
	case s.missed.IsZero():
		return now, Running
	case s.missed.Sub(s.last) > longestPause:
		return s.last, Unknown
	}
	return s.missed, Gone
}

func (s Server) until(end time.Time, status Status) Server {
	s.Duration, s.Unused, s.Status = Span{s.Start, end}.Duration().Truncate(precision), 0, status
	return s
}
