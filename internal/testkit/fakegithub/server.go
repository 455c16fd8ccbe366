// Package fakegithub is a GitHub for tests, benchmarks and the demo. It serves
// hooks, deliveries and repositories over HTTP on loopback, really signs and delivers
// webhooks, runs on an injected clock and can stage faults. It follows GitHub's
// documentation and public recordings, and is not linked into hookmend.
package fakegithub

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Settings is how the server behaves. The zero value is a quick github.com with no rate limit.
type Settings struct {
	Latency      time.Duration // of each call, in real time
	Lag          time.Duration // before an attempt appears in the log
	TokenLag     time.Duration // for which a new installation token is answered 401
	Window       time.Duration // how long an attempt stays listed; zero for three days
	ListsExpired bool          // older attempts stay listed, though they cannot be redelivered
	WholeSeconds bool          // as times were before 2026
	Ago          time.Duration // how far back whatever a test makes happen is dated
	Never304     bool
	Quota        int // calls an hour for each credential
	// CallTime, if set, turns on the limits of each minute: 900 points, and 90 seconds of GitHub's time, of which each call takes this much.
	CallTime time.Duration
	// TokenExpiry is what every answer gives as GitHub-Authentication-Token-Expiration, such as "2026-03-10 14:00:00 UTC".
	TokenExpiry string
	// Wrap, if set, goes around the usual answers. A fault's own answers pass it by.
	Wrap func(http.Handler) http.Handler
	// Fault sees each call first, and returns true if it has answered. next gives the usual answer.
	Fault func(w http.ResponseWriter, r *http.Request, next http.Handler) bool
}

// Calls counts what the server has been asked.
type Calls struct {
	All, Unchanged, Logs, Redeliveries, Details, Tokens int
	Limited                                             int // refused, by the quota or by a limit of the minute
}

// Server is a running fake GitHub. Its routes are also under /api/v3, as on Enterprise Server.
type Server struct {
	URL string

	now    func() time.Time
	http   *httptest.Server
	sender *http.Client

	mu       sync.Mutex
	settings Settings
	badPages BadPages
	calls    Calls
	owners   []*Owner
	lastID   int64
	attempts int64
	quotas   map[string]*quota
	minutes  map[string][]spending
	tokens   map[string]installationToken
}

type quota struct {
	used   int
	resets time.Time
}

// Start starts a server that tells the time by now.
func Start(now func() time.Time) *Server {
	s := &Server{
		now: now, lastID: 100, quotas: map[string]*quota{}, minutes: map[string][]spending{}, tokens: map[string]installationToken{},
		sender: &http.Client{
			Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	routes := s.routes()
	s.http = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = strings.TrimPrefix(r.URL.Path, "/api/v3")
		s.mu.Lock()
		s.calls.All++
		settings := s.settings
		s.mu.Unlock()
		time.Sleep(settings.Latency)
		w.Header().Set("Date", now().UTC().Format(http.TimeFormat))
		if s.spoil(w, r) {
			return
		}
		usual := routes
		if settings.Wrap != nil {
			usual = settings.Wrap(routes)
		}
		if settings.Fault == nil || !settings.Fault(w, r, usual) {
			usual.ServeHTTP(w, r)
		}
	}))
	s.URL = s.http.URL
	return s
}

// Close stops the server.
func (s *Server) Close() { s.http.Close() }

// Set changes the server's settings, or any of its owners and hooks, between calls.
func (s *Server) Set(change func(*Settings)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.settings)
}

// Calls returns the counts so far.
func (s *Server) Calls() Calls {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

// call is one authenticated request. Handlers run with the server locked.
type call struct {
	http.ResponseWriter
	*http.Request
	server     *Server
	credential credential
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, handler func(call)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			c := call{ResponseWriter: w, Request: r, server: s}
			if c.authenticate() && c.fitsInMinute() && c.spend(1) {
				if s.settings.TokenExpiry != "" {
					w.Header().Set("GitHub-Authentication-Token-Expiration", s.settings.TokenExpiry)
				}
				handler(c)
			}
		})
	}
	for _, owner := range []string{"/repos/{account}/{repository}", "/repositories/{id}", "/orgs/{account}"} {
		handle("GET "+owner+"/hooks", call.listHooks)
		handle("GET "+owner+"/hooks/{hook}", call.getHook)
		handle("GET "+owner+"/installation", call.findInstallation)
	}
	for _, hook := range []string{"/repos/{account}/{repository}/hooks/{hook}", "/repositories/{id}/hooks/{hook}", "/orgs/{account}/hooks/{hook}", "/app/hook"} {
		handle("GET "+hook+"/config", call.getConfig)
		handle("GET "+hook+"/deliveries", call.listAttempts)
		handle("GET "+hook+"/deliveries/{attempt}", call.getAttempt)
		handle("POST "+hook+"/deliveries/{attempt}/attempts", call.redeliver)
	}
	handle("GET /repositories/{id}", call.getRepository)
	handle("GET /repos/{account}/{repository}", call.getRepository)
	handle("GET /users/{login}", call.getUser)
	handle("GET /orgs/{account}", call.getOrganization)
	handle("GET /orgs/{account}/repos", call.listRepositories)
	handle("GET /installation/repositories", call.listRepositories)
	handle("GET /app", call.getApp)
	handle("GET /app/installations", call.listInstallations)
	handle("POST /app/installations/{id}/access_tokens", call.createToken)
	handle("POST /graphql", call.answerGraphQL)
	handle("POST /api/graphql", call.answerGraphQL)
	stateRoutes(handle)
	handle("/", call.notFound)
	return mux
}

