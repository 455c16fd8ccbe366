package ghapi_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func hookOf(w *testworld.World) ghapi.Hook {
	return ghapi.Hook{Owner: ghapi.Owner{Account: "acme", Repository: "api"}, ID: w.Hook.ID}
}

// failFirst answers the first n calls that match.
func failFirst(w *testworld.World, pattern string, n int, answer func(http.ResponseWriter)) {
	var calls atomic.Int64
	w.Fault(pattern, func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) bool {
		if calls.Add(1) > int64(n) {
			return false
		}
		answer(rw)
		return true
	})
}

func refusal(status int, message string, headers ...string) func(http.ResponseWriter) {
	return func(rw http.ResponseWriter) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			rw.Header().Set(name, value)
		}
		fakegithub.Refuse(rw, status, message)
	}
}

func TestReadsWaitOutShortTrouble(t *testing.T) {
	const reset = "X-RateLimit-Reset: 1773144120" // two minutes into the test
	cutOff := func(rw http.ResponseWriter) {
		rw.Header().Set("Content-Length", "1000")
		_, _ = io.WriteString(rw, `[{"id":`)
	}
	for name, c := range map[string]struct {
		answer func(http.ResponseWriter)
		times  int
		waits  time.Duration
	}{
		"429 with Retry-After":      {refusal(429, "", "Retry-After: 7"), 1, 7 * time.Second},
		"403 with Retry-After":      {refusal(403, "", "Retry-After: 7"), 1, 7 * time.Second},
		"primary limit":             {refusal(403, "", "X-RateLimit-Limit: 5000", "X-RateLimit-Remaining: 0", reset), 1, 121 * time.Second},
		"bare 429 backs off":        {refusal(429, ""), 2, 3 * time.Minute},
		"secondary limit, by words": {refusal(403, "You have exceeded a secondary rate limit"), 1, time.Minute},
		"5xx":                       {refusal(502, ""), 2, 1250 * time.Millisecond},
		"a body that is cut off":    {cutOff, 1, 250 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *testworld.World) {
				w.Seed(w.Hook, 1, 200, time.Hour)
				failFirst(w, "GET /deliveries", c.times, c.answer)
				began := time.Now()
				page, err := w.Credentials().Own().Attempts(w.T.Context(), hookOf(w), "", "")
				w.Must(err)
				want.Equal(w.T, "attempts", len(page.Attempts), 1)
				want.Equal(w.T, "wait", time.Since(began), c.waits)
			})
		})
	}
}

func TestALongLimitStopsTheCredential(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		failFirst(w, "GET /deliveries", 1, refusal(429, "", "Retry-After: 301"))
		client := w.Credentials().Own()
		for range 2 {
			_, err := client.Attempts(w.T.Context(), hookOf(w), "", "")
			want.Error(w.T, err, "it lifts at 2026-03-10 12:05:01 UTC")
		}
		want.Equal(w.T, "calls", w.GitHub.Calls().All, 1)
	})
}

func TestALimitedRequestIsNoRefusal(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Seed(w.Hook, 5, 502, time.Minute)
		failFirst(w, "POST /attempts", 2, refusal(403, "", "Retry-After: 30"))
		got := w.Pass()
		want.Equal(w.T, "requested, refused, arrived", []int{got.Requested, got.Refused, len(w.Sink.Arrivals())}, []int{5, 0, 5})
	})
}

func TestPacing(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Config.Rate = 0.5
		client, began := w.Credentials().Own(), time.Now()
		for range 3 {
			_, err := client.Redeliver(w.T.Context(), hookOf(w), 1)
			want.Error(w.T, err, "404")
		}
		want.Equal(w.T, "three requests", time.Since(began), 4*time.Second)
		for range 900 - 3*5 + 1 {
			_, err := client.Attempts(w.T.Context(), hookOf(w), "", "")
			w.Must(err)
		}
		want.Equal(w.T, "901 points", time.Since(began), 61*time.Second)
	})
}

func TestTheZeroConfigPacesAndReservesAsTheCommandDoes(t *testing.T) {
	for name, test := range map[string]struct {
		config   ghapi.Config
		requests int
		took     time.Duration
	}{
		"zero": {requests: 16, took: 15 * time.Second},
		"off":  {config: ghapi.Config{Rate: ghapi.Off, Reserve: ghapi.Off}, requests: 20},
	} {
		testworld.Run(t, func(w *testworld.World) {
			w.Config.Rate, w.Config.Reserve = test.config.Rate, test.config.Reserve
			w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 20 })
			client, began := w.Credentials().Own(), time.Now()
			for range 25 {
				_, _ = client.Redeliver(w.T.Context(), hookOf(w), 1)
			}
			want.Equal(w.T, name+": requests", w.GitHub.Calls().Redeliveries, test.requests)
			want.Equal(w.T, name+": time on the fake clock", time.Since(began), test.took)
		})
	}
}

