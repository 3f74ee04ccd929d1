package report

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/config"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/state"
)

// withNomad gives the test a way to start processes. plugin/cases has the rest, through the plugin.
func withNomad(t *testing.T, test func(t *testing.T, nomad *nomadsim.Sim, start func() *Reporter)) {
	synctest.Test(t, func(t *testing.T) {
		nomad := nomadsim.New(&sim.InProcess{})
		defer nomad.Close()
		client, err := drain.New(nomad.Config())
		if err != nil {
			t.Fatal(err)
		}
		test(t, nomad, func() *Reporter {
			r := New("workers", metrics.New(), &async.Group{Log: hclog.NewNullLogger()})
			r.Configure(t.Context(), Config{Records: record.NewClient(client, "pools")})
			return r
		})
	})
}

// recordWrites leaves out those of the heartbeat.
func recordWrites(nomad *nomadsim.Sim) (n int) {
	for _, write := range nomad.Wire().Writes() {
		if write.Path == "/v1/var/pools/workers" {
			n++
		}
	}
	return n
}

func TestShapesOutliveTheProcessAndAreWrittenOnlyWhenTheyChange(t *testing.T) {
	withNomad(t, func(t *testing.T, nomad *nomadsim.Sim, start func() *Reporter) {
		plugin, commandLine := start(), start()
		plugin.Answered(true)
		for range 3 {
			plugin.SaveLearnt(record.Learnt{Shapes: []byte(`{"small": 1}`)})
			commandLine.SaveLearnt(record.Learnt{Shapes: []byte(`{"small": 2}`)})
			time.Sleep(time.Minute)
		}
		learnt, err := start().Learnt(t.Context())
		if writes := recordWrites(nomad); string(learnt.Shapes) != `{"small": 1}` || err != nil || writes != 1 {
			t.Errorf("read %s, %v, after %d writes", learnt.Shapes, err, writes)
		}
	})
}

func TestErrorWhoseWordsKeepChangingIsWrittenOnce(t *testing.T) {
	withNomad(t, func(t *testing.T, nomad *nomadsim.Sim, start func() *Reporter) {
		r := start()
		for request := range 11 {
			r.Sized(fmt.Errorf("request %d: %w", request, drain.ErrDenied))
			r.Answered(true)
			time.Sleep(10 * time.Second)
		}
		stuck := r.obstacles()
		if writes := recordWrites(nomad); len(stuck) != 1 || stuck[0].What != "demand" || stuck[0].Cause != "denied" || writes != 2 {
			t.Errorf("stuck on %+v, after %d writes; want one for the start, and one for this", stuck, writes)
		}
	})
}

func TestGaugesKeepNothingOldThroughAnOutage(t *testing.T) {
	withNomad(t, func(t *testing.T, _ *nomadsim.Sim, start func() *Reporter) {
		r := start()
		pool := new(state.Store).Pool("pool").Merge(state.Reading{}, state.Settings{Agent: &config.Agent{}, Policy: &config.Policy{}}, time.Now())
		pool.Servers = []*state.Server{{Instance: &cloud.Instance{Marks: cloud.Marks{Request: "replace"}}, Asked: state.ReplaceAsked}}
		lookFor := func(d time.Duration, err error) (stuck string) {
			for began := time.Now(); time.Since(began) < d; time.Sleep(10 * time.Second) {
				r.Looked(pool, err)
				r.Answered(err == nil)
			}
			for _, o := range r.forMetrics().Stuck {
				stuck += o.What + "/" + o.Cause + " "
			}
			return stuck
		}
		r.Replacing(state.Plan{NoRoom: &state.NoRoom{Quota: true}}, nil)
		for _, step := range []struct {
			err  error
			want string
		}{{nil, "replace/quota "}, {errors.New("down"), "look/failed "}, {nil, "replace/quota "}} {
			if got := lookFor(2*time.Minute, step.err); got != step.want {
				t.Errorf("with the error %v, %q is stuck, want %q", step.err, got, step.want)
			}
		}
		if got := r.forMetrics().Figures.Requested; got != 1 {
			t.Errorf("%d servers are asked to go, want 1", got)
		}
	})
}

func TestAnswerEndsOnlyAWishThatTheWorkLedTo(t *testing.T) {
	for name, c := range map[string]struct{ told, asked, count, answer, want int }{
		"the work and its server have gone": {told: 2, asked: 2, count: 1, answer: 1, want: 1},
		"the same, after a purchase at max": {told: 5, asked: 2, count: 1, answer: 1, want: 1},
		"the work still waits":              {told: 2, asked: 2, count: 1, answer: 2, want: 2},
		"an answer above max":               {told: 2, asked: 2, count: 2, answer: 5, want: 2},
		"an answer below min":               {told: 2, asked: 2, count: 2, answer: 0, want: 2},
		"another check wants more":          {told: 1, asked: 3, count: 1, answer: 1, want: 3},
	} {
		withNomad(t, func(t *testing.T, _ *nomadsim.Sim, start func() *Reporter) {
			r := start()
			pool := new(state.Store).Pool("pool").Merge(state.Reading{}, state.Settings{Agent: &config.Agent{}, Policy: &config.Policy{}}, time.Now())
			pool.Count = c.count
			r.Told(c.told, 1)
			r.Asked(c.asked, "")()
			r.Looked(pool, nil)
			r.Told(c.answer, c.count)
			time.Sleep(time.Minute)
			if got := *r.wanted(); got != c.want {
				t.Errorf("%s: wanted is %d, want %d", name, got, c.want)
			}
			for range wishChances {
				r.Answered(true)
			}
			time.Sleep(time.Minute)
			if got := *r.wanted(); got != c.count {
				t.Errorf("%s: wanted is %d after the agent has stopped asking, want %d", name, got, c.count)
			}
		})
	}
}
