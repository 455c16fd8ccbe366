package daemon

import (
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hookmend/hookmend/internal/base/signature"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/ledger"
)

// oldSecretWatch tells the operator, at most once a minute, that it is too soon to drop an old webhook secret.
type oldSecretWatch struct {
	secrets []string // the current one first
	log     *slog.Logger
	// loggedAt is in Unix seconds.
	loggedAt atomic.Int64
}

// check takes a delivery that one of the secrets has already verified.
func (w *oldSecretWatch) check(event ledger.Event) {
	if len(w.secrets) < 2 {
		return
	}
	if signature.Verify(w.secrets[:1], http.Header(event.Headers), event.Body) {
		return
	}
	last, now := w.loggedAt.Load(), time.Now().Unix()
	if now-last < 60 {
		return
	}
	isOurTurn := w.loggedAt.CompareAndSwap(last, now)
	if isOurTurn {
		w.log.Warn("a delivery was signed with an old webhook secret, not the first one; this is logged at most once a minute",
			"hook", event.HookID, "repository", event.Repository, "guid", event.GUID)
	}
}

// warnOfSharedSecrets names the destinations that a rotation of the inbox's secret reaches too.
func warnOfSharedSecrets(serve *config.Serve, log *slog.Logger) {
	if len(serve.Secrets) < 2 {
		return
	}
	for _, d := range serve.Destinations {
		switch {
		case d.Signing.KeepsOriginal:
			log.Warn("this destination gets GitHub's own signature, so it must accept every webhook secret during a rotation", "destination", d.Name)
		case d.SharesSecret:
			log.Warn("this destination is still signed with the last webhook secret; give it its own secret before you drop that one", "destination", d.Name)
		}
	}
}
