package cases

import "testing"

func TestPoolGrowsFromZeroAndEmptiesTwice(t *testing.T) {
	onBothClouds(t, func(t *testing.T, r *rig) {
		r.attachEverything()
		r.set(keys{"node_purge": "true"})
		for range 2 {
			r.wantReady(0)
			r.grow(4)
			r.wantReady(4)
			r.wantSize(4)
			r.wantNothingLeftBehind()
			r.mustScale(0)
			r.wantSize(0)
			r.wantNothingLeftBehind()
			if nodes := r.nomad.Nodes(); len(nodes) > 0 {
				t.Errorf("nodes were not purged: %v", nodes)
			}
		}
	})
}
