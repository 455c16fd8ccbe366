package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/doctor/verifyapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// newVerifyStage has a hook that is 40 days old, with enough history to show every assumption.
func newVerifyStage(t *testing.T) *stage {
	s := newStage(t, testdb.SQLite(t))
	s.github.Set(func(settings *fakegithub.Settings) { settings.Quota = 5000 })
	s.makeHistory(s.hooks[0])
	return s
}

func (s *stage) makeHistory(hook *fakegithub.Hook) {
	repository := s.github.Repository("acme/api")
	commits := 0
	commit := func() string {
		commits++
		return fmt.Sprintf("c0ffee%034x", commits)
	}
	ago := func(age time.Duration) { s.github.Set(func(settings *fakegithub.Settings) { settings.Ago = age }) }
	ago(40 * 24 * time.Hour)
	hook.Subscribe("*")
	repository.Push("main", commit())
	for _, hours := range []time.Duration{71*time.Hour + 45*time.Minute, 60 * time.Hour, 50 * time.Hour, 40 * time.Hour} {
		ago(hours)
		hook.Seed(repository.Push("main", commit()), http.StatusOK)
	}
	ago(20 * time.Hour)
	hook.Seed(repository.Push("private-branch", commit()), http.StatusOK)
	ago(19 * time.Hour)
	hook.Seed(repository.ForcePush("private-branch", commit()), http.StatusOK)
	ago(10 * time.Hour)
	hook.Seed(repository.MergeInto("main", commit()), http.StatusOK)
	repository.SetIssue(1, "opened")
	ago(9 * time.Hour)
	repository.SetIssue(1, "closed")
	for range 150 {
		hook.Seed(fakegithub.Event{Name: "star.created"}, http.StatusOK)
	}
	ago(0)
	hook.Redeliver(hook.Seed(fakegithub.Event{Name: "star.created", At: time.Now().Add(-time.Hour)}, http.StatusBadGateway))
}

// privateShapes matches a URL, an address, a GUID, a commit and the id of a row.
var privateShapes = regexp.MustCompile(`://|127\.0\.0\.1|[0-9a-f]{8}-[0-9a-f]{4}|c0ffee|\d{19}`)

// verify runs the check, and fails the test if it prints anything private, redelivers or makes a ledger.
func (s *stage) verify(wantedCode int, args ...string) (stdout, stderr string) {
	s.Helper()
	p := s.start(append([]string{"doctor", "--verify-api"}, args...)...)
	code := p.Wait()
	stdout, stderr = p.Stdout.String(), p.Stderr.String()
	if code != wantedCode {
		s.Errorf("%v: exit %d, want %d\n%s%s", args, code, wantedCode, stdout, stderr)
	}
	printed := strings.ReplaceAll(stdout+stderr, version(), "")
	want.NoText(s, printed, "acme", "private-branch", "refs/", "a-bot", "HUSH", fakegithub.Token, fakegithub.Secret, strconv.Itoa(fakegithub.AppID))
	for _, hook := range s.hooks {
		want.NoText(s, printed, fmt.Sprint(" ", hook.ID), fmt.Sprint(" ", hook.Owner.ID))
	}
	want.Equal(s, "private text", privateShapes.FindAllString(printed, -1), nil)
	want.Equal(s, "redeliveries", s.github.Calls().Redeliveries, 0)
	if _, err := os.Stat(s.location); err == nil {
		s.Error("the check made a ledger")
	}
	return stdout, stderr
}

// verdicts returns the verdict of each assumption that is not shown to hold.
func (s *stage) verdicts(wantedCode int, args ...string) map[string]verifyapi.Verdict {
	s.Helper()
	stdout, _ := s.verify(wantedCode, append(args, "--json")...)
	var report verifyapi.Report
	want.NoError(s, json.Unmarshal([]byte(stdout), &report))
	want.Between(s, "calls", report.Calls, 1, verifyapi.MostCalls)
	verdicts := map[string]verifyapi.Verdict{}
	for _, result := range report.Assumptions {
		want.Equal(s, result.Name+" has a detail", result.Detail != "", true)
		want.Equal(s, result.Name+" has a consequence", result.Consequence != "", result.Verdict == verifyapi.DoesNotHold)
		if result.Verdict != verifyapi.Holds {
			verdicts[result.Name] = result.Verdict
		}
	}
	return verdicts
}

func (s *stage) setFault(fault githubFault) {
	s.github.Set(func(settings *fakegithub.Settings) { settings.Fault = fault })
}

func TestVerifyAPIPrintsWhatItsPageShowsAndOnlyReads(t *testing.T) {
	t.Parallel()
	s := newVerifyStage(t)
	s.setFault(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		want.Equal(t, "the method", r.Method, http.MethodGet)
		return false
	})
	stdout, stderr := s.verify(0, "acme/api")
	want.Equal(t, "stderr", stderr, "")
	want.Text(t, stdout, fmt.Sprintf("14 held, 0 did not, and 0 could not be observed, in %d calls.", s.github.Calls().All))

	const path, fence = "../../docs/verify-api.md", "```"
	page, err := os.ReadFile(path)
	want.NoError(t, err)
	before, rest, _ := strings.Cut(string(page), fence+"text\n")
	_, after, _ := strings.Cut(rest, fence)
	want.File(t, path, before+fence+"text\n"+strings.Replace(stdout, version(), "VERSION", 1)+fence+after)
	want.Text(t, after, fmt.Sprintf("after %d calls", verifyapi.MostCalls))
}

