package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/doctor/verifyapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

type (
	githubFault = func(w http.ResponseWriter, r *http.Request, next http.Handler) bool
	jsonObject  = map[string]json.RawMessage
)

func refuseWithPrivateText(pathEnd string, status int) githubFault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		if !strings.HasSuffix(r.URL.Path, pathEnd) {
			return false
		}
		fakegithub.Refuse(w, status, "a-bot may not read acme/api at http://"+r.Host)
		return true
	}
}

// rewriteAnswers changes the body of each 200 whose path matches a pattern.
func rewriteAnswers[Body any](pattern string, change func(Body) Body) githubFault {
	path := regexp.MustCompile(pattern)
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
		if !path.MatchString(r.URL.Path) {
			return false
		}
		usual := httptest.NewRecorder()
		next.ServeHTTP(usual, r)
		maps.Copy(w.Header(), usual.Header())
		w.WriteHeader(usual.Code)
		var body Body
		if json.Unmarshal(usual.Body.Bytes(), &body) == nil {
			_ = json.NewEncoder(w).Encode(change(body))
		}
		return true
	}
}

func setInEachRow(pattern, name, value string) githubFault {
	return rewriteAnswers(pattern, func(rows []jsonObject) []jsonObject {
		for _, row := range rows {
			row[name] = json.RawMessage(value)
		}
		return rows
	})
}

func setInObject(pattern, name, value string) githubFault {
	return rewriteAnswers(pattern, func(object jsonObject) jsonObject {
		object[name] = json.RawMessage(value)
		return object
	})
}

func reverseRows(pattern string) githubFault {
	return rewriteAnswers(pattern, func(rows []jsonObject) []jsonObject {
		slices.Reverse(rows)
		return rows
	})
}

// chargeEachCall states a quota that falls by the same amount with every call, whatever its answer.
func chargeEachCall(cost int64) func(*stage) {
	return func(s *stage) {
		var calls atomic.Int64
		s.github.Set(func(settings *fakegithub.Settings) { settings.Quota = 0 })
		s.setFault(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
			w.Header().Set("X-RateLimit-Limit", "5000")
			w.Header().Set("X-RateLimit-Remaining", strconv.FormatInt(5000-cost*calls.Add(1), 10))
			return false
		})
	}
}

func TestVerifyAPINoticesEachBrokenAssumption(t *testing.T) {
	t.Parallel()
	withFault := func(fault githubFault) func(*stage) { return func(s *stage) { s.setFault(fault) } }
	withSettings := func(change func(*fakegithub.Settings)) func(*stage) { return func(s *stage) { s.github.Set(change) } }
	for name, c := range map[string]struct {
		change             func(*stage)
		broken, unobserved []string
	}{
		"the log never answers 304": {
			change: withSettings(func(settings *fakegithub.Settings) { settings.Never304 = true }),
			broken: []string{"log_answers_304"}, unobserved: []string{"304_is_free"},
		},
		"a 304 costs quota":              {change: chargeEachCall(1), broken: []string{"304_is_free"}},
		"others use the credential":      {change: chargeEachCall(2), unobserved: []string{"304_is_free"}},
		"the stated quota never changes": {change: chargeEachCall(0), unobserved: []string{"304_is_free"}},
		"a cursor is refused": {
			change: withFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
				return r.URL.Query().Has("cursor") && refuseWithPrivateText("/deliveries", http.StatusUnprocessableEntity)(w, r, next)
			}),
			broken: []string{"log_paging"}, unobserved: []string{"log_retention", "activity_has_pushes", "activity_causes_push"},
		},
		"a cursor is ignored": {
			change: withFault(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
				r.URL.RawQuery, _, _ = strings.Cut(r.URL.RawQuery, "&cursor=")
				return false
			}),
			broken: []string{"log_paging"}, unobserved: []string{"log_retention", "activity_has_pushes", "activity_causes_push"},
		},
		"pages are oldest first": {change: withFault(reverseRows(`/deliveries$`)), broken: []string{"log_order"}},
		"the log keeps one day": {
			change: withSettings(func(settings *fakegithub.Settings) { settings.Window = 24 * time.Hour }),
			broken: []string{"log_retention"},
		},
		"a success has another status": {change: withFault(setInEachRow(`/deliveries$`, "status", `"sent to acme"`)), broken: []string{"success_status"}},
		"a redelivery is not marked":   {change: withFault(setInEachRow(`/deliveries$`, "redelivery", "false")), broken: []string{"redelivery_rows"}},
		"payloads are gone": {
			change: withFault(setInObject(`/deliveries/\d+$`, "request", `{"headers":null,"payload":null}`)),
			broken: []string{"old_payloads"}, unobserved: []string{"activity_has_pushes", "activity_causes_push"},
		},
		"a delivery edits the hook": {
			change: func(s *stage) {
				now := time.Now()
				s.hooks[0].Seed(fakegithub.Event{Name: "star.created", At: now}, http.StatusOK)
				s.setFault(setInObject(`/hooks/\d+$`, "updated_at", strconv.Quote(now.Format(time.RFC3339))))
			},
			broken: []string{"hook_updated_at"}, unobserved: []string{"activity_causes_push"},
		},
		"activity is oldest first": {change: withFault(reverseRows(`/activity$`)), broken: []string{"activity_order"}},
		"activity is kept one day": {
			change: withFault(rewriteAnswers(`/activity$`, func(rows []jsonObject) []jsonObject { return rows[:3] })),
			broken: []string{"activity_retention", "activity_has_pushes"},
		},
		"a push is not in the activity list": {
			change: withFault(rewriteAnswers(`/activity$`, func(rows []jsonObject) []jsonObject { return rows[1:] })),
			broken: []string{"activity_has_pushes"},
		},
		"deleting a branch causes no push": {
			change: func(s *stage) {
				s.github.Set(func(settings *fakegithub.Settings) { settings.Ago = 8 * time.Hour })
				s.github.Repository("acme/api").DeleteBranch("private-branch")
			},
			broken: []string{"activity_causes_push"},
		},
		"the latest push may only be late": {
			change: func(s *stage) {
				s.github.Set(func(settings *fakegithub.Settings) { settings.Ago = time.Hour })
				s.github.Repository("acme/api").DeleteBranch("private-branch")
			},
		},
		"the activity list is longer than what is read": {
			change: func(s *stage) {
				for i := range 320 {
					s.github.Repository("acme/api").Push("main", strconv.Itoa(i))
				}
				s.github.Set(func(settings *fakegithub.Settings) { settings.Ago = -time.Minute })
				s.github.Repository("acme/api").Push("main", "abc")
			},
			unobserved: []string{"activity_has_pushes", "activity_causes_push"},
		},
		"closing leaves an issue's time alone": {
			change: withFault(setInEachRow(`/issues$`, "updated_at", `"2020-01-01T00:00:00Z"`)),
			broken: []string{"closing_updates_issue"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newVerifyStage(t)
			c.change(s)
			wanted, code := map[string]verifyapi.Verdict{}, 0
			for _, name := range c.broken {
				wanted[name], code = verifyapi.DoesNotHold, 1
			}
			for _, name := range c.unobserved {
				wanted[name] = verifyapi.NotObserved
			}
			want.Equal(t, "what does not plainly hold", s.verdicts(code, "acme/api"), wanted)
		})
	}
}
