package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// readTimeout is long because a slow cloud needs a minute or two to list a large pool.
	readTimeout  = 150 * time.Second
	writeTimeout = 90 * time.Second
	// maxReplyBytes is over ten times a page of 1,000 servers.
	maxReplyBytes = 64 << 20
)

var errTooLarge = fmt.Errorf("the reply is larger than %d MiB; check the endpoint", maxReplyBytes>>20)

// attempt sends the request once. It reads the whole reply, so that one which is cut off can be asked for again.
func (r *retrier) attempt(request *http.Request, body []byte) (*http.Response, *failure) {
	timeout := writeTimeout
	if isRead(request.Method) {
		timeout = readTimeout
	}
	ctx, cancel := context.WithTimeout(request.Context(), timeout)
	defer cancel()

	// Without a connection nothing was sent. A Base that reports no connections may have sent anything.
	var traced, connected atomic.Bool
	traced.Store(r.layer.options.Base == nil)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { traced.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})

	r.layer.options.Secrets.Note(tokensOf(request)...)
	response, err := r.base.RoundTrip(withBody(ctx, request, body))
	if err == nil {
		connected.Store(true)
		if err = buffer(response); err == nil {
			response.Request = request
			return response, nil
		}
	}

	var socketErr *net.OpError
	errors.As(err, &socketErr)
	dialFailed := socketErr != nil && socketErr.Op == "dial"
	failed := &failure{mayHaveActed: connected.Load() || !traced.Load() && !dialFailed}
	switch {
	case isDistrust(err):
		failed.cause = fmt.Errorf("no trusted TLS connection; check the endpoint and the certificates: %w", err)
		failed.lasting, failed.mayHaveActed = true, false
	case errors.Is(err, errTooLarge):
		failed.cause, failed.lasting = err, true
	case request.Context().Err() != nil:
		failed.cause = fmt.Errorf("no reply came in time: %w", whyEnded(request.Context()))
	case ctx.Err() != nil:
		failed.cause = fmt.Errorf("no reply came in %s", timeout)
	case !failed.mayHaveActed:
		failed.cause = fmt.Errorf("cannot connect: %w", err)
	case socketErr != nil:
		failed.cause = fmt.Errorf("the connection was lost: %w", socketErr.Err)
	default:
		// What net/http says of a malformed reply quotes it.
		failed.cause = errors.New("the connection was lost before a whole reply came")
	}
	return nil, failed
}

// tokensOf leaves out a signature, which is good for one request alone.
func tokensOf(request *http.Request) []string {
	tokens := []string{request.Header.Get("X-Auth-Token"), request.Header.Get("X-Subject-Token")}
	if scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " "); scheme == "Bearer" || scheme == "Basic" {
		tokens = append(tokens, token)
	}
	return tokens
}

// withBody returns a copy of the request, ready to send.
func withBody(ctx context.Context, request *http.Request, body []byte) *http.Request {
	sent := request.Clone(ctx)
	sent.Body, sent.GetBody, sent.ContentLength = nil, nil, int64(len(body))
	// When a reused connection drops, net/http silently sends again a request that looks idempotent to it,
	// unless that has a body which it cannot rewind. An empty one will do.
	if len(body) > 0 || !isRepeatable(request) && looksIdempotent(request) {
		sent.Body = io.NopCloser(bytes.NewReader(body))
	}
	return sent
}

func looksIdempotent(request *http.Request) bool {
	return isRead(request.Method) || request.Method == http.MethodOptions || request.Method == http.MethodTrace ||
		request.Header["Idempotency-Key"] != nil || request.Header["X-Idempotency-Key"] != nil
}

func buffer(response *http.Response) error {
	if response.Body == nil {
		response.Body = http.NoBody
	}
	body, err := readBody(io.LimitReader(response.Body, maxReplyBytes+1), min(response.ContentLength, maxReplyBytes))
	_ = response.Body.Close()
	if len(body) > maxReplyBytes {
		return errTooLarge
	}
	response.Body = bufferedBody{bytes.NewBuffer(body)}
	return err
}

// readBody uses the length if it is known, since a page of servers is megabytes long, and io.ReadAll holds it twice.
// A bytes.Buffer that has to grow is worse still.
func readBody(body io.Reader, length int64) ([]byte, error) {
	if length <= 0 {
		return io.ReadAll(body)
	}
	whole := bytes.NewBuffer(make([]byte, 0, length+bytes.MinRead))
	_, err := whole.ReadFrom(body)
	return whole.Bytes(), err
}

type bufferedBody struct{ *bytes.Buffer }

func (bufferedBody) Close() error { return nil }

// ReadAll is io.ReadAll, without a second copy of a body that a Layer has already read.
func ReadAll(body io.Reader) ([]byte, error) {
	if buffered, ok := body.(bufferedBody); ok {
		return buffered.Next(buffered.Len()), nil
	}
	return io.ReadAll(body)
}

// isDistrust is true if either side refused the other's certificate, or the endpoint does not speak TLS.
func isDistrust(err error) bool {
	var (
		ours   *tls.CertificateVerificationError
		notTLS tls.RecordHeaderError
		theirs *net.OpError
	)
	switch {
	case errors.As(err, &ours):
		return true
	case errors.As(err, &notTLS):
		return notTLS.Conn != nil // set only for the first record of a handshake
	case errors.As(err, &theirs) && theirs.Op == "remote error":
		alert := theirs.Err.Error() // crypto/tls does not export its type
		return strings.Contains(alert, "certificate") || strings.Contains(alert, "handshake failure") ||
			strings.Contains(alert, "protocol version")
	}
	return false
}
