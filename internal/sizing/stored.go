package sizing

import (
	"context"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/demand"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/observe"
)

// maxStored is the share of the pool's record that shapes may take.
const maxStored = 16 << 10

// loadShapes adds those of the pool's record, once that can be read. Without them a start from zero only guesses more.
func (p *sizedPool) loadShapes(ctx context.Context, o *observe.Observer) {
	if p.loaded {
		return
	}
	raw, err := o.Report.Shapes(ctx)
	p.loaded = err == nil
	p.Shapes = append(p.Shapes, demand.DecodeShapes(raw)...)
}

// saveShapes keeps one shape of each size, for as many sizes as there is room for.
func (p *sizedPool) saveShapes(o *observe.Observer) {
	shapes := slices.CompactFunc(slices.Clone(p.Shapes), func(a, b demand.Shape) bool { return a.Size == b.Size })
	for ; p.loaded && len(shapes) > 0; shapes = shapes[:len(shapes)-1] {
		if raw := demand.EncodeShapes(shapes); len(raw) < maxStored {
			o.Report.SaveShapes(raw)
			return
		}
	}
}