// spending is one call's share of the limits of a minute.
type spending struct {
	at     time.Time
	points int
}

// fitsInMinute counts a call against the credential's secondary limits, and refuses one that goes over.
func (c call) fitsInMinute() bool {
	s := c.server
	if s.settings.CallTime == 0 {
		return true
	}
	own := spending{at: s.now(), points: 1}
	if c.Method != http.MethodGet {
		own.points = 5
	}
	minute := append(slices.DeleteFunc(s.minutes[c.credential.name], func(old spending) bool { return own.at.Sub(old.at) >= time.Minute }), own)
	s.minutes[c.credential.name] = minute
	points := 0
	for _, call := range minute {
		points += call.points
	}
	if points <= 900 && time.Duration(len(minute))*s.settings.CallTime <= 90*time.Second {
		return true
	}
	s.calls.Limited++
	c.ResponseWriter.Header().Set("Retry-After", "60")
	Refuse(c.ResponseWriter, http.StatusForbidden, "You have exceeded a secondary rate limit")
	return false
}

// spend charges the credential's quota, and reports whether it could. The App's JWT has none.
func (c call) spend(calls int) bool {
	s, header := c.server, c.ResponseWriter.Header()
	if s.settings.Quota == 0 || c.credential.app {
		return true
	}
	q := s.quotas[c.credential.name]
	if q == nil || !s.now().Before(q.resets) {
		q = &quota{resets: s.now().Add(time.Hour).Truncate(time.Second)}
		s.quotas[c.credential.name] = q
	}
	spent := q.used+calls <= s.settings.Quota
	if spent {
		q.used += calls
	}
	header.Set("X-RateLimit-Limit", strconv.Itoa(s.settings.Quota))
	header.Set("X-RateLimit-Remaining", strconv.Itoa(s.settings.Quota-q.used))
	header.Set("X-RateLimit-Reset", strconv.FormatInt(q.resets.Unix(), 10))
	if !spent {
		s.calls.Limited++
		Refuse(c.ResponseWriter, http.StatusForbidden, "API rate limit exceeded")
	}
	return spent
}

// Refuse answers with an error in GitHub's form.
func Refuse(w http.ResponseWriter, status int, message string) {
	write(w, status, struct {
		Message string `json:"message"`
	}{message})
}

// refuseAsInvalid answers 422, whose form must have a link.
func refuseAsInvalid(c call, message string) {
	write(c.ResponseWriter, http.StatusUnprocessableEntity, struct {
		Message       string `json:"message"`
		Documentation string `json:"documentation_url"`
	}{Message: message, Documentation: "https://docs.github.com/rest"})
}

func (c call) notFound() { Refuse(c.ResponseWriter, http.StatusNotFound, "Not Found") }

func write[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}

// writeList answers a conditional request. A 304 costs no quota, and an ETag holds only for the token that got it.
func writeList[T any](c call, body T) {
	encoded := encode(body)
	digest := sha256.New()
	digest.Write([]byte(c.Request.Header.Get("Authorization")))
	digest.Write(encoded)
	etag, header := fmt.Sprintf(`W/"%x"`, digest.Sum(nil)), c.ResponseWriter.Header()
	header.Set("ETag", etag)
	header.Set("Cache-Control", "private, max-age=60, s-maxage=60")
	if c.Request.Header.Get("If-None-Match") == etag && !c.server.settings.Never304 {
		c.server.calls.Unchanged++
		c.spend(-1)
		header.Del("Link")
		c.WriteHeader(http.StatusNotModified)
		return
	}
	header.Set("Content-Type", "application/json; charset=utf-8")
	_, _ = c.ResponseWriter.Write(encoded)
}
