// Package receiver takes GitHub's webhooks into the ledger. It verifies the raw
// bytes, commits, and only then answers 202. Any other answer is logged by
// GitHub as a failure, which the reconciler recovers.
package receiver

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

// Path is where GitHub delivers.
const Path = "/webhooks/github"

// patience is how long a verified delivery waits for the ledger. GitHub gives up after ten seconds.
const patience = 5 * time.Second

// Config is what a Receiver needs. Route and Stored are optional.
type Config struct {
	Secrets []string
	Log     *slog.Logger
	// Route names the destinations that an event is forwarded to.
	Route func(ledger.Event) []string
	// Stored is called after each commit.
	Stored func()
}

// Receiver is the handler of Path.
type Receiver struct {
	Config
	bodies    *bodies
	committer *committer
	offenders *offenders
}

// New starts a Receiver. Close must follow.
func New(l *ledger.Ledger, config Config) *Receiver {
	return &Receiver{Config: config, bodies: newBodies(), committer: startCommitter(l, config), offenders: newOffenders()}
}

// Close stops the Receiver. Later deliveries get 503.
func (r *Receiver) Close() { r.committer.stop() }

// refusal is an answer that is the sender's fault.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

// ErrNoSecret is why a Receiver without a secret takes nothing.
var ErrNoSecret = errors.New("no webhook secret is configured: set HOOKMEND_WEBHOOK_SECRET or give --webhook-secret-file")

func (r *Receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	err := r.receive(w, req)
	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case err == nil:
		w.WriteHeader(http.StatusAccepted)
	case errors.Is(err, ErrNoSecret):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case !isRefusal:
		http.Error(w, "the delivery could not be stored", http.StatusServiceUnavailable)
	case r.offenders.note(req.RemoteAddr, time.Now()):
		w.Header().Set("Retry-After", "60")
		http.Error(w, "too many bad requests; this one: "+refused.message, http.StatusTooManyRequests)
	default:
		r.Log.Warn("delivery refused", "status", refused.status, "reason", refused.message, "from", req.RemoteAddr)
		http.Error(w, refused.message, refused.status)
	}
}

func (r *Receiver) receive(w http.ResponseWriter, req *http.Request) error {
	if len(r.Secrets) == 0 {
		return ErrNoSecret
	} else if req.ContentLength > maxBody {
		return errTooLarge
	}
	event, err := readHeaders(req.Header)
	if err != nil {
		return err
	}
	body, err := r.bodies.take(http.MaxBytesReader(w, req.Body, maxBody), req.ContentLength, newVerifier(r.Secrets, req.Header))
	defer body.release()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err == nil {
		event.Body, err = body.load(ctx)
	}
	if err != nil {
		if _, isRefusal := errors.AsType[refusal](err); !isRefusal {
			r.Log.Error("delivery not stored", "guid", event.GUID, "error", err)
		}
		return err
	}
	arrival := ledger.Arrival{Event: describe(event)}
	if r.Route != nil {
		arrival.Destinations = r.Route(arrival.Event)
	}
	return r.committer.commit(ctx, arrival)
}
