package ghapi_test

import (
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/reconciler"
)

func TestAPrivateKeyAsVariablesHoldIt(t *testing.T) {
	pem := string(fakegithub.AppKeyPEM())
	encoded := base64.StdEncoding.EncodeToString([]byte(pem))
	testworld.Run(t, func(w *testworld.World) {
		for name, key := range map[string]string{
			"base64":              encoded,
			"base64 in lines":     encoded[:76] + "\n" + encoded[76:] + "\n",
			"written line breaks": strings.ReplaceAll(pem, "\n", `\n`),
			"spaces":              strings.ReplaceAll(pem, "\n", " "),
			"quoted":              `"` + strings.ReplaceAll(pem, "\n", `\r\n`) + `"`,
		} {
			app, err := ghapi.App(w.Config, fakegithub.AppID, 0, []byte(key))
			want.Equal(w.T, name, err, nil)
			w.Must(errorOf(app.Installations(w.T.Context(), 1, "")))
		}
		for _, key := range []string{"", "aGVsbG8=", pem[:200], encoded[:200]} {
			want.Error(w.T, errorOf(ghapi.App(w.Config, fakegithub.AppID, 0, []byte(key))), "not an unencrypted RSA key")
		}
	})
}

func TestAnAppIsTheSameByItsClientID(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Token = ""
		w.Options.Scope.Owners = append(w.Options.Scope.Owners, ghapi.Owner{})
		appHook := w.GitHub.AddHook("", w.Sink.URL)
		w.Pass()
		w.Seed(appHook, 1, 502, time.Second)
		w.Wait(5 * time.Minute)
		runAs := func(clientID string) error {
			app, err := ghapi.AppWithClientID(w.Config, clientID, 0, fakegithub.AppKeyPEM())
			w.Must(err)
			report, err := reconciler.Run(w.T.Context(), w.Ledger, app, w.Options)
			w.Must(err)
			return report.Err()
		}
		w.Must(runAs(fakegithub.ClientID))
		hooks, err := w.Ledger.Hooks(w.T.Context())
		w.Must(err)
		want.Equal(w.T, "hooks and arrivals", []int{len(hooks), w.Sink.Count()}, []int{2, 1})
		want.Error(w.T, runAs("Iv23liAnotherApp"), "client ID", "401", "belong together")
	})
}

func TestANewTokenIsTriedForFiveSeconds(t *testing.T) {
	for lag, works := range map[time.Duration]bool{time.Second: true, 5 * time.Second: true, time.Minute: false} {
		testworld.Run(t, func(w *testworld.World) {
			w.Token = ""
			w.GitHub.Set(func(s *fakegithub.Settings) { s.TokenLag = lag })
			began := time.Now()
			err := w.Try(w.T.Context()).Err()
			want.Equal(w.T, "works", err == nil, works)
			want.Equal(w.T, "tokens", w.GitHub.Calls().Tokens, 1)
			want.Equal(w.T, "time", time.Since(began), min(lag, 5*time.Second))
		})
	}
}

func TestAKeptTokenIsReplacedWhenRevokedOrExpired(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Token, w.Config.Session = "", &ghapi.Session{}
		w.Passes(5*time.Minute, 15*time.Minute, nil)
		want.Equal(w.T, "tokens", w.GitHub.Calls().Tokens, 1)
		w.GitHub.RevokeInstallationTokens()
		w.Pass()
		want.Equal(w.T, "tokens after a revocation", w.GitHub.Calls().Tokens, 2)
		w.Passes(time.Hour, time.Hour, nil)
		want.Equal(w.T, "tokens after an hour", w.GitHub.Calls().Tokens, 3)
	})
}

func TestABadAnswerInPlaceOfATokenIsAskedForAgain(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Token = ""
		for _, body := range fakegithub.BadBodies {
			failFirst(w, "POST /access_tokens", 5, func(rw http.ResponseWriter) { _, _ = io.WriteString(rw, body) })
			want.Error(w.T, w.Try(w.T.Context()).Err(), "get a token", "answer cannot be used")
			w.Pass()
		}
	})
}
