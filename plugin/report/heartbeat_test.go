package report

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cloud-target/nomad-cloud-target/drain"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/nomadsim"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/test/sim"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/report/metrics"
)

// noticedWithin is what the manual promises.
const noticedWithin = 3 * time.Minute

// skewedNomad gives the replies of a Nomad whose clock is ahead of everyone else's.
type skewedNomad struct {
	next  http.RoundTripper
	ahead time.Duration
}

var modifyTime = regexp.MustCompile(`"ModifyTime":(\d+)`)

func (n skewedNomad) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := n.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	body = modifyTime.ReplaceAllFunc(body, func(field []byte) []byte {
		at, _ := strconv.ParseInt(string(modifyTime.FindSubmatch(field)[1]), 10, 64)
		return fmt.Appendf(nil, `"ModifyTime":%d`, at+n.ahead.Nanoseconds())
	})
	reply.Header.Set("Date", time.Now().Add(n.ahead).UTC().Format(http.TimeFormat))
	reply.Body, reply.ContentLength = io.NopCloser(bytes.NewReader(body)), -1
	return reply, err
}

// ward watches the heartbeat of one pool.
type ward struct {
	*testing.T
	nomad   *nomadsim.Sim
	records record.Client
}

func inWard(t *testing.T, nomadAhead time.Duration, test func(ward)) {
	synctest.Test(t, func(t *testing.T) {
		nomad := nomadsim.New(&sim.InProcess{})
		defer nomad.Close()
		config := nomad.Config()
		config.Transport = skewedNomad{config.Transport, nomadAhead}
		client, err := drain.New(config)
		if err != nil {
			t.Fatal(err)
		}
		test(ward{t, nomad, record.NewClient(client, "pools")})
	})
}

// start returns a process that the agent has called once.
func (w ward) start(config Config) (r *Reporter, kill func()) {
	ctx, kill := context.WithCancel(w.Context())
	r, config.Records = New("workers", metrics.New(), &async.Group{Log: hclog.NewNullLogger()}), w.records
	r.Configure(ctx, config)
	r.Answered(true)
	return r, kill
}

func (w ward) silent() bool {
	w.Helper()
	stored, err := w.records.Read(w.Context(), "workers")
	silence, silenceErr := w.records.Silence(w.Context(), "workers", stored)
	if err := errors.Join(err, silenceErr); err != nil {
		w.Fatal(err)
	}
	return silence > 0
}

func (w ward) wantAliveFor(d time.Duration) {
	w.Helper()
	for began := time.Now(); time.Since(began) < d; time.Sleep(10 * time.Second) {
		if w.silent() {
			w.Fatalf("the plugin is taken for dead after %s", time.Since(began))
		}
	}
}

func (w ward) wantDeathNoticed() {
	w.Helper()
	if time.Sleep(noticedWithin); !w.silent() {
		w.Fatal("the plugin is still taken to live")
	}
}

func TestHeartbeatNeedsNoCallFromTheAgentAndNoClockThatAgrees(t *testing.T) {
	for _, ahead := range []time.Duration{0, time.Hour, -time.Hour} {
		inWard(t, ahead, func(w ward) {
			_, kill := w.start(Config{})
			w.wantAliveFor(30 * time.Minute)
			kill()
			w.wantDeathNoticed()
			w.start(Config{})
			time.Sleep(time.Second)
			w.wantAliveFor(5 * time.Minute)
		})
	}
}

func TestFormerLeaderDoesNotHideTheDeathOfTheNext(t *testing.T) {
	inWard(t, 0, func(w ward) {
		former, _ := w.start(Config{})
		w.wantAliveFor(5 * time.Minute)
		_, kill := w.start(Config{})
		w.wantAliveFor(5 * time.Minute)
		kill()
		w.wantDeathNoticed()

		former.Answered(true) // it leads again
		time.Sleep(record.HeartbeatEvery)
		w.wantAliveFor(5 * time.Minute)
	})
}

func TestHeartbeatEndsWithTheAPM(t *testing.T) {
	inWard(t, 0, func(w ward) {
		var died atomic.Bool
		w.start(Config{CheckAPM: func() error {
			if died.Load() {
				return errors.New("it has died")
			}
			return nil
		}})
		w.wantAliveFor(5 * time.Minute)
		died.Store(true)
		w.wantDeathNoticed()
	})
}

func TestHeartbeatIsBackSoonAfterAnOutageOfNomad(t *testing.T) {
	inWard(t, 0, func(w ward) {
		w.start(Config{})
		w.wantAliveFor(time.Minute)
		w.nomad.SetToken(nomadsim.Token{NoVariables: true})
		time.Sleep(time.Hour)
		w.nomad.SetToken(nomadsim.Token{})
		time.Sleep(beatRetry)
		w.wantAliveFor(5 * time.Minute)
	})
}

func TestPurgedHeartbeatHidesNoDeath(t *testing.T) {
	inWard(t, 0, func(w ward) {
		_, kill := w.start(Config{})
		w.wantAliveFor(time.Minute)
		kill()
		w.nomad.SetVariable("pools/workers~beat", nil)
		w.wantDeathNoticed()
	})
}

func TestReleaseWithoutAHeartbeatIsNotTakenForDead(t *testing.T) {
	inWard(t, 0, func(w ward) {
		_, kill := w.start(Config{})
		w.wantAliveFor(time.Minute)
		kill()
		w.nomad.SetVariable("pools/workers", map[string]string{"format": "1", "running": `{"changed":"2000-01-01T00:01:00Z","policy":"a"}`})
		w.wantAliveFor(10 * time.Minute)
	})
}
