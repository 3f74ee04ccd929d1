package replay

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"
)

func TestRecommendation(t *testing.T) {
	of := func(cost float64, waiting int) Result {
		waits := append(make([]time.Duration, 100-waiting), slices.Repeat([]time.Duration{time.Minute}, waiting)...)
		return Result{Spending: Series{{0, cost}}, End: time.Hour, Waits: waits}
	}
	trials := []Trial{{Setting{1, ""}, of(50, 60)}, {Setting{2, ""}, of(55, 30)}, {Setting{3, ""}, of(70, 20)}, {Setting{4, ""}, of(90, 0)}}
	unknownWaits := of(100, 0)
	unknownWaits.Waits = nil
	for name, c := range map[string]struct {
		actual  *Result
		best    time.Duration
		finding Finding
	}{
		"a fixed fleet":            {new(of(100, 0)), 4, Saves},
		"some waited":              {new(of(100, 20)), 3, Saves},
		"a tight fleet":            {new(of(80, 0)), 2, SavesButWaits},
		"within the model's error": {new(of(51, 60)), 1, SavesNothing},
		"a cheaper fleet":          {new(of(40, 60)), 1, CostsMore},
		"no waits in the log":      {&unknownWaits, 2, SavesButWaits},
		"no servers in the log":    {nil, 2, NothingToCompare},
	} {
		if best, finding := (Study{Trials: trials, Actual: c.actual}).Recommend(); best.ScaleInAfter != c.best || finding != c.finding {
			t.Errorf("%s: trial %d, %s", name, best.ScaleInAfter, finding)
		}
	}
}

func TestPercentageCheckFollowsTheFullerOfCPUAndMemory(t *testing.T) {
	for _, c := range []struct {
		cpu, memory float64
		direction   sdk.ScaleDirection
		count       int64
	}{
		{100, 10, sdk.ScaleDirectionUp, 20}, {60, 75, sdk.ScaleDirectionUp, 15}, {10, 50, sdk.ScaleDirectionNone, 0},
		{10, 21, sdk.ScaleDirectionDown, 5}, {0, 0, sdk.ScaleDirectionDown, 1},
	} {
		action, err := policyOf(large).ByPercentage(large, 50, time.Second).Wanted([]float64{c.cpu, c.memory}, 10)
		if err != nil || action.Direction != c.direction || action.Count != c.count {
			t.Errorf("%+v: %+v, %v", c, action, err)
		}
	}
}

func TestLowerBoundTakesTheScarcerResource(t *testing.T) {
	bound := LowerBound([]Work{
		{Duration: 2 * time.Hour, Count: 3, Size: Size{6000, 1, 0}},
		{Start: time.Hour, Duration: 2 * time.Hour, Count: 5, Size: Size{1, 20000, 0}},
	}, Size{16000, 32768, 0})
	want := Series{{0, 2}, {time.Hour, 4}, {2 * time.Hour, 4}, {3 * time.Hour, 0}}
	if !slices.Equal(bound, want) || bound.Hours(4*time.Hour) != 10 {
		t.Errorf("%v, with %v server-hours", bound, bound.Hours(4*time.Hour))
	}
}

func TestCostBoundIsTheCheapestMixThatSumsToTheDemand(t *testing.T) {
	sizes := []Offer{{"cpu", Size{4000, 1000, 0}, 3}, {"memory", Size{1000, 4000, 0}, 2}, {"both", Size{4000, 4000, 0}, 4.5}}
	bound := CostBound([]Work{
		{Duration: 2 * time.Hour, Count: 1, Size: Size{3500, 3500, 0}},
		{Start: time.Hour, Duration: 2 * time.Hour, Count: 1, Size: Size{1000, 4000, 0}},
	}, sizes)
	if want := (Series{{0, 4.5}, {time.Hour, 6.5}, {2 * time.Hour, 2}, {3 * time.Hour, 0}}); !slices.Equal(bound, want) {
		t.Errorf("%v, want %v", bound, want)
	}
}

func TestOffersComeFromThePolicyTheLogAndTheFlag(t *testing.T) {
	seen := []Offer{large, small, {"gpu", Size{4000, 4096, 0}, 2}}
	declared, cheap := Size{3000, 3000, 0}, func(name string) (float64, bool) { return map[string]float64{"small": 0.05}[name], true }
	for name, c := range map[string]struct {
		catalog Catalog
		want    []Offer
		unknown string
	}{
		"the log alone":      {Catalog{Seen: seen}, seen, ""},
		"the policy's order": {Catalog{Seen: seen, Names: []string{"SMALL", "l*", "huge"}}, []Offer{small, large}, "huge"},
		"the policy's price": {Catalog{Seen: seen, Names: []string{"small"}, PriceOf: cheap}, []Offer{{"small", small.Size, 0.05}}, ""},
		"node_resources":     {Catalog{Names: []string{"new", "other"}, Declared: declared}, []Offer{{"new", declared, 0}}, "other"},
		"the flag wins":      {Catalog{Seen: seen, Names: []string{"small"}, Given: []Offer{{"small", declared, 0}}}, []Offer{{"small", declared, 0.1}}, ""},
	} {
		if offers, unknown := c.catalog.Offers(); !slices.Equal(offers, c.want) || strings.Join(unknown, ",") != c.unknown {
			t.Errorf("%s: %v, without %v", name, offers, unknown)
		}
	}
}
