package state

import (
	"maps"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

func TestIntentsGatherWhatAPlanHasForEachServer(t *testing.T) {
	server := func(id string) *Server { return &Server{Instance: &cloud.Instance{Ref: cloud.Ref{ID: id}}} }
	removed, spared, dead := server("removed"), server("spared"), server("dead")
	plan := Plan{
		Remove:     []Removal{{Server: removed}},
		SetAside:   []*Server{dead},
		PassedOver: []PassedOver{{Server: spared, Why: "first"}, {Server: spared, Why: "second"}},
		DelayedBy:  map[string]string{"spared": "the window"},
		Launch:     []Launch{{Why: "for the count"}, {Replaces: dead}},
	}
	got := plan.Intents()
	successor := got["dead"].Successor
	want := map[string]Intent{
		"removed": {Removes: true},
		"spared":  {PassesOver: true, WhyPassedOver: "first", DelayedBy: "the window"},
		"dead":    {SetsAside: true, Successor: successor},
	}
	if !maps.Equal(got, want) || successor == nil || successor.Replaces != dead {
		t.Errorf("got %+v", got)
	}
}
