package pool

import (
	"context"
	"fmt"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/plan"
)

// rehearse logs what Scale would do, and writes nothing.
func (r *run) rehearse(ctx context.Context, wanted int) error {
	pool, chosen, err := r.preview(ctx, wanted)
	if err != nil {
		return fmt.Errorf("dry run: %w", err)
	}
	r.log.Info("dry run: nothing will be changed", "count", pool.Count, "wanted", pool.Floor(wanted))
	for _, note := range describe(chosen) {
		r.journal.write(note)
	}
	if chosen.Short > 0 {
		r.log.Warn("dry run: would fall short", "by", chosen.Short, "why", chosen.WhyShort)
	}
	return nil
}

// describe puts a plan in the words of a dry run.
func describe(chosen plan.Plan) (notes []plan.Note) {
	say := func(subject, format string, args ...any) {
		notes = append(notes, plan.Note{Subject: subject, Text: "dry run: " + fmt.Sprintf(format, args...)})
	}
	for _, m := range chosen.TakeBack {
		say(m.Name, "would cancel its drain")
	}
	counts := map[string]int{}
	var kinds []string
	for _, placement := range chosen.Launch {
		kind := plan.Describe(placement.Offer)
		if placement.Replaces != nil {
			say(placement.Replaces.Name, "would replace it with %s: %s", kind, placement.Why)
		} else if counts[kind]++; counts[kind] == 1 {
			kinds = append(kinds, kind)
		}
	}
	for _, kind := range kinds {
		say("", "would create %d × %s", counts[kind], kind)
	}
	for _, retirement := range chosen.Retire {
		say(retirement.Name, "would remove it: %s", retirement.Why)
	}
	for _, spared := range chosen.Spared {
		say(spared.Name, "would spare it: %s", spared.Why)
	}
	return notes
}
