package drain_test

import (
	"sync/atomic"
	"testing"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
)

func cordonedNode(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) (id string) {
	id = nomad.AddNode(nomadsim.NodeSpec{})
	nomad.AddAllocation(nomadsim.AllocationSpec{Job: nomad.AddJob(nomadsim.JobSpec{Type: nomadsim.Batch}), NodeID: id})
	must(t, c.Drain(t.Context(), id, claim, drain.Spec{}))
	must(t, c.Cordon(t.Context(), id, claim))
	return id
}

func TestReopeningThatIsCutShortCanBeRepeated(t *testing.T) {
	for write := int64(1); write <= 3; write++ {
		for _, applied := range []bool{false, true} {
			simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
				id := cordonedNode(t, nomad, c)
				var writes atomic.Int64
				nomad.Wire().Intercept(func(r sim.Request) sim.Fault {
					return sim.Fault{Drop: r.Write() && writes.Add(1) == write, Applied: applied}
				})
				if c.Undo(t.Context(), id, claim) == nil {
					t.Fatal("Undo hid a lost reply")
				}
				must(t, c.Undo(t.Context(), id, claim))
				n, err := c.Node(t.Context(), id)
				must(t, err)
				if !n.Eligible || n.Draining() || !n.LastDrain.Claim.Undone || !n.LastDrain.Overridden.IsZero() {
					t.Errorf("write %d, applied %t: eligible is %t, with %+v", write, applied, n.Eligible, n.LastDrain)
				}
			})
		}
	}
}

func TestReopenedNodeThatAPersonClosesStaysSoOnceNomadHasDroppedTheEvents(t *testing.T) {
	simulate(t, func(t *testing.T, nomad *nomadsim.Sim, c *drain.Client) {
		id := cordonedNode(t, nomad, c)
		must(t, c.Undo(t.Context(), id, claim))
		nomad.SetEligible(id, false)
		for flaps := range 7 {
			must(t, c.Undo(t.Context(), id, claim))
			n, err := c.Node(t.Context(), id)
			must(t, err)
			if n.Eligible || n.Draining() {
				t.Fatalf("after %d missed heartbeats, eligible is %t, with %+v", flaps, n.Eligible, n.LastDrain)
			}
			nomad.SetStatus(id, drain.Down)
			nomad.SetStatus(id, drain.Ready)
		}
	})
}
