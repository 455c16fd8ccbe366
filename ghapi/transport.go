package ghapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/text"
)

const (
	callTimeout = 30 * time.Second
	// postTimeAfterStop lets a POST that is on the wire finish when the run is told to stop.
	postTimeAfterStop = 5 * time.Second
	// maxAnswer holds a 25 MB payload with its escapes and headers.
	maxAnswer = 64 << 20
	// maxUnreachable is how many calls in a row may get no answer before the rest fail at once.
	maxUnreachable = 16
)

var retryWaits = []time.Duration{250 * time.Millisecond, time.Second, 3 * time.Second}

// transport sits beneath go-github, which therefore never sees a limit and never makes one up.
type transport struct {
	origin      *url.URL
	auth        authenticator
	pacer       *pacer
	next        http.RoundTripper
	unreachable atomic.Int32
	tokenExpiry atomic.Pointer[TokenExpiry]
}

type noRetriesKey struct{}

// withoutRetries keeps a call that gets a 5xx or no answer from being repeated.
func withoutRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, noRetriesKey{}, true)
}

// lookKey marks a look. Looks go on however long the network is away, as on a laptop.
type lookKey struct{}

func isRedelivery(req *http.Request) bool {
	return req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/attempts")
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != t.origin.Scheme || !strings.EqualFold(req.URL.Host, t.origin.Host) {
		return nil, notSentError{fmt.Errorf("redirected to %s, which gets no credentials: check --api-url", text.Redact(req.URL.String()))}
	}
	waits, renewed := retryWaits, false
	if req.Context().Value(noRetriesKey{}) != nil {
		waits = nil
	}
	for {
		resp, body, err := t.call(req)
		switch {
		case errors.Is(err, errLimited) && !isRedelivery(req):
			continue // the pacer holds the next call
		case errors.Is(err, ErrNotSent):
			return nil, err
		case errors.Is(err, ErrLargePayload):
			t.unreachable.Store(0)
			return nil, err
		case err == nil && resp.StatusCode == http.StatusUnauthorized:
			switch remedy := t.auth.rejected(resp.Request); {
			case remedy == waitForToken:
				if err := pause.For(req.Context(), newTokenWait); err != nil {
					return nil, notSentError{err}
				}
			case remedy == useNewToken && !renewed:
				renewed = true
			default:
				return nil, notSentError{t.pacer.stop(newError(resp.StatusCode, parseErrorBody(body).Message, t.auth.cure()))}
			}
			continue
		case err == nil && (resp.StatusCode < http.StatusInternalServerError || len(waits) == 0):
			t.unreachable.Store(0)
			return resp, nil
		case len(waits) == 0:
			return nil, t.giveUp(req.Context(), err)
		}
		if err := pause.For(req.Context(), waits[0]); err != nil {
			return nil, err
		}
		waits = waits[1:]
	}
}

func (t *transport) giveUp(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// Not wrapped: a call's own deadline must not look like the run's.
	err = fmt.Errorf("%w from %s (%s): check --api-url and the network", ErrNoAnswer, t.origin.Host, text.Redact(err.Error()))
	if ctx.Value(lookKey{}) == nil && t.unreachable.Add(1) >= maxUnreachable {
		return t.pacer.stop(err)
	}
	return err
}

// call makes one call when the pacer allows, and reads the whole answer so that a cut-off body can be retried.
func (t *transport) call(req *http.Request) (resp *http.Response, body []byte, err error) {
	if err := t.pacer.admit(req.Context(), req.Method, isRedelivery(req)); err != nil {
		return nil, nil, notSentError{err}
	}
	resp, body, err = t.exchange(req)
	if t.pacer.observe(req.Method, resp, body) {
		return nil, nil, notSentError{errLimited}
	}
	if err == nil {
		t.noteTokenExpiry(resp)
		// With a reset ahead and nothing left, go-github would refuse calls by itself.
		resp.Header.Del("X-RateLimit-Remaining")
		resp.Header.Del("X-RateLimit-Reset")
		resp.Body = io.NopCloser(bytes.NewReader(body))
	}
	return resp, body, err
}

func (t *transport) exchange(req *http.Request) (*http.Response, []byte, error) {
	next, err := t.auth.wrap(req.Context(), t.next)
	if err != nil {
		return nil, nil, notSentError{err}
	}
	ctx, cancel := context.WithTimeout(req.Context(), callTimeout)
	if isRedelivery(req) {
		cancel()
		ctx, cancel = pause.Outlive(req.Context(), postTimeAfterStop, callTimeout)
	}
	defer cancel()
	sent := req.Clone(ctx)
	if req.GetBody != nil {
		if sent.Body, err = req.GetBody(); err != nil {
			return nil, nil, err
		}
	}
	began := time.Now()
	resp, err := next.RoundTrip(sent)
	if err != nil {
		return nil, nil, err
	}
	t.pacer.countResponseTime(time.Since(began))
	defer resp.Body.Close()
	body, err := readBody(req, resp)
	if err != nil {
		return nil, nil, err
	}
	return resp, body, nil
}

func readBody(req *http.Request, resp *http.Response) ([]byte, error) {
	if !wantsSmallAnswer(req) {
		return io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxAnswer))
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, MaxSmallAnswer+1))
	if len(body) > MaxSmallAnswer {
		return nil, ErrLargePayload
	}
	return body, err
}
