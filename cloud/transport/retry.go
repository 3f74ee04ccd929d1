package transport

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

const (
	maxAttempts = 6
	// maxThrottledAttempts is higher because a cloud that answers 429 is at work, and our turn will come.
	maxThrottledAttempts = 10

	firstBackOff  = 250 * time.Millisecond
	maxBackOff    = 8 * time.Second
	maxRetryAfter = time.Minute
)

// retrier sends a request until it has an answer, or until sending again is unsafe or in vain.
type retrier struct {
	layer *Layer
	base  http.RoundTripper
}

func (r *retrier) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.send(request)
	if err != nil && request.URL.User != nil {
		// http.Client quotes this URL in its error and hides only the password. A user name can be a key too.
		request.URL.User = nil
	}
	return response, err
}

func (r *retrier) send(request *http.Request) (*http.Response, error) {
	body, err := takeBody(request)
	if err != nil {
		return nil, cloud.Errorf(cloud.ErrInvalid, "reading the request's body: %w", err)
	}
	ctx, gate := request.Context(), r.layer.gate
	var last *failure
	for attempts := 1; ; attempts++ {
		taken := gate.enter(ctx, request.Method)
		if taken == nil {
			break
		}
		var response *http.Response
		if response, last = r.attemptInSlot(taken, request, body, attempts); last == nil {
			return response, nil
		}
		if err := last.verdict(request, attempts); err != nil {
			return nil, err
		}
		if async.Sleep(ctx, last.wait) != nil {
			break
		}
	}
	if last == nil {
		return nil, cloud.Errorf(cloud.ErrTransient, "the request was not sent: %w", whyEnded(ctx))
	}
	return nil, cloud.Errorf(cloud.ErrTransient, "%w, and there was no time to try again: %w", last.cause, whyEnded(ctx))
}

// attemptInSlot gives up the slot only once a pause is set, so that no queued request slips out before it.
func (r *retrier) attemptInSlot(taken *slot, request *http.Request, body []byte, attempts int) (*http.Response, *failure) {
	defer taken.leave()
	response, failed := r.attempt(request, body)
	if observe := r.layer.options.Observe; observe != nil {
		status := 0
		if response != nil {
			status = response.StatusCode
		}
		observe(request.Method, status)
	}
	if failed != nil {
		failed.wait = jitter(backOff(attempts))
		return nil, failed
	}
	throttled := response.StatusCode == http.StatusTooManyRequests
	if !throttled && response.StatusCode < http.StatusInternalServerError {
		taken.answered()
		return response, nil
	}
	asked := retryAfter(response.Header)
	if throttled {
		r.layer.gate.pause(max(asked, backOff(attempts)/2))
	}
	status := strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", http.StatusText(response.StatusCode)))
	return nil, &failure{
		cause:     errors.New("the cloud answered " + status + r.wordsOf(response)),
		throttled: throttled, mayHaveActed: !throttled,
		wait: max(asked+jitter(firstBackOff), jitter(backOff(attempts))),
	}
}

// faultMessage finds the JSON string that Nova, Neutron, Octavia and Exoscale explain a fault with.
// A counted repeat takes much memory, so it is compiled at its first use.
var faultMessage = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`"(?:message|faultstring)"\s*:\s*("(?:[^"\\]|\\.){1,500}")`)
})

// wordsOf returns a fault's own message, if there is a filter to take secrets out of it. A long one is left out whole,
// since a secret that is cut short would not be recognised.
func (r *retrier) wordsOf(response *http.Response) string {
	body, _ := ReadAll(response.Body)
	var message string
	match := faultMessage().FindSubmatch(body)
	if r.layer.options.Secrets == nil || match == nil || json.Unmarshal(match[1], &message) != nil {
		return ""
	}
	return " (" + r.layer.options.Secrets.Quote(message) + ")"
}

// failure is an attempt that brought no answer. Its cause quotes nothing that was sent.
type failure struct {
	cause        error
	mayHaveActed bool
	lasting      bool // only a person can fix it
	throttled    bool
	wait         time.Duration
}

// verdict returns nil if the request should be sent again.
func (f *failure) verdict(request *http.Request, attempts int) error {
	limit := maxAttempts
	if f.throttled {
		limit = maxThrottledAttempts
	}
	switch {
	case f.mayHaveActed && !isRepeatable(request):
		return cloud.Errorf(cloud.ErrUnknownOutcome, "%w; the request may have taken effect", f.cause)
	case f.lasting:
		return cloud.Errorf(cloud.ErrInvalid, "%w", f.cause)
	case request.Context().Err() != nil && errors.Is(f.cause, request.Context().Err()):
		return cloud.Errorf(cloud.ErrTransient, "%w", f.cause)
	case isOnce(request):
		return cloud.Errorf(cloud.ErrTransient, "%w", f.cause)
	case attempts >= limit:
		return cloud.Errorf(cloud.ErrTransient, "%w; gave up after %d attempts", f.cause, attempts)
	}
	return nil
}

// whyEnded matches both the context's error and its cause.
func whyEnded(ctx context.Context) error {
	return cloud.Errorf(ctx.Err(), "%w", context.Cause(ctx))
}

func takeBody(request *http.Request) ([]byte, error) {
	if request.Body == nil {
		return nil, nil
	}
	body, err := io.ReadAll(request.Body)
	return body, errors.Join(err, request.Body.Close())
}

func backOff(attempts int) time.Duration {
	return min(firstBackOff<<(attempts-1), maxBackOff)
}

// jitter returns between half and all of length.
func jitter(length time.Duration) time.Duration {
	return length/2 + rand.N(length/2) //nolint:gosec // spreading retries needs no secrecy
}

// retryAfter reads seconds or a date. A date is held against the cloud's own clock, where it gives that.
func retryAfter(header http.Header) time.Duration {
	text := strings.TrimSpace(header.Get("Retry-After"))
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}
