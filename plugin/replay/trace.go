// Package replay plays recorded work against the real merge, decision and commit, and applies the plans to a small model
// of a cloud and of Nomad. It reads no clock and makes no request. tools/replay checks the model against the simulators.
package replay

import (
	"fmt"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// Size is what an allocation needs, or a node offers. A log only counts devices, so all are taken to be alike.
type Size struct{ MHz, MB, Devices int64 }

func (s Size) String() string {
	if s.Devices > 0 {
		return fmt.Sprintf("%d MHz, %d MB and devices (%d)", s.MHz, s.MB, s.Devices)
	}
	return fmt.Sprintf("%d MHz and %d MB", s.MHz, s.MB)
}

// AtLeast returns the larger amount of each resource.
func (s Size) AtLeast(other Size) Size {
	return Size{max(s.MHz, other.MHz), max(s.MB, other.MB), max(s.Devices, other.Devices)}
}

// Holds reports whether the other fits in it.
func (s Size) Holds(other Size) bool { return s.AtLeast(other) == s }

func (s Size) plus(other Size) Size {
	return Size{s.MHz + other.MHz, s.MB + other.MB, s.Devices + other.Devices}
}

func (s Size) times(n int) Size { return Size{s.MHz * int64(n), s.MB * int64(n), s.Devices * int64(n)} }

const deviceType = "device"

func (s Size) devices() []drain.Device {
	if s.Devices == 0 {
		return nil
	}
	return []drain.Device{{Vendor: "any", Type: deviceType, Model: "any", Count: int(s.Devices)}}
}

// group returns the spec of so many allocations of this size.
func (s Size) group(count int) drain.Group {
	group := drain.Group{Count: count, Resources: s.Resources(), Migrate: drain.Migrate{MaxParallel: 1}}
	if s.Devices > 0 {
		group.Devices = []drain.DeviceRequest{{Name: deviceType, Count: int(s.Devices)}}
	}
	return group
}

// Resources returns it in Nomad's terms.
func (s Size) Resources() drain.Resources { return drain.Resources{CPU: s.MHz, MemoryMB: s.MB} }

// Offer is a size of server. Its price is for an hour, and is 0 if it is not known.
type Offer struct {
	Name string
	Size
	Price float64
}

// CPUs stands in for what the cloud says of it.
func (o Offer) CPUs() int { return int(divideUp(o.MHz, 1000)) }

// Work is allocations of one group that are asked for together. Each runs for the duration, from when it is placed.
type Work struct {
	state.GroupKey
	Start, Duration time.Duration
	Count           int
	Size            Size
	Batch           bool
	// Earlier is true if it ran before the trace began. It is given room ahead of time, and has no wait.
	Earlier bool
	// Waited is how long it had been waiting when the trace began. That counts towards its wait, as it does in the log.
	Waited time.Duration
	// Unfinished is true if it still ran when the trace ended. A wait does not make it end later.
	Unfinished bool
}

// Trace is the work of one pool. Its times count from the Origin.
type Trace struct {
	Origin time.Time
	// Work is in the order of its starts, with all that is Earlier first.
	Work []Work
	// Periodic holds the jobs whose launches can be foreseen.
	Periodic []Periodic
	// Until is when a log was last kept, and Gaps is when it was not. Both are empty for a plain trace.
	Until time.Duration
	Gaps  []Stretch
}

// Stretch is a part of a trace's time.
type Stretch struct{ From, Until time.Duration }

// End is when the trace would end if no work waited.
func (t Trace) End() time.Duration {
	end := t.Until
	for i := range t.Work {
		end = max(end, t.Work[i].Start+t.Work[i].Duration)
	}
	return end
}

// Allocations counts them all.
func (t Trace) Allocations() (count int) {
	for i := range t.Work {
		count += t.Work[i].Count
	}
	return count
}

// Largest returns the least size that holds any one allocation.
func (t Trace) Largest() (largest Size) {
	for i := range t.Work {
		largest = largest.AtLeast(t.Work[i].Size)
	}
	return largest
}
