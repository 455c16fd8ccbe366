package doctor

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/hookmend/hookmend/internal/base/httpsend"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const connectTimeout = 5 * time.Second

func (e *examination) checkInbox(ctx context.Context) {
	if secrets := len(e.Serve.Secrets); secrets == 0 {
		e.add("inbox", Failure, "every delivery would get 503: "+inbox.ErrNoSecret.Error(), "under serve, set webhook-secret or webhook-secret-file")
	} else {
		e.add("inbox", OK, "it takes deliveries at "+e.Serve.WebhookPath+" with "+text.Count(secrets, "secret"), "")
	}
	e.checkAddress(ctx, e.Serve.Address)
	e.checkAddress(ctx, e.Serve.AdminAddress)
}

// checkAddress accepts an address that is free, or on which a hookmend is already running and ready.
func (e *examination) checkAddress(ctx context.Context, address config.Address) {
	name := address.Flag + " " + address.HostPort
	listener, listenErr := net.Listen("tcp", address.HostPort)
	if listenErr == nil {
		e.outcome("inbox", name+" is free; nothing is serving there now", listener.Close())
		return
	}
	host, port, _ := net.SplitHostPort(address.HostPort)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	ready := httpsend.Sender{}.Send(ctx, http.MethodGet, "http://"+net.JoinHostPort(host, port)+"/readyz", httpsend.Message{})
	switch ready.Code {
	case http.StatusOK:
		e.add("inbox", OK, name+" is in use, and what runs there says that it is ready", "")
	case http.StatusServiceUnavailable:
		e.add("inbox", Failure, name+" is in use, and what runs there is not ready: "+ready.Err.Error(), "read that process's log")
	default:
		e.add("inbox", Failure, name+": "+listenErr.Error(), "under serve, give "+address.Flag+" another address")
	}
}

func (e *examination) checkDestinations(ctx context.Context) error {
	for _, destination := range e.Serve.Destinations {
		e.checkConnection(ctx, "destination", destination.Name, destination.URL)
	}
	backlogs, err := e.ledger.Backlogs(ctx)
	if err != nil {
		return err
	}
	healthOf, err := view.HealthOfDestinations(ctx, e.ledger, backlogs, ledger.Now())
	for _, destination := range e.Serve.Destinations {
		// One that accepts connections can still refuse every event.
		switch now := healthOf[destination.Name].State; now {
		case view.DestinationDown, view.DestinationFailing, view.DestinationHeld, view.DestinationPaused, view.DestinationStalled, view.DestinationRetrying:
			e.add("destination", Warning, destination.Name+" is "+string(now), "see hookmend outbox")
		default:
		}
	}
	for _, backlog := range backlogs {
		if e.Serve.Strands(backlog) {
			e.add("destination", Warning, backlog.Destination+" is not in the file, and has "+text.Count(backlog.Depth, "unsent row"), "add it under destinations")
		}
		if backlog.Dead > 0 {
			e.add("destination", Warning, backlog.Destination+" has "+text.Count(backlog.Dead, "dead letter"), "see hookmend outbox --dead")
		}
	}
	return err
}

func (e *examination) checkReplay(ctx context.Context, receiver *config.Receiver) {
	if receiver.Replay.URL == "" {
		return
	}
	e.checkConnection(ctx, "replay", "replay-to", receiver.Replay.URL)
	if receiver.Replay.Secret == "" {
		e.add("replay", Warning, "no webhook secret is set, so what GitHub signed cannot be replayed", "set webhook-secret, or HOOKMEND_WEBHOOK_SECRET")
	}
}

// checkConnection only connects. Any request could be taken for an event.
func (e *examination) checkConnection(ctx context.Context, check, name, address string) {
	u, err := url.Parse(address)
	if err != nil {
		return // the file has been validated
	}
	name += " at " + u.Host
	if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: u}); proxy != nil {
		e.add(check, Note, name+" is behind a proxy, so it was not tried", "")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	dial, port := (&net.Dialer{}).DialContext, u.Port()
	if u.Scheme == "https" {
		dial = (&tls.Dialer{}).DialContext
	}
	if port == "" {
		port = u.Scheme
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(u.Hostname(), port))
	if err != nil {
		e.add(check, Failure, name+": "+err.Error(), "check its url, and that this machine can reach it")
		return
	}
	_ = conn.Close() // nothing was written
	e.add(check, OK, name+" accepts connections; no event was sent", "")
}