func TestVerifyAPISaysNothingHoldsWithoutEvidence(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	stdout, _ := s.verify(0, "acme/api")
	// Even an empty log can answer 304.
	want.Text(t, stdout, "1 held, 0 did not, and 13 could not be observed", "GitHub states no quota", "the log is empty")
}

func TestVerifyAPIReadsAnOrganizationsHookAndAnApps(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.github.Set(func(settings *fakegithub.Settings) { settings.Quota = 5000 })
	s.hooks = append(s.hooks, s.github.AddHook("acme", s.sink.URL))
	s.makeHistory(s.hooks[1])
	want.Equal(t, "an organization's", s.verdicts(0, "--org-hooks", "acme"), nil)

	s = newStage(t, testdb.SQLite(t))
	s.hooks = append(s.hooks, s.github.AddHook("", s.sink.URL))
	s.makeHistory(s.hooks[1])
	s.setFault(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		want.Equal(t, "a GET, or a call for a token", r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "/access_tokens"), true)
		return false
	})
	s.hookmend = s.hookmend.With("HOOKMEND_PRIVATE_KEY=" + string(fakegithub.AppKeyPEM()))
	want.Equal(t, "an App's", s.verdicts(0, "--app-hook", "--app-id", fakegithub.ClientID), map[string]verifyapi.Verdict{
		"304_is_free": verifyapi.NotObserved, "hook_updated_at": verifyapi.NotObserved, "activity_causes_push": verifyapi.NotObserved,
	})
}

// An ETag holds only for the token that got it, and an App's JWT changes every second.
func TestVerifyAPIDoesNotJudgeTheLogByOneETagThatWasNotHonoured(t *testing.T) {
	t.Parallel()
	s := newVerifyStage(t)
	var wasIgnored atomic.Bool
	s.setFault(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if r.Header.Get("If-None-Match") != "" && wasIgnored.CompareAndSwap(false, true) {
			r.Header.Del("If-None-Match")
		}
		return false
	})
	want.Equal(t, "what does not hold, or was not observed", s.verdicts(0, "--repo", "acme/api"), nil)
	want.Equal(t, "an ETag was ignored", wasIgnored.Load(), true)
}

func TestVerifyAPINeedsExactlyOneHook(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.hooks = append(s.hooks, s.github.AddHook("acme/api", s.sink.URL+"/other"))
	second := strconv.FormatInt(s.hooks[1].ID, 10)
	file := s.writeConfig(fmt.Sprintf(`
receivers:
  acme-one: {repo: acme/api, all-hooks: true}
  acme-fleet: {org-repos: [acme], hook-url: %s/other}`, s.sink.URL))
	for message, args := range map[string][]string{
		"name no hook":               {},
		"the settings are wrong":     {"--config", file, "--receiver", "acme-typo"},
		"and 2 match":                {"acme/api"},
		"choose one with --hook":     {"--config", file, "--receiver", "acme-one"},
		"none matches":               {"acme/api", "--hook", "9"},
		"choose one with --receiver": {"--config", file},
		"name one with --repo":       {"--config", file, "--receiver", "acme-fleet"},
		"not both":                   {"acme/api", "--test-alert"},
	} {
		_, stderr := s.verify(2, args...)
		want.Text(t, stderr, message)
	}
	s.verify(0, "acme/api", "--hook", second)
	s.verify(0, "--config", file, "--receiver", "acme-one", "--hook", second)
	s.verify(0, "--config", file, "--receiver", "acme-fleet", "--repo", "acme/api")
}

func TestVerifyAPIReadsNoVariable(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	s.hookmend = s.hookmend.With("HOOKMEND_VERIFY_API=true")
	want.Text(t, s.run("doctor", "acme/api"), "passed")
}

func TestVerifyAPIKeepsItsErrorsFreeOfPrivateText(t *testing.T) {
	t.Parallel()
	s := newVerifyStage(t)
	for message, args := range map[string][]string{
		"the hooks could not be listed: GitHub answered 404": {"acme/missing"},
		"the credentials could not be loaded":                {"acme/api", "--token-file", s.TempDir() + "/acme"},
	} {
		_, stderr := s.verify(1, args...)
		want.Text(t, stderr, message)
	}

	s.setFault(refuseWithPrivateText("/activity", http.StatusForbidden))
	stdout, _ := s.verify(0, "acme/api")
	want.Text(t, stdout, "could not be observed: GitHub answered 403")

	s.setFault(refuseWithPrivateText("/deliveries", http.StatusUnauthorized))
	_, stderr := s.verify(1, "acme/api")
	want.Text(t, stderr, "the hook's log could not be read: GitHub answered 401")

	s.setFault(func(http.ResponseWriter, *http.Request, http.Handler) bool { panic(http.ErrAbortHandler) })
	_, stderr = s.verify(1, "acme/api")
	want.Text(t, stderr, "there was no answer")
}

func TestVerifyAPIStopsAtItsBound(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	var pages atomic.Int64
	s.setFault(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?page=%d>; rel="next"`, s.github.URL, r.URL.Path, pages.Add(1)+1))
		fmt.Fprint(w, "[]")
		return true
	})
	_, stderr := s.verify(1, "acme/api")
	want.Text(t, stderr, "the check has used up its calls")
	want.Equal(t, "calls", s.github.Calls().All, verifyapi.MostCalls)
}
