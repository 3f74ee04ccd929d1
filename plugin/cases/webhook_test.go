package cases

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad-autoscaler/sdk"

	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

const hookSecret = "T0KEN-of-the-hook"

// receiveWebhooks has the plugin post to a receiver. That takes an event unless refuse, if given, has answered.
func (r *rig) receiveWebhooks(refuse func(http.ResponseWriter, *http.Request) bool) (received func() []event.Event) {
	var events []event.Event
	r.config["webhook_url"] = r.network.Serve(http.HandlerFunc(func(out http.ResponseWriter, in *http.Request) {
		var e event.Event
		err := json.NewDecoder(in.Body).Decode(&e)
		if err != nil || in.Method != http.MethodPost || in.URL.Path != "/"+hookSecret || in.Header.Get("Content-Type") != "application/json" {
			r.t.Errorf("the receiver got %s %s: %v", in.Method, in.URL, err)
		}
		if refuse == nil || !refuse(out, in) {
			r.locked(func() { events = append(events, e) })
		}
	})) + "/" + hookSecret
	return func() (so []event.Event) {
		r.locked(func() { so = slices.Clone(events) })
		return so
	}
}

func TestWebhookGetsWhatTheRecordGetsInOrderAndAsText(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		var posts atomic.Int32
		received := r.receiveWebhooks(func(out http.ResponseWriter, _ *http.Request) bool {
			busy := posts.Add(1) <= 2
			if busy {
				out.WriteHeader(http.StatusServiceUnavailable)
			}
			return busy
		})
		const text = `"},{"kind":"x <b> %s {{.}}`
		reason := text + "\x1b " + r.config[r.secretKey] + strings.Repeat("é", 1000)
		if err := r.beginAction(sdk.ScalingAction{Count: 1, Reason: reason}).wait(); err != nil {
			t.Fatal(err)
		}
		r.tick(time.Minute)
		want := r.stored().Events()
		r.wantKinds(want, "started scaling created")
		for i := range want {
			want[i].Pool = poolName
		}
		if got := received(); !slices.Equal(got, want) {
			t.Errorf("posted %+v\nstored %+v", got, want)
		}
		if why := want[1].Why; !strings.HasPrefix(why, "the agent wants 1: "+text+"  (hidden)é") || !strings.HasSuffix(why, "é…") {
			t.Errorf("the reason became %q", why)
		}
	})
}

func TestBadReceiverSlowsNoScaleAndShowsNoURL(t *testing.T) {
	for want, refuse := range map[string]func(http.ResponseWriter, *http.Request){
		"Timeout":      func(_ http.ResponseWriter, in *http.Request) { <-in.Context().Done() },
		"answered 404": func(out http.ResponseWriter, in *http.Request) { http.Error(out, in.URL.Path, http.StatusNotFound) },
		"answered 302": func(out http.ResponseWriter, in *http.Request) { http.Redirect(out, in, "/other", http.StatusFound) },
	} {
		t.Run(want, func(t *testing.T) {
			on(t, nova, func(t *testing.T, r *rig) {
				r.receiveWebhooks(func(out http.ResponseWriter, in *http.Request) bool { refuse(out, in); return true })
				call := r.beginScale(3)
				if err := call.wait(); err != nil || call.took > 2*bootTime {
					t.Errorf("Scale took %s: %v", call.took, err)
				}
				r.tick(5 * time.Minute)
				r.wantLoggedOnce("did not reach webhook_url")
				if said := r.everythingSaid(hookSecret); len(said) > 0 {
					t.Errorf("the URL shows in %q", said)
				}
			})
		})
	}
}

func TestBadWebhookURLOrStatePathIsOneClearError(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		for _, url := range []string{"hooks.example.com/" + hookSecret, "http://\x7f/" + hookSecret, "ftp://example.com/" + hookSecret} {
			err := r.plugin().SetConfig(with(r.config, keys{"webhook_url": url}))
			if r.wantError(err, "webhook_url", "https://"); strings.Contains(fmt.Sprint(err), hookSecret) {
				t.Errorf("the URL shows in %v", err)
			}
		}
		for path, fix := range map[string]string{"a.b": "letters", "/": "letters", "a//b": "single", "nomad/x": "keeps", strings.Repeat("x", 97): "at most 96"} {
			r.wantError(r.plugin().SetConfig(with(r.config, keys{"state_path": path})), "state_path", fix)
		}
	})
}

func TestWebhookGetsEachNewRequestOfTheCommandLineOnce(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		received := r.receiveWebhooks(nil)
		for _, kind := range []event.Kind{event.Paused, event.Resumed} {
			err := r.records().Update(t.Context(), poolName, func(stored *record.Record) error {
				stored.Add(event.Event{Time: time.Now(), Kind: kind, By: "ann"})
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
			r.tick(time.Minute)
		}
		r.wantKinds(received(), "started resumed")
	})
}

func TestReceiverThatFallsBehindGetsTheLatestEvents(t *testing.T) {
	on(t, nova, func(t *testing.T, r *rig) {
		r.keepRecord()
		r.nomad.SetVariable("pools/workers", keys{"format": "1", "hold": `{"kind":"paused"}`})
		received := r.receiveWebhooks(func(http.ResponseWriter, *http.Request) bool { time.Sleep(time.Second); return false })
		r.status()
		for count := range 1100 {
			r.wantNoOp(r.scale(count), "paused")
		}
		pass(time.Hour)
		if got := received(); len(got) > 1001 || got[len(got)-1].Why != "the agent wants 1099" {
			t.Errorf("got %d events, and last %+v", len(got), got[len(got)-1])
		}
		r.wantLoggedOnce("too slow")
	})
}
