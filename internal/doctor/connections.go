package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/metrics"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

const connectTimeout = 5 * time.Second

func (e *examination) checkInbox(ctx context.Context) {
	switch secrets := len(e.Serve.Secrets); {
	case e.Serve.LacksSecret(e.Receivers):
		e.add("inbox", Failure, "every delivery would get 503: "+inbox.ErrNoSecret.Error(), "under serve, set webhook-secret or webhook-secret-file")
	case secrets == 0:
		e.add("inbox", OK, "every receiver pulls, so it needs no webhook secret", "")
	default:
		e.add("inbox", OK, "it takes deliveries at "+text.MaskURL((&url.URL{Path: e.Serve.WebhookPath}).EscapedPath())+" with "+text.Count(secrets, "secret"), "")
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
	known, err := view.ReadDestinations(ctx, e.ledger, ledger.Now())
	for _, destination := range e.Serve.Destinations {
		// One that accepts connections can still refuse every event.
		for _, d := range known {
			if state := d.Health.State; d.Name == destination.Name && state != view.DestinationOK && state != view.DestinationUnknown {
				e.add("destination", Warning, d.Name+" is "+string(state), "see hookmend outbox")
			}
		}
	}
	for _, d := range known {
		if d.Depth > 0 && e.Serve.Lacks(d.Name) {
			e.add("destination", Warning, d.Name+" is not in the file, and has "+text.Count(d.Depth, "unsent row"), "add it under destinations")
		}
		if d.Dead > 0 {
			e.add("destination", Warning, d.Name+" has "+text.Count(d.Dead, "dead letter"), "see hookmend outbox --dead")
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

func (e *examination) checkChannels(ctx context.Context, channels alert.Channels) {
	destinations := channels.Destinations()
	if len(destinations) == 0 {
		e.addNoChannel()
	}
	for _, channel := range destinations {
		if !e.TestAlert {
			e.add("alerts", Note, channel.Name+" is set; --test-alert tries it", "")
			continue
		}
		e.test(channel.Name, channel.URL+" "+channels.PagerDutyKey, func() error { return alert.Exercise(ctx, httpsend.Sender{}, channel) })
	}
}

func (e *examination) addNoChannel() {
	const keys = "alert-webhook-url, alert-slack-url or alert-pagerduty-key"
	verdict := Note
	if e.TestAlert {
		verdict = Failure
	}
	switch {
	case e.receiver != "":
		e.add("alerts", verdict, "no channel is set", "under the receiver or defaults, set "+keys)
	case e.Serve == nil:
		e.add("alerts", verdict, "no channel is set", "set HOOKMEND_ALERT_WEBHOOK_URL, HOOKMEND_ALERT_SLACK_URL or HOOKMEND_ALERT_PAGERDUTY_KEY")
	case len(e.Serve.Destinations) > 0:
		e.add("alerts", Warning, "serve has no channel, so nobody is told of a destination's trouble", "under serve or defaults, set "+keys)
	}
}

func (e *examination) checkHeartbeat(ctx context.Context, url string) {
	if e.TestAlert && url != "" {
		e.test("the heartbeat", url, func() error { return httpsend.Sender{}.Send(ctx, http.MethodGet, url, httpsend.Message{}).Err })
	}
}

// test sends something to a target, unless this run already has.
func (e *examination) test(name, target string, send func() error) {
	err, tested := e.testedURLs[target]
	if !tested {
		err = send()
		e.testedURLs[target] = err
	}
	if err != nil {
		e.add("alerts", Failure, name+": "+err.Error(), "check its URL, and that this machine can reach it")
		return
	}
	e.add("alerts", OK, name+" took the test", "")
}

func (e *examination) checkMetrics(ctx context.Context, watchers config.Watchers) {
	if file := watchers.MetricsFile; file != "" {
		probe, err := os.CreateTemp(filepath.Dir(file), ".hookmend-doctor-")
		if err == nil {
			err = errors.Join(probe.Close(), os.Remove(probe.Name()))
		}
		e.outcome("metrics", file+" can be written", text.PrefixError("--metrics-file needs a folder that can be written", err))
	}
	if url := watchers.Pushgateway; url != "" {
		err := httpsend.Sender{}.Send(ctx, http.MethodGet, metrics.HealthURL(url), httpsend.Message{}).Err
		e.outcome("metrics", "the Pushgateway is up", text.PrefixError("check --pushgateway", err))
	}
}
