package doctor

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"

	"github.com/hookmend/hookmend/internal/alert"
	"github.com/hookmend/hookmend/internal/base/httpsend"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/metrics"
)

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
		e.add("alerts", Warning, "serve has no channel, so nobody is told of a destination's trouble", "under serve, set "+keys)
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
