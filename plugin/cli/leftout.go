package cli

import (
	"slices"
	"strconv"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/decide"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// leftOutView is work that Nomad does not place, however many servers are bought.
type leftOutView struct {
	Name      string             `json:"name"`
	Namespace string             `json:"namespace"`
	Job       string             `json:"job"`
	Group     string             `json:"group"`
	Count     int                `json:"count"`
	Cause     state.LeftOutCause `json:"cause"`
}

func leftOutViews(work []state.LeftOut) []leftOutView {
	views := []leftOutView{}
	for _, l := range work {
		views = append(views, leftOutView{l.Name(), l.Job.Namespace, l.Job.ID, l.Group, l.Count, l.Cause})
	}
	return views
}

func (v *demandView) writeLeftOut(out printer) {
	var rows [][]string
	for _, l := range v.LeftOut {
		rows = append(rows, []string{l.Name, strconv.Itoa(l.Count), string(l.Cause)})
	}
	out.section("Work that Nomad leaves out, so that nothing is bought for it:", []string{"WORK", "ALLOCS", "CAUSE"}, rows)
}

// leftOutTroubles needs no record, and leaves out what a running plugin has said in one.
func (v *demandView) leftOutTroubles(running *runningView) (troubles []troubleView) {
	if v == nil {
		return nil
	}
	for _, kind := range report.LeftOutCauses {
		recorded := running.live() && slices.ContainsFunc(running.Stuck, func(o record.Obstacle) bool { return o.What == string(kind.What) })
		if why := decide.LeftOutText(v.leftOut, kind.Cause); why != "" && !recorded {
			troubles = append(troubles, trouble(troubleStuck, "%s: %s", kind.What, why))
		}
	}
	return troubles
}
