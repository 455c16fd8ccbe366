package main

import (
	"fmt"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/openapi"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// backdate makes whatever happens next on GitHub have happened some time ago.
func (s *stage) backdate(ago time.Duration) {
	s.github.Set(func(settings *fakegithub.Settings) { settings.Ago = ago })
}

// dropOneOfEachKind returns the number of events. They happen a minute apart, some hours ago.
func (s *stage) dropOneOfEachKind() int {
	api := s.github.Repository("acme/api")
	const first, second = "1111111111111111111111111111111111111111", "2222222222222222222222222222222222222222"
	steps := []func(){
		func() { api.Push("main", first) },
		func() { api.Push("topic", second) },
		func() { api.ForcePush("topic", first) },
		func() { api.DeleteBranch("topic") },
		func() { api.SetIssue(1, "opened") },
		func() { api.AddComment(fakegithub.Comment{Number: 1, Author: "dependabot[bot]", Text: "Hello"}) },
		func() { api.SetIssue(1, "closed") },
		func() { api.SetPullRequest(2, "opened", second) },
		func() { api.AddComment(fakegithub.Comment{Number: 2, Text: "On a pull request"}) },
		func() { api.SetPullRequest(2, "merged", second) },
		func() { s.github.Announce(api.SetIssue(3, "closed")); api.SetIssue(3, "reopened") },
		func() {
			s.github.Announce(api.SetPullRequest(4, "closed", second))
			api.SetPullRequest(4, "reopened", second)
		},
		func() {
			api.SetRun(fakegithub.Run{ID: 5, Commit: first})
			api.SetJob(fakegithub.Job{ID: 6, Run: 5, Status: "queued"})
		},
		func() { api.SetJob(fakegithub.Job{ID: 7, Run: 5, Status: "completed", Conclusion: "skipped"}) },
		func() { api.SetRun(fakegithub.Run{ID: 8, Commit: second, Conclusion: "success"}) },
	}
	for i, step := range steps {
		s.backdate(3*time.Hour - time.Duration(i)*time.Minute)
		step()
	}
	s.backdate(0)
	return len(steps)
}

func TestEveryRebuiltKindFitsGitHubsSchemaAndProbotAcceptsIt(t *testing.T) {
	t.Parallel()
	for owner, scope := range map[string][]string{"acme/api": {"--repo", "acme/api"}, "acme": {"--org-hooks", "acme"}, "": {"--app-hook"}} {
		t.Run(scope[0], func(t *testing.T) {
			t.Parallel()
			description := openapi.Load(t)
			s := newStage(t, testdb.SQLite(t))
			s.backdate(4 * time.Hour)
			s.github.Set(func(*fakegithub.Settings) { s.hooks[0].Owner.Hooks = nil })
			s.github.AddHook(owner, s.sink.URL)
			if owner == "" {
				s.hookmend = s.hookmend.With("GITHUB_TOKEN=", fmt.Sprint("HOOKMEND_APP_ID=", fakegithub.AppID), "HOOKMEND_PRIVATE_KEY="+string(fakegithub.AppKeyPEM()))
			}
			dropped := s.dropOneOfEachKind()
			want.Equal(t, "the exit code", s.start(append([]string{"reconcile", "--audit"}, scope...)...).Wait(), 3)

			probotURL, accepted := startProbot(s, fakegithub.Secret)
			witness := startWitness(t, probotURL)
			s.run("replay", "--gaps", "--rebuilt", "--to", witness.URL)
			kinds := map[string]bool{}
			for _, arrival := range witness.all() {
				event, action := arrival.Header.Get("X-GitHub-Event"), gjson.GetBytes(arrival.Body, "action").Str
				kinds[event+" "+action] = true
				if err := description.CheckWebhook(event, action, arrival.Body); err != nil {
					t.Error(err)
				}
				want.Equal(t, "has an installation", gjson.GetBytes(arrival.Body, "installation.id").Exists(), owner == "")
				want.Eventually(t, "Probot's handler", func() bool { return strings.Contains(accepted.String(), arrival.Header.Get("X-GitHub-Delivery")) })
			}
			want.Equal(t, "events and kinds", []int{len(witness.all()), len(kinds)}, []int{dropped, 11})
			want.Text(t, strings.Join(s.checker.Routes(), "\n"), "GET /repos/{owner}/{repo}/activity", "GET /repos/{owner}/{repo}/compare/")
			s.run(append([]string{"reconcile", "--audit"}, scope...)...)
		})
	}
}

// startWitness keeps each request, and passes it on to an application.
func startWitness(t *testing.T, application string) *consumer {
	target, err := url.Parse(application)
	want.NoError(t, err)
	return startConsumerThen(t, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL = target }})
}
