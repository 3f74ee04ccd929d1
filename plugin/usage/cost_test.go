package usage

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
)

func hour(n float64) time.Time { return second(n * 3600) }

func near(a, b float64) bool { return math.Abs(a-b) < 1e-6 }

func saveLog(t *testing.T, dir string, watch Watch, servers []Server, allocations []Allocation) {
	t.Helper()
	var first, second bytes.Buffer
	f := folder(Location{Dir: dir, Driver: "os-nova", Pool: watch.Pool}.Folder())
	stored, err := json.Marshal(state{Version: formatVersion, Pool: watch.Pool, Watched: watch.Spans})
	must(t, errors.Join(err, os.Mkdir(string(f), 0o700), WriteServers(&first, servers), WriteAllocations(&second, allocations)))
	for name, content := range map[string][]byte{stateFile: stored, serversFile: first.Bytes(), allocationsFile: second.Bytes()} {
		must(t, os.WriteFile(f.path(name), content, 0o600))
	}
}

func TestCostOfADayWorkedByHand(t *testing.T) {
	dir := t.TempDir()
	servers := []Server{
		{Start: hour(0), Duration: 10 * time.Hour, Pool: "web", Price: 1, Priced: true, Resources: Resources{1000, 1000}, ID: "a"},
		{Start: hour(3), Duration: time.Hour, Pool: "web", Size: "large", ID: "never-joined", Status: Unknown},
	}
	work := func(namespace, job, parent string, from, hours float64, size Resources) Allocation {
		return Allocation{
			Start: hour(from - 1), Wait: time.Hour, WaitKnown: true, Duration: hour(hours).Sub(hour(0)), Count: 1, Resources: size, Type: Batch,
			Namespace: namespace, Job: job, Parent: parent, Pool: "web", Server: "a",
		}
	}
	// From 2 to 4, the first has half. From 4 to 6, both have 80% together, which is 40% each. The third outlives its server.
	saveLog(t, dir, Watch{"web", []Span{{hour(0), hour(7)}, {hour(8), hour(12)}}}, servers, []Allocation{
		work("shop", "api", "", 1, 5, Resources{500, 300}),
		work("ci", "build/dispatch-1-a", "build", 4, 2, Resources{100, 500}),
		work("ci", "build/dispatch-2-b", "build", 9, 3, Resources{100, 100}),
	})
	saveLog(t, dir, Watch{Spans: []Span{{hour(0), hour(12)}}}, servers, nil)

	report, err := Cost(Question{Period: Span{hour(2), hour(12)}, By: ByJob}, dir)
	must(t, err)
	got := fmt.Sprintf("%.2f %.2f %.2f", report.Allocated, report.Idle, report.Unknown)
	for _, line := range report.Lines {
		got += fmt.Sprintf(" %s/%s=%.2f", line.Namespace, line.Job, line.Allocated.Cost)
	}
	if want := "{2.70 0.00 2.70} {5.30 1.00 4.30} {1.00 0.00 1.00} shop/api=1.80 ci/build=0.90"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if !slices.Equal(report.Gaps, []Gap{{"web", Span{hour(7), hour(8)}}}) || !slices.Equal(report.UnpricedSizes, []string{"large"}) || report.UnseenEnds != 1 {
		t.Errorf("got %+v", report)
	}
	report, err = Cost(Question{Period: Span{hour(-1), hour(13)}, By: ByPool}, dir)
	if err != nil || len(report.Gaps) != 3 || report.Gaps[0].Duration() != time.Hour || report.Gaps[2].Duration() != time.Hour {
		t.Errorf("the times before and after the log are no gaps: %+v, %v", report, err)
	}
}

