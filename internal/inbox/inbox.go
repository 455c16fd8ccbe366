// Package inbox takes GitHub's webhooks into the ledger. It verifies the raw
// bytes, commits, and only then answers 202. Any other answer is logged by
// GitHub as a failure, which the reconciler recovers.
package inbox

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/ledger"
)

// storeTimeout is how long a verified delivery waits for the ledger. GitHub gives up after ten seconds.
const storeTimeout = 5 * time.Second

// ErrNoSecret is why an Inbox without a secret refuses every delivery.
var ErrNoSecret = errors.New("no webhook secret is configured: set HOOKMEND_WEBHOOK_SECRET or give --webhook-secret-file")

// Config is what an Inbox needs. Route, Stored and Failures are optional.
type Config struct {
	ID      int64 // from ledger.StartInbox
	Secrets []string
	Log     *slog.Logger
	// Route names the destinations that an event is forwarded to.
	Route func(ledger.Event) []string
	// Stored is called after each commit.
	Stored func()
	// Failures is told how each commit ends.
	Failures *StoreFailures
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
		answer.WriteStored(w, in.config.ID)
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

const maxHeaderWordLength = 128

var word = regexp.MustCompile(`^[\w.:-]+$`)

func isWord(s string) bool { return len(s) <= maxHeaderWordLength && word.MatchString(s) }

// eventFromHeaders returns what the headers say of a delivery.
// They must name the hook, because one GUID can be delivered to several hooks.
func eventFromHeaders(header http.Header) (ledger.Event, error) {
	event := ledger.Event{
		GUID:   strings.ToLower(header.Get("X-GitHub-Delivery")),
		Event:  header.Get("X-GitHub-Event"),
		HookID: numberIn(header, "X-GitHub-Hook-ID"),
	}
	// An App's hook is known by the App's id, and any other hook by its own.
	kind := ledger.RepositoryHook
	idHeader := "X-GitHub-Hook-ID"
	if header.Get("X-GitHub-Hook-Installation-Target-Type") == "integration" {
		kind = ledger.AppHook
		idHeader = "X-GitHub-Hook-Installation-Target-ID"
	}
	id := numberIn(header, idHeader)
	switch {
	case !isWord(event.GUID):
		return event, badHeader("X-GitHub-Delivery", "")
	case !isWord(event.Event):
		return event, badHeader("X-GitHub-Event", "")
	case !strings.HasPrefix(header.Get(signature.Header), "sha256="):
		return event, badHeader(signature.Header, ": give the hook a secret")
	case id <= 0:
		return event, badHeader(idHeader, "")
	}
	event.Source = ledger.SourceOf(kind, id)
	event.Headers = ledger.WebhookHeaders(header)
	return event, nil
}

// numberIn returns zero if the header is missing or is not a number.
func numberIn(header http.Header, name string) int64 {
	number, _ := strconv.ParseInt(header.Get(name), 10, 64)
	return number
}

// refusal is an error that is the sender's fault. The sender is shown its message.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

var (
	errTooLarge = refusal{
		status:  http.StatusRequestEntityTooLarge,
		message: "the body is over GitHub's limit of 25 MB",
	}
	errCutShort = refusal{
		status:  http.StatusBadRequest,
		message: "the body was cut short, or came too slowly",
	}
	errBadSignature = refusal{
		status:  http.StatusUnauthorized,
		message: "the signature does not match: the hook's secret differs from the receiver's",
	}
)

func badHeader(name, advice string) error {
	return refusal{status: http.StatusBadRequest, message: name + " is missing or malformed" + advice}
}

// errGUIDTaken keeps a gap open. A rebuilt event's GUID can be worked out in advance, and the signature does not cover it,
// so a 202 would let someone who replays another signed body under that GUID make the event disappear.
var errGUIDTaken = refusal{status: http.StatusConflict, message: ledger.GUIDTakenError{}.Error()}

const (
	maxBadRequestsPerMinute = 60
	maxTrackedAddresses     = 10_000
)

// badRequestCounter counts bad requests by the address of the connection.
// It ignores headers such as X-Forwarded-For, which anyone can set.
type badRequestCounter struct {
	mu        sync.Mutex
	byAddress *simplelru.LRU[netip.Addr, minuteCount]
}

// minuteCount is one address's bad requests in the minute that began at start.
type minuteCount struct {
	start time.Time
	count int
}

func newBadRequestCounter() *badRequestCounter {
	byAddress, _ := simplelru.NewLRU[netip.Addr, minuteCount](maxTrackedAddresses, nil) // This fails only for a size below one.
	return &badRequestCounter{byAddress: byAddress}
}

// add counts a bad request, and reports whether its address has sent too many.
func (c *badRequestCounter) add(remoteAddress string, now time.Time) (tooMany bool) {
	from, _ := netip.ParseAddrPort(remoteAddress)
	c.mu.Lock()
	defer c.mu.Unlock()
	minute, _ := c.byAddress.Get(from.Addr())
	if now.Sub(minute.start) >= time.Minute {
		minute = minuteCount{start: now}
	}
	minute.count++
	c.byAddress.Add(from.Addr(), minute)
	return minute.count > maxBadRequestsPerMinute
}
