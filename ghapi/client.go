// Package ghapi is all that hookmend knows of GitHub's REST API: credentials,
// paging, limits and errors. A Client speaks for one credential, and is the one
// place where that credential's calls are paced and retried. Text from GitHub
// leaves this package redacted and without control characters.
//
// Only the names that the Examples of package reconciler and the manual show are promised to stay:
// Config, DotCom, Off, Token, Credentials, Session and Owner. The others may change with any release.
package ghapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/hookmend/hookmend/internal/text"
)

// DotCom is the API of github.com.
const DotCom = "https://api.github.com"

// The values of Config's Rate and Reserve that have names.
const (
	DefaultRate    = 1
	DefaultReserve = 20
	Off            = -1
)

// Config says where the API is and how hard it may be used.
type Config struct {
	// APIURL is used exactly as given, such as https://api.github.com or https://HOST/api/v3.
	APIURL string
	// Rate is the redelivery requests a second for each credential. Zero means DefaultRate, and Off turns all pacing off.
	Rate float64
	// Reserve is the percentage of the hourly quota to leave for the credential's other users. Zero means DefaultReserve, and Off leaves none.
	Reserve int
	// Transport, Log and Session are optional.
	Transport http.RoundTripper
	Log       *slog.Logger
	Session   *Session
	// IsLoginOfGh says that the token is that of gh's login.
	IsLoginOfGh bool
}

// Client calls GitHub with one credential. It is meant to last for one run:
// once it has stopped at a limit, or its credential has been rejected, it stays so.
type Client struct {
	rest        *github.Client
	transport   *transport
	caller      string
	isLoginOfGh bool
}

func newClient(config Config, auth authenticator, account *account) (*Client, error) {
	base, err := url.Parse(strings.TrimRight(config.APIURL, "/") + "/")
	if err != nil || base.Host == "" || base.Scheme != "https" && base.Scheme != "http" {
		return nil, errors.New("the API URL must look like https://api.github.com or https://HOST/api/v3")
	}
	t := &transport{
		origin: base,
		auth:   auth,
		next:   config.Transport,
		pacer:  newPacer(cmp.Or(config.Rate, DefaultRate), max(cmp.Or(config.Reserve, DefaultReserve), 0), &account.limits, cmp.Or(config.Log, slog.New(slog.DiscardHandler))),
	}
	if t.next == nil {
		t.next = sharedTransport
	}
	rest := github.NewClient(&http.Client{Transport: t, CheckRedirect: checkRedirect})
	rest.BaseURL, rest.UserAgent = base, "hookmend"
	return &Client{rest: rest, transport: t, caller: account.caller, isLoginOfGh: config.IsLoginOfGh}, nil
}

var sharedTransport = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	ForceAttemptHTTP2:   true,
	MaxIdleConnsPerHost: 32,
	IdleConnTimeout:     30 * time.Second,
}

// checkRedirect keeps a POST from being repeated as a GET, whose success would mean nothing.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if req.Method != via[0].Method || len(via) > 5 {
		return http.ErrUseLastResponse
	}
	return nil
}

// API identifies the API: its URL, in one spelling.
func (c *Client) API() string {
	return c.rest.BaseURL.Scheme + "://" + strings.ToLower(c.rest.BaseURL.Host) + strings.TrimRight(c.rest.BaseURL.Path, "/")
}

// Credential names the API and who calls it, with no secret. All tokens have one name, since nothing in a token says whose it is.
func (c *Client) Credential() string { return c.API() + " " + c.caller }

// Usage is what a Client has spent, and what GitHub last said of its quota and its clock.
type Usage struct {
	Calls    int
	Requests int // those of Calls that asked for a redelivery
	// Uncounted is the calls that have cost quota since TakeUncounted, in any run of the Session.
	Uncounted int
	Answered  bool // GitHub has told its time
	Limit     int  // an hour; zero where GitHub states none
	Remaining int
	// Skew is how far GitHub's clock is ahead of ours, to about a second.
	Skew time.Duration
	// Low is set when little is left above the reserve, so that work which can wait should.
	Low bool
}

// HourlyQuota is Limit, or AssumedQuota.
func (u Usage) HourlyQuota() int { return cmp.Or(u.Limit, AssumedQuota) }

// Usage returns the Client's usage so far.
func (c *Client) Usage() Usage { return c.transport.pacer.usage() }

// TakeUncounted returns Usage's Uncounted and sets it to zero, for a caller that keeps count where GitHub does not.
func (c *Client) TakeUncounted() int { return c.transport.pacer.takeUncounted() }

var (
	// ErrNoAnswer marks the error of a call that GitHub did not answer.
	ErrNoAnswer = errors.New("no answer")
	// ErrNotSent marks the error of a request that GitHub certainly did not carry out, and did not refuse on its merits.
	ErrNotSent = errors.New("not sent")
	// ErrBadCursor means that GitHub no longer takes a cursor, so the scan must start over.
	ErrBadCursor = errors.New("GitHub refused the cursor")
)

type notSentError struct{ error }

func (e notSentError) Unwrap() []error { return []error{e.error, ErrNotSent} }

// Error is an answer from GitHub that is neither success nor a rate limit.
type Error struct {
	Status  int
	Message string // GitHub's
	Cure    string
}

func (e *Error) Error() string {
	if e.Cure == "" {
		return fmt.Sprintf("%d %s", e.Status, e.Message)
	}
	return fmt.Sprintf("%d %s: %s", e.Status, e.Message, e.Cure)
}

// LimitError means that a credential may not be used again until a time too far off to wait for.
type LimitError struct {
	Until   time.Time
	Reserve bool // we stopped at the reserve; GitHub would have gone on
}

func (e *LimitError) Error() string {
	cause := "GitHub's rate limit was reached"
	if e.Reserve {
		cause = "the quota is down to --reserve"
	}
	return fmt.Sprintf("%s; it lifts at %s", cause, e.Until.UTC().Format("2006-01-02 15:04:05 UTC"))
}

// errorBody is how GitHub describes an error.
type errorBody struct {
	Message       string `json:"message"`
	Documentation string `json:"documentation_url"`
}

func parseErrorBody(body []byte) (parsed errorBody) {
	_ = json.Unmarshal(body, &parsed) // a proxy's error page has no message
	return parsed
}

func newError(status int, message, cure string) *Error {
	if message == "" {
		message = http.StatusText(status)
	}
	return &Error{Status: status, Message: text.Redact(message), Cure: cure}
}

// explain turns go-github's errors into ours.
func (c *Client) explain(err error, permission string) error {
	refused, ok := errors.AsType[*github.ErrorResponse](err)
	if !ok {
		return text.WithoutURL(err)
	}
	cure := ""
	switch status := refused.Response.StatusCode; {
	case status == http.StatusForbidden, status == http.StatusNotFound:
		cure = permission
	case status == http.StatusGone && strings.Contains(strings.ToLower(refused.Message), "version"): // A deleted issue is a 410 too.
		cure = "GitHub has retired the API version that this release uses; upgrade hookmend"
	case status >= http.StatusInternalServerError:
		cure = "GitHub is failing; the next pass tries again"
	}
	return newError(refused.Response.StatusCode, refused.Message, cure)
}