// The oracle steps through the minutes, with the rule that the metrics apply to one moment.
func TestTotalAgreesWithTheServersHoursAtTheirPrices(t *testing.T) {
	for seed := range uint64(50) {
		random, dir := rand.New(rand.NewPCG(seed, 1)), t.TempDir()
		minutes := func(most int) time.Duration { return time.Duration(random.IntN(most)) * time.Minute }
		period := Span{hour(0).Add(minutes(60)), hour(2).Add(minutes(120))}
		var want Amount
		wantByNamespace := map[string]float64{}
		for _, pool := range []string{"a", "b"} {
			var servers []Server
			var work []Allocation
			for n := range 1 + random.IntN(4) {
				s := Server{Start: hour(0).Add(minutes(120)), Pool: pool, ID: fmt.Sprint(pool, n), Devices: random.Int64N(3)}
				s.Resources = Resources{1000 * random.Int64N(4), 1000 * random.Int64N(4)}
				for range 1 + random.IntN(3) {
					s.Start, s.Duration, s.Price, s.Priced = s.End(), minutes(90), random.Float64(), random.IntN(5) > 0
					servers = append(servers, s)
				}
				for range random.IntN(12) {
					work = append(work, Allocation{
						Start: hour(0).Add(minutes(200)), Wait: minutes(3), WaitKnown: true, Duration: minutes(100), Count: 1, Type: Batch,
						Resources: Resources{1 + random.Int64N(900), 1 + random.Int64N(900)}, Devices: random.Int64N(4) / 3,
						Namespace: fmt.Sprint("n", random.IntN(3)), Job: fmt.Sprint("j", random.IntN(3)), Pool: pool, Server: s.ID,
					})
				}
			}
			saveLog(t, dir, Watch{pool, []Span{{hour(0).Add(minutes(60)), hour(1.5)}, {hour(1.75), hour(3)}}}, servers, work)
			for _, s := range servers {
				for at := later(s.Start, period.From); at.Before(earlier(s.End(), period.To)); at = at.Add(time.Minute) {
					if want.Hours += 1. / 60; !s.Priced {
						want.UnpricedHours += 1. / 60
						continue
					}
					want.Cost += s.Price / 60
					for namespace, share := range sharesAt(at, s, work) {
						wantByNamespace[namespace] += share * s.Price / 60
					}
				}
			}
		}
		for _, by := range []By{ByPool, ByNamespace, ByJob} {
			report, err := Cost(Question{Period: period, By: by}, dir)
			must(t, err)
			var lines Amount
			if by != ByPool {
				lines = report.Idle.Plus(report.Unknown)
			}
			for _, line := range report.Lines {
				lines = lines.Plus(line.Total())
				if by == ByNamespace && !near(line.Allocated.Cost, wantByNamespace[line.Namespace]) {
					t.Errorf("seed %d: %+v, want %v", seed, line, wantByNamespace)
				}
			}
			for _, got := range []Amount{report.Total(), lines} {
				if !near(got.Cost, want.Cost) || !near(got.Hours, want.Hours) || !near(got.UnpricedHours, want.UnpricedHours) {
					t.Errorf("seed %d, by %s: %+v, want %+v", seed, by, got, want)
				}
			}
			if report.Idle.Hours < 0 || report.Unknown.Hours < 0 {
				t.Errorf("seed %d: %+v", seed, report.Use)
			}
		}
	}
}

func sharesAt(at time.Time, s Server, work []Allocation) map[string]float64 {
	var held []drain.Allocation
	for _, a := range work {
		if a.Server == s.ID && !a.Placed().After(at) && a.End().After(at) {
			held = append(held, drain.Allocation{
				Job: drain.JobKey{Namespace: a.Namespace}, Resources: drain.Resources{CPU: a.CPUMHz, MemoryMB: a.MemoryMB},
				Devices: []drain.Device{{Count: int(a.Devices)}},
			})
		}
	}
	node := &drain.Node{Capacity: drain.Resources{CPU: s.CPUMHz, MemoryMB: s.MemoryMB}, Devices: []drain.Device{{Count: int(s.Devices)}}}
	return NamespaceShares(node, held)
}

func TestNodeOfADryRunCountsOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addServer("a", 1)
		w.run("a", "web")
		adopted, pool := w.servers[0], w.place.Pool
		w.servers[0].ID = adopted.Node
		w.writeAfter(0)
		w.writeAfter(6 * time.Minute)
		w.servers[0] = adopted
		w.writeAfter(6 * time.Minute)
		w.writeAfter(12 * time.Minute)

		w.restart()
		w.place.Pool, w.servers[0].Pool, w.servers[0].ID = "trial", "trial", adopted.Node
		w.writeAfter(0)
		report, err := Cost(Question{Period: Span{To: time.Now()}, By: ByPool}, w.place.Dir)
		if err != nil || len(report.Lines) != 1 || report.Lines[0].Pool != pool || !near(report.Total().Cost, 0.4) || !near(report.Allocated.Cost, 0.1) {
			t.Errorf("got %+v, %v", report, err)
		}
	})
}
