// Package inbox takes GitHub's webhooks into the ledger. It verifies the raw
// bytes, commits, and only then answers 202. Any other answer is logged by
// GitHub as a failure, which the reconciler recovers.
package inbox

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/hookmend/hookmend/internal/base/signature"
	"github.com/hookmend/hookmend/ledger"
)

// storeTimeout is how long a verified delivery waits for the ledger. GitHub gives up after ten seconds.
const storeTimeout = 5 * time.Second

// ErrNoSecret is why an Inbox without a secret refuses every delivery.
var ErrNoSecret = errors.New("no webhook secret is configured: set HOOKMEND_WEBHOOK_SECRET or give --webhook-secret-file")

// Config is what an Inbox needs. Route and Stored are optional.
type Config struct {
	Secrets []string
	Log     *slog.Logger
	// Route names the destinations that an event is forwarded to.
	Route func(ledger.Event) []string
	// Stored is called after each commit.
	Stored func()
}

// Inbox is the HTTP handler that GitHub delivers to.
type Inbox struct {
	config      Config
	budgets     *bodyBudgets
	committer   *committer
	badRequests *badRequestCounter
}

// New starts an Inbox. The caller must close it.
func New(l *ledger.Ledger, config Config) *Inbox {
	return &Inbox{
		config:      config,
		budgets:     newBodyBudgets(),
		committer:   startCommitter(l, config),
		badRequests: newBadRequestCounter(),
	}
}

// Close stops the Inbox. Later deliveries get 503.
func (in *Inbox) Close() { in.committer.stop() }

func (in *Inbox) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	err := in.receive(w, req)
	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case err == nil:
		w.WriteHeader(http.StatusAccepted)
	case errors.Is(err, ErrNoSecret):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case isRefusal:
		in.refuse(w, req, refused)
	default:
		http.Error(w, "the delivery could not be stored", http.StatusServiceUnavailable)
	}
}

// refuse answers a bad request. Once an address has sent too many, they are no longer logged.
func (in *Inbox) refuse(w http.ResponseWriter, req *http.Request, refused refusal) {
	tooMany := in.badRequests.add(req.RemoteAddr, time.Now())
	if tooMany {
		w.Header().Set("Retry-After", "60")
		http.Error(w, "too many bad requests; this one: "+refused.message, http.StatusTooManyRequests)
		return
	}
	in.config.Log.Warn("delivery refused", "status", refused.status, "reason", refused.message, "from", req.RemoteAddr)
	http.Error(w, refused.message, refused.status)
}

// receive returns nil once the delivery is verified and on disk.
func (in *Inbox) receive(w http.ResponseWriter, req *http.Request) error {
	if len(in.config.Secrets) == 0 {
		return ErrNoSecret
	}
	if req.ContentLength > maxBodySize {
		return errTooLarge
	}
	event, err := eventFromHeaders(req.Header)
	if err != nil {
		return err
	}

	body := &body{budgets: in.budgets}
	defer body.release()
	verifier := signature.NewVerifier(in.config.Secrets, req.Header.Get(signature.Header))
	err = body.readAndVerify(http.MaxBytesReader(w, req.Body, maxBodySize), req.ContentLength, verifier)
	if err != nil {
		in.logUnlessRefused(event, err)
		return err
	}

	// This is not the request's context: a verified delivery is stored even if the sender hangs up.
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	event.Body, err = body.load(ctx)
	if err != nil {
		in.logUnlessRefused(event, err)
		return err
	}
	arrival := ledger.NewArrival(event, ledger.Now())
	if in.config.Route != nil {
		arrival.Destinations = in.config.Route(arrival.Event)
	}
	return in.committer.commit(ctx, arrival)
}

func (in *Inbox) logUnlessRefused(event ledger.Event, err error) {
	if _, isRefusal := errors.AsType[refusal](err); !isRefusal {
		in.config.Log.Error("delivery not stored", "guid", event.GUID, "error", err)
	}
}
