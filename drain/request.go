package drain

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cloud-target/nomad-cloud-target/internal/async"
)

const (
	maxAttempts  = 4
	firstBackoff = 100 * time.Millisecond

	requestTimeout = 30 * time.Second
	listTimeout    = 2 * time.Minute
)

// The capabilities that errors name, as they are written in an ACL policy.
const (
	nodeWrite = `node { policy = "write" }`
	readJobs  = `namespace "*" { capabilities = ["read-job"] }`
)

// errNoAnswer is not context.DeadlineExceeded, which callers take for the end of their own time.
var errNoAnswer = errors.New("no answer")

// request says how to treat one call to Nomad.
type request struct {
	what    string // completes "cannot …"
	needs   string // the capability to name if it is denied
	timeout time.Duration
	// write keeps it from being sent again once it may have taken effect: a person may have acted since.
	write bool
}

// do sends a request within the cap and its time limit, and again while that is safe and may help.
func (c *Client) do(ctx context.Context, r request, send func(context.Context) error) error {
	for attempt, backoff := 1, firstBackoff; ; attempt, backoff = attempt+1, backoff*2 {
		err := c.attempt(ctx, r.timeout, send)
		if err == nil {
			return nil
		}
		if attempt < maxAttempts && ctx.Err() == nil && r.worthRepeating(err) {
			if err = async.Sleep(ctx, backoff/2+rand.N(backoff)); err == nil {
				continue
			}
		}
		return fmt.Errorf("cannot %s: %w", r.what, r.explain(err))
	}
}

func (c *Client) attempt(ctx context.Context, timeout time.Duration, send func(context.Context) error) error {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := send(limited)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case limited.Err() != nil:
		return fmt.Errorf("%w from Nomad within %s", errNoAnswer, timeout)
	}
	if reply, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		return &refusal{reply.StatusCode(), reply.Body()}
	}
	return err
}

func (r request) worthRepeating(err error) bool {
	if reply, ok := errors.AsType[*refusal](err); ok {
		return reply.status == http.StatusTooManyRequests || !r.write && reply.status >= 500 && reply.kind() == nil
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !r.write && !untrusted && !errors.Is(err, errNoAnswer)
}

func (r request) explain(err error) error {
	if errors.Is(err, ErrDenied) {
		return fmt.Errorf("%w: the Nomad token must be valid, and its policy must have %s", ErrDenied, r.needs)
	}
	return err
}

// refusal is a reply other than 200.
type refusal struct {
	status int
	body   string
}

func (r *refusal) Error() string {
	body := strings.Join(strings.Fields(r.body), " ")
	if r.status == http.StatusNotFound && r.kind() == nil && !strings.HasSuffix(body, "No path to node") {
		return fmt.Sprintf("got a 404 that is not Nomad's own, so check nomad_address and any proxy in between: %.200q", body)
	}
	return fmt.Sprintf("Nomad answered %d: %.200s", r.status, body)
}

func (r *refusal) Is(target error) bool { return target == r.kind() }

// absence is the whole of Nomad's reply about something that it does not know. A gateway's page may hold the same words.
var absence = regexp.MustCompile(`^(rpc error: )*((node|job|job versions|alloc|volume|variable|ACL policy) not found|Unknown (node|allocation)( "?[\w-]+"?)?)$`)

// kind goes by Nomad's words: it reports some absences as 500, and a 404 may be a proxy's or mean a dead client.
func (r *refusal) kind() error {
	if r.status == http.StatusForbidden || strings.HasSuffix(r.body, "Permission denied") {
		return ErrDenied
	}
	if absence.MatchString(r.body) {
		return ErrNotFound
	}
	return nil
}

// stream reads a reply as it arrives. decode starts afresh on each attempt.
func (c *Client) stream(ctx context.Context, r request, path string, query api.QueryOptions, decode func(*json.Decoder, http.Header) error) error {
	return c.do(ctx, r, func(ctx context.Context) error {
		var header http.Header
		body, err := c.api.Raw().Response(path, query.WithContext(context.WithValue(ctx, headerKey{}, &header)))
		if err != nil {
			return err
		}
		defer body.Close()
		return decode(json.NewDecoder(body), header)
	})
}

func get[T any](ctx context.Context, c *Client, r request, path string, query api.QueryOptions) (*T, error) {
	var reply *T
	err := c.stream(ctx, r, path, query, func(body *json.Decoder, _ http.Header) error {
		reply = new(T)
		return body.Decode(reply)
	})
	return reply, err
}

// headerKey is the context key of an *http.Header that is to receive a reply's header.
type headerKey struct{}

// replyTap adds what nomad/api leaves out: the header of a streamed reply, and reading each to its end, without
// which the connection is not used again.
type replyTap struct{ next http.RoundTripper }

func (t replyTap) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if header, ok := request.Context().Value(headerKey{}).(*http.Header); ok {
		*header = reply.Header
	}
	reply.Body = finishingBody{reply.Body}
	return reply, nil
}

type finishingBody struct{ io.ReadCloser }

func (b finishingBody) Close() error {
	_, _ = io.CopyN(io.Discard, b.ReadCloser, 4096)
	return b.ReadCloser.Close()
}