func TestCredentialsGoToTheAPIAlone(t *testing.T) {
	var strays atomic.Int64
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer elsewhere.Close()
	testworld.Run(t, func(w *testworld.World) {
		w.Seed(w.Hook, 150, 200, time.Hour)
		w.Fault("GET /deliveries", func(rw http.ResponseWriter, r *http.Request, next http.Handler) bool {
			usual := httptest.NewRecorder()
			next.ServeHTTP(usual, r)
			rw.Header().Set("Link", strings.ReplaceAll(usual.Header().Get("Link"), w.GitHub.URL, elsewhere.URL))
			_, _ = usual.Body.WriteTo(rw)
			return true
		})
		want.Equal(w.T, "listed", w.Pass().Listed, 150)
		failFirst(w, "GET /hooks", 1, refusal(302, "", "Location: "+elsewhere.URL))
		want.Error(w.T, w.Try(w.T.Context()).Err(), "which gets no credentials")
		want.Equal(w.T, "calls elsewhere", strays.Load(), 0)
	})
}

func TestARedirectedPostIsNeverTakenForSuccess(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		failFirst(w, "POST /attempts", 1, refusal(301, "", "Location: /repos/acme/api/hooks"))
		_, err := w.Credentials().Own().Redeliver(w.T.Context(), hookOf(w), 1)
		refused, _ := errors.AsType[*ghapi.Error](err)
		want.Equal(w.T, "status", refused.Status, 301)
	})
}

func TestRowsAsGitHubWritesThem(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		row := func(id int64, code int, status string) string {
			return fmt.Sprintf(`{"id":%d,"guid":"AB-1","delivered_at":"2026-03-10T11:00:00.123Z","status_code":%d,"status":%q,"event":"push","action":null}`, id, code, status)
		}
		failFirst(w, "GET /deliveries", 1, func(rw http.ResponseWriter) {
			fmt.Fprintf(rw, "[%s,%s,%s,%s]", row(9223372036854775807, 204, "OK"), row(2, 200, "something new"), row(3, 0, "OK"),
				row(4, 500, "POST https://user:SECRET@ci.example.com/SECRET?key=SECRET giving up after 1 attempt(s)"))
		})
		page, err := w.Credentials().Own().Attempts(w.T.Context(), hookOf(w), "", "")
		w.Must(err)
		a := page.Attempts
		want.Equal(w.T, "id", a[0].ID, 9223372036854775807)
		want.Equal(w.T, "GUID", a[0].GUID, "ab-1")
		want.Equal(w.T, "OK", []bool{a[0].OK(), a[1].OK(), a[2].OK()}, []bool{true, false, false})
		want.Equal(w.T, "status", a[3].Status, "POST https://ci.example.com giving up after 1 attempt(s)")
	})
}

func TestALimitOnRequestsAloneEndsTheRun(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Seed(w.Hook, 5, 502, time.Minute)
		failFirst(w, "POST /attempts", 100, refusal(403, "You have exceeded a secondary rate limit"))
		began := time.Now()
		want.Text(w.T, w.Try(w.T.Context()).StopReason(), "it lifts at")
		want.Between(w.T, "time", time.Since(began), 7*time.Minute, 8*time.Minute)
	})
}

// slowSecond holds back the answer to its second call.
type slowSecond struct {
	next  http.RoundTripper
	calls atomic.Int64
}

func (s *slowSecond) RoundTrip(req *http.Request) (*http.Response, error) {
	if s.calls.Add(1) == 2 {
		defer time.Sleep(2 * time.Second)
	}
	return s.next.RoundTrip(req)
}

func TestAnOvertakenAnswerDoesNotRaiseTheQuota(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.GitHub.Set(func(s *fakegithub.Settings) { s.Quota = 100 })
		w.Config.Transport = &slowSecond{next: w}
		client := w.Credentials().Own()
		read := func() {
			_, err := client.Attempts(w.T.Context(), hookOf(w), "", "")
			w.Must(err)
		}
		read()
		var overtaken sync.WaitGroup
		overtaken.Go(read)
		w.Wait(time.Second)
		read()
		overtaken.Wait()
		want.Equal(w.T, "quota left", client.Usage().Remaining, 97)
	})
}

func TestA410GivesGitHubsOwnReason(t *testing.T) {
	for reason, isCuredByUpgrade := range map[string]bool{
		"This issue was deleted":                        false,
		"Issues are disabled for this repo":             false,
		"API version 2022-11-28 is no longer supported": true,
	} {
		testworld.Run(t, func(w *testworld.World) {
			failFirst(w, "GET /issues/1", 1, refusal(http.StatusGone, reason))
			_, err := w.Credentials().Own().Get(w.T.Context(), "repos/acme/api/issues/1", "")
			want.Error(w.T, err, "410 "+reason)
			want.Equal(w.T, "advice to upgrade after "+reason, strings.Contains(err.Error(), "upgrade"), isCuredByUpgrade)
		})
	}
}
