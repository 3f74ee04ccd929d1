// Package webhook posts one event to the operator's URL. The URL may hold a secret, so no error quotes it.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
	"github.com/nomad-cloud-target/nomad-cloud-target/plugin/record/event"
)

const (
	timeout    = 10 * time.Second
	maxTries   = 5
	firstPause = 2 * time.Second
)

// Hook is one receiver.
type Hook struct {
	url    string
	client *http.Client
}

// New returns nil for no URL. The transport is nil for the network.
func New(url string, transport http.RoundTripper) *Hook {
	if url == "" {
		return nil
	}
	return &Hook{url, &http.Client{
		Transport: transport, Timeout: timeout,
		// A redirect would turn the POST into a GET, and take the URL along as its referrer.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Post sends the event, and again while that may help.
func (h *Hook) Post(ctx context.Context, e event.Event) error {
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		mayPass, err := h.postOnce(ctx, body)
		if !mayPass || try == maxTries || async.Sleep(ctx, firstPause<<(try-1)) != nil {
			return err
		}
	}
}

func (h *Hook) postOnce(ctx context.Context, body []byte) (mayPass bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return false, withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "nomad-cloud-target")
	reply, err := h.client.Do(request)
	if err != nil {
		return true, withoutURL(err)
	}
	defer reply.Body.Close()
	// The body is not quoted, since it may echo the URL. Reading it lets the connection be used again.
	_, _ = io.CopyN(io.Discard, reply.Body, 4096)
	status := reply.StatusCode
	if status/100 == 2 {
		return false, nil
	}
	mayPass = status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	return mayPass, fmt.Errorf("the receiver answered %d", status)
}

func withoutURL(err error) error {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return quoting.Err
	}
	return err
}
