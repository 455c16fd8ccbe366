package ghapi_test

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// buryFailures logs 5 failures under two pages of successes.
func buryFailures(w *testworld.World) {
	for range 5 {
		w.Hook.Seed(fakegithub.Event{At: time.Now().Add(-30 * time.Hour)}, 502)
	}
	w.Seed(w.Hook, 200, 200, 20*time.Hour)
}

func TestABadLogPageIsReadAgain(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		buryFailures(w)
		w.GitHub.ServeBadPages(fakegithub.BadPages{Skip: 1, Count: 2, Body: "null"})
		want.Equal(w.T, "recovered", w.Pass().Recovered, 5)
	})
}

func TestCoverageStopsAtALogPageThatStaysBad(t *testing.T) {
	for page := range 3 {
		testworld.Run(t, func(w *testworld.World) {
			buryFailures(w)
			w.GitHub.ServeBadPages(fakegithub.BadPages{Skip: page, Count: 100})
			want.Error(w.T, w.Try(w.T.Context()).Err(), "read the log", "it is empty")
			w.GitHub.ServeBadPages(fakegithub.BadPages{})
			w.Wait(5 * time.Minute)
			want.Equal(w.T, "recovered", w.Pass().Recovered, 5)
		})
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestNoReadAcceptsABadBody(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.GitHub.AddHook("", w.Sink.URL)
		ctx, hook := w.T.Context(), hookOf(w)
		user := w.Credentials().Own()
		w.Token = ""
		app := w.Credentials()
		installation, err := app.For(ctx, hook.Owner)
		w.Must(err)
		for path, read := range map[string]func() error{
			"/deliveries":    func() error { return errorOf(user.Attempts(ctx, hook, "", "")) },
			"/hooks":         func() error { return errorOf(user.Hooks(ctx, hook.Owner, 1, "")) },
			"/repos":         func() error { return errorOf(user.Repositories(ctx, "acme", 1, "")) },
			"/repositories":  func() error { return errorOf(installation.Repositories(ctx, "", 1, "")) },
			"/config":        func() error { return errorOf(app.Own().Hooks(ctx, ghapi.Owner{}, 1, "")) },
			"/installations": func() error { return errorOf(app.Installations(ctx, 1, "")) },
			"/installation":  func() error { return errorOf(w.Credentials().For(ctx, hook.Owner)) },
		} {
			for _, body := range fakegithub.BadBodies {
				w.GitHub.ServeBadPages(fakegithub.BadPages{Path: path, Count: 5, Body: body})
				want.Error(w.T, read(), "answer cannot be used")
				w.Must(read()) // one bad answer is left, and then comes a good one
			}
		}
	})
}

func TestAnAnswerWithNoUsablePageIsAnError(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter){
		"202":          func(rw http.ResponseWriter) { rw.WriteHeader(http.StatusAccepted) },
		"204":          func(rw http.ResponseWriter) { rw.WriteHeader(http.StatusNoContent) },
		"304, unasked": func(rw http.ResponseWriter) { rw.WriteHeader(http.StatusNotModified) },
		"a next page without a cursor": func(rw http.ResponseWriter) {
			rw.Header().Set("Link", `</deliveries?page=2>; rel="next"`)
			_, _ = io.WriteString(rw, "[]")
		},
	} {
		t.Run(name, func(t *testing.T) {
			testworld.Run(t, func(w *testworld.World) {
				failFirst(w, "GET /deliveries", 100, answer)
				want.Error(w.T, w.Try(w.T.Context()).Err(), "answer cannot be used")
			})
		})
	}
}

func TestAnEmptyLogPageIsNotTheEndIfItHasANext(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		buryFailures(w)
		w.Fault("GET /deliveries", func(rw http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if r.URL.Query().Get("cursor") == "start" {
				r.URL.RawQuery = "per_page=100"
				return false
			}
			if r.URL.Query().Has("cursor") {
				return false
			}
			rw.Header().Set("Link", `</deliveries?cursor=start>; rel="next"`)
			_, _ = io.WriteString(rw, "[]")
			return true
		})
		want.Equal(w.T, "recovered", w.Pass().Recovered, 5)
	})
}

func TestEndlessEmptyLogPagesAreAnError(t *testing.T) {
	for _, loopLength := range []int{1, 2, 1000} {
		testworld.Run(t, func(w *testworld.World) {
			w.Fault("GET /deliveries", func(rw http.ResponseWriter, r *http.Request, _ http.Handler) bool {
				cursor, _ := strconv.Atoi(r.URL.Query().Get("cursor"))
				rw.Header().Set("Link", fmt.Sprintf(`</deliveries?cursor=%d>; rel="next"`, (cursor+1)%loopLength))
				_, _ = io.WriteString(rw, "[]")
				return true
			})
			want.Error(w.T, w.Try(w.T.Context()).Err(), "empty pages")
		})
	}
}

func TestANumericInsecureSSLIsRead(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		appHook := w.GitHub.AddHook("", w.Sink.URL)
		w.GitHub.Set(func(*fakegithub.Settings) { w.Hook.NumericSSL, appHook.NumericSSL = true, true })
		w.Token = ""
		w.Options.Scope.Owners = append(w.Options.Scope.Owners, ghapi.Owner{})
		report := w.Try(w.T.Context())
		w.Must(report.Err())
		want.Equal(w.T, "hooks", len(report.Hooks), 2)
	})
}
