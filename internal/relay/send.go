package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/text"
)

const (
	// sendTimeout ends a try well inside its claim.
	sendTimeout = 15 * time.Second
	// longestRetryAfter keeps one wrong header from stopping a destination for good.
	longestRetryAfter = 24 * time.Hour
)

// Message is an HTTP request's content.
type Message struct {
	Header http.Header
	Body   []byte
}

// Result is how a Send went. Err is nil only after a 2xx, and never quotes the URL.
type Result struct {
	Code       int // zero if no answer came
	Took       time.Duration
	RetryAfter time.Duration
	Err        error
}

// Sender is the one way in which hookmend calls anything but GitHub. Its zero value is ready to use.
type Sender struct{ Transport http.RoundTripper }

var sharedTransport = &http.Transport{
	Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second,
}

// Do follows no redirect: a POST that became a GET would look like a success.
func (s Sender) Do(req *http.Request) (*http.Response, error) {
	client := http.Client{Transport: s.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if client.Transport == nil {
		client.Transport = sharedTransport
	}
	return client.Do(req)
}

// Send makes one request, within a time limit.
func (s Sender) Send(ctx context.Context, method, url string, m Message) (result Result) {
	began := time.Now()
	defer func() { result.Took = time.Since(began) }()
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(m.Body))
	if err != nil {
		return Result{Err: errors.New("the URL is malformed")}
	}
	if m.Header != nil {
		req.Header = m.Header
	}
	resp, err := s.Do(req)
	if errors.Is(err, context.DeadlineExceeded) {
		return Result{Err: errors.New("timed out")}
	} else if err != nil {
		return Result{Err: errors.New(text.Redact(text.WithoutURL(err).Error()))}
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection can be used again
	if result.Code = resp.StatusCode; result.Code/100 != 2 {
		wait, _ := pause.RetryAfter(resp.Header, time.Now())
		result.RetryAfter, result.Err = min(wait, longestRetryAfter), fmt.Errorf("answered %d %s", result.Code, http.StatusText(result.Code))
	}
	return result
}
