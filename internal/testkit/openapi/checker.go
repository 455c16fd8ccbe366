package openapi

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Checker fails a test at each request or answer that GitHub's description does not allow.
type Checker struct {
	tb          testing.TB
	description *Description

	mu     sync.Mutex
	called map[string]bool
}

// NewChecker returns a checker for one test. It skips the test if the description is not installed.
func NewChecker(tb testing.TB) *Checker {
	tb.Helper()
	return &Checker{tb: tb, description: Load(tb), called: map[string]bool{}}
}

// Wrap returns a handler that answers as next does, and checks both the request and the answer.
func (c *Checker) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.intercept(w, r, next) })
}

func (c *Checker) intercept(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.URL.Path == "/graphql" { // the description is of REST alone
		next.ServeHTTP(w, r)
		return
	}
	if err := c.description.CheckRequest(r); err != nil {
		c.tb.Error(err)
	}
	answer := httptest.NewRecorder()
	next.ServeHTTP(answer, r)
	if found, err := c.description.find(r); err == nil { // CheckRequest has reported an unknown route
		c.mu.Lock()
		c.called[found.name] = true
		c.mu.Unlock()
		if err := c.description.CheckAnswer(r, answer.Code, answer.Body.Bytes()); err != nil {
			c.tb.Error(err)
		}
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // the client may have gone
}

// Routes returns the routes that have been called, sorted, in the form "GET /repos/{owner}/{repo}".
func (c *Checker) Routes() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.called))
}
