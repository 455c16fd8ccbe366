package main

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/openapi"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// stage is the surroundings of real hookmend processes, in real time.
type stage struct {
	*testing.T
	location string
	github   *fakegithub.Server
	sink     *fakegithub.Sink
	hooks    []*fakegithub.Hook
	hookmend launch.Binary
	checker  *openapi.Checker // nil without the description
}

func newStage(t *testing.T, location string) *stage {
	s := &stage{T: t, location: location, github: fakegithub.Start(time.Now), sink: fakegithub.StartSink()}
	t.Cleanup(s.github.Close)
	t.Cleanup(s.sink.Close)
	// GitHub's own description judges every request that a command sends, and every answer of the fake.
	if openapi.IsInstalled() {
		s.checker = openapi.NewChecker(t)
		s.github.Set(func(settings *fakegithub.Settings) { settings.Wrap = s.checker.Wrap })
	}
	s.hooks = []*fakegithub.Hook{s.github.AddHook("acme/api", s.sink.URL+"/github?key=HUSH")}
	s.hookmend = launch.Binary{Path: "hookmend"}.With("HOOKMEND_API_URL="+s.github.URL, "HOOKMEND_LEDGER="+location, "HOOKMEND_RATE=unlimited",
		"GITHUB_TOKEN="+fakegithub.Token, "HOOKMEND_WEBHOOK_SECRET="+fakegithub.Secret)
	return s
}

func eachStage(t *testing.T, test func(*stage)) {
	t.Parallel()
	testdb.Each(t, func(t *testing.T, location string) {
		t.Parallel()
		test(newStage(t, location))
	})
}

func (s *stage) start(args ...string) *launch.Process {
	p, err := s.hookmend.Start(args...)
	want.NoError(s, err)
	s.Cleanup(p.Kill)
	return p
}

// run wants exit 0, and returns stdout.
func (s *stage) run(args ...string) string {
	s.Helper()
	p := s.start(args...)
	if code := p.Wait(); code != 0 {
		s.Fatalf("%v: exit %d\n%s%s", args, code, &p.Stdout, &p.Stderr)
	}
	return p.Stdout.String()
}

// serve starts a receiver, and points every hook at it.
func (s *stage) serve(address string, args ...string) *launch.Process {
	p, err := s.hookmend.Serve(address, args...)
	want.NoError(s, err)
	s.Cleanup(p.Kill)
	s.github.Set(func(*fakegithub.Settings) {
		for _, hook := range s.hooks {
			hook.URL = p.URL + inbox.Path
		}
	})
	return p
}

func (s *stage) seedFailures(n int) {
	for i := range n {
		s.hooks[0].Seed(fakegithub.Event{At: time.Now().Add(-time.Hour + time.Duration(i)*time.Second)}, http.StatusBadGateway)
	}
}

// took counts repeats too.
func (s *stage) took() (n int) {
	counted := map[string]bool{}
	for _, arrival := range s.sink.Arrivals() {
		if !counted[arrival.GUID] {
			n, counted[arrival.GUID] = n+s.sink.Took(arrival.GUID), true
		}
	}
	return n
}

func (s *stage) count(from string) int {
	return testdb.Count(s, s.location, "SELECT count(*) FROM "+from)
}

func get(tb testing.TB, url, token string) (code int, body string) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	want.NoError(tb, err)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	want.NoError(tb, err)
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	want.NoError(tb, err)
	return resp.StatusCode, string(content)
}
