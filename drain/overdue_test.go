package drain_test

import (
	"maps"
	"testing"
)

func TestOnlyADeploymentThatRanOutOfTimeForRoomIsOverdue(t *testing.T) {
	const late, short = "Failed due to progress deadline", `"a":{"DesiredTotal":6,"PlacedAllocs":2}`
	for name, c := range map[string]struct {
		description, groups string
		want                map[string]int
	}{
		"short of room":      {late, short, map[string]int{"a": 4}},
		"no rollback":        {late + " - no stable job version to auto revert to", short, map[string]int{"a": 4}},
		"one group of two":   {late, short + `,"b":{"DesiredTotal":1,"PlacedAllocs":1},"c":null`, map[string]int{"a": 4}},
		"canaries":           {late, `"a":{"DesiredCanaries":2,"DesiredTotal":6,"PlacedAllocs":1}`, map[string]int{"a": 1}},
		"promoted canaries":  {late, `"a":{"DesiredCanaries":2,"Promoted":true,"DesiredTotal":6,"PlacedAllocs":3}`, map[string]int{"a": 3}},
		"all were placed":    {late, `"a":{"DesiredTotal":2,"PlacedAllocs":2}`, nil},
		"a broken version":   {late, short + `,"b":{"DesiredTotal":1,"PlacedAllocs":1,"UnhealthyAllocs":1}`, nil},
		"failed by a person": {"Deployment marked as failed", short, nil},
		"still running":      {"Deployment is running", short, nil},
	} {
		overdue, err := always(t, `[{"StatusDescription":"`+c.description+`","TaskGroups":{`+c.groups+`}}]`).OverdueDeployments(t.Context())
		must(t, err)
		if len(overdue) != min(len(c.want), 1) || len(overdue) == 1 && !maps.Equal(overdue[0].Unplaced, c.want) {
			t.Errorf("%s: got %+v, want %v", name, overdue, c.want)
		}
	}
}
