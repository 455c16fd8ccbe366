// Package httpsend is the one way in which hookmend calls anything but GitHub. Its errors never show a secret.
package httpsend

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/pause"
	"github.com/hookmend/hookmend/internal/text"
)

const (
	// Timeout ends a request, unless its Sender has another.
	Timeout = 15 * time.Second
	// longestRetryAfter keeps one wrong header from stopping a destination for good.
	longestRetryAfter = 24 * time.Hour
	// longestAnswer is how much of an answer is read, so that the connection can be used again.
	longestAnswer = 64 << 10
)

// Message is an HTTP request's content.
type Message struct {
	Header http.Header
	Body   []byte
	// Secrets are parts of Body that an error must not show, even if the answer quotes them.
	Secrets []string
	// PrivateAnswer keeps the answer's body out of the error. An application's error page can hold anything.
	PrivateAnswer bool
}

// Result is how a Send went. Err is nil only after a 2xx, and never quotes the URL.
type Result struct {
	answer.Answer
	Took       time.Duration
	RetryAfter time.Duration
	Err        error
	// Excerpt is the start of a failed answer's body, as one redacted line. It is set for a PrivateAnswer too.
	Excerpt string
}

// Sender makes requests. Its zero value is ready to use.
type Sender struct {
	Transport http.RoundTripper
	Timeout   time.Duration
}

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
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.Timeout, Timeout))
	defer cancel()
	var conn connection
	req, err := http.NewRequestWithContext(conn.watch(ctx), method, url, bytes.NewReader(m.Body))
	if err != nil {
		return Result{Err: errors.New("the URL is malformed")}
	}
	if m.Header != nil {
		req.Header = m.Header
	}
	resp, err := s.Do(req)
	if err != nil {
		return conn.failure(err)
	}
	defer resp.Body.Close()
	result.Code = resp.StatusCode
	if answer.Classify(result.Answer, nil) == answer.Taken {
		_, _ = io.CopyN(io.Discard, resp.Body, longestAnswer)
		return result
	}
	wait, _ := pause.RetryAfter(resp.Header, time.Now())
	result.RetryAfter = min(wait, longestRetryAfter)
	result.Err = fmt.Errorf("answered %d %s", result.Code, http.StatusText(result.Code))
	body, _ := io.ReadAll(io.LimitReader(resp.Body, longestAnswer)) // a part of it is enough
	result.Excerpt = Excerpt(body, req.URL, m.Secrets)
	if result.Excerpt != "" && !m.PrivateAnswer {
		result.Err = fmt.Errorf("%w: %s", result.Err, result.Excerpt)
	}
	return result
}

// quotedAnswer matches an error of Send that quotes a body, to the end of its line.
var quotedAnswer = regexp.MustCompile(`(answered \d+ [^:\n]*):.*`)

// WithoutAnswer removes the bodies that a stored error quotes, for a reader who may not see them.
func WithoutAnswer(storedError string) string {
	return quotedAnswer.ReplaceAllString(storedError, "$1")
}

// connection follows how far a request got. A failure to connect says nothing about the event, but a later one may.
type connection struct{ dialing, open atomic.Bool }

func (c *connection) watch(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) {
			c.dialing.Store(true)
			c.open.Store(false)
		},
		GotConn: func(httptrace.GotConnInfo) {
			c.dialing.Store(false)
			c.open.Store(true)
		},
	})
}

// failure describes a request that got no answer.
func (c *connection) failure(err error) Result {
	switch {
	case !errors.Is(err, context.DeadlineExceeded):
		cause := errors.New(text.RedactAnswer(text.WithoutURL(err).Error()))
		return Result{Answer: answer.Answer{HungUp: c.open.Load()}, Err: cause}
	case c.dialing.Load():
		return Result{Err: errors.New("timed out while connecting")}
	}
	return Result{Answer: answer.Answer{TimedOut: true}, Err: errors.New("timed out")}
}
