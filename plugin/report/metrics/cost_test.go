package metrics

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoCostOutlivesItsPoolOrAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New()
		want := func(when string, series int) {
			t.Helper()
			families, err := m.registry.Gather()
			for _, family := range families {
				if strings.Contains(family.GetName(), "cost") {
					series -= len(family.GetMetric())
				}
			}
			if err != nil || series != 0 {
				t.Errorf("%s, %d series are missing: %v", when, series, err)
			}
		}
		m.Cost("a", map[string]SizeCost{"small": {Priced: true, Hourly: 1, AllocatedKnown: true}})
		m.Cost("b", map[string]SizeCost{"small": {Priced: true, Hourly: 1}, "large": {Unpriced: 1}})
		want("at first", 3)
		m.Forget("a")
		want("with a pool forgotten", 1)
		time.Sleep(costLife + time.Second)
		want("with no look since", 0)
	})
}
