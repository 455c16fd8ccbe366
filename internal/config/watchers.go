package config

import (
	"errors"
	"strings"

	"github.com/hookmend/hookmend/internal/alert"
)

const pagerDutyEvents = "https://events.pagerduty.com/v2/enqueue"

// Watchers is who hears of a run: the alert channels, a dead man's switch and Prometheus.
type Watchers struct {
	Channels                 alert.Channels
	Heartbeat                string
	MetricsFile, Pushgateway string
}

// Exist reports whether anyone would hear of a run that failed.
func (w Watchers) Exist() bool {
	return len(w.Channels.Names()) > 0 || w.MetricsFile != "" || w.Pushgateway != ""
}

func defineChannels(s *settings, c *alert.Channels) {
	flags := s.with(traits{role: tellsWatchers, secret: true})
	flags.StringVar(&c.WebhookURL, "alert-webhook-url", "", "POST alerts as JSON to this `URL`")
	flags.StringVar(&c.SlackURL, "alert-slack-url", "", "send alerts to the Slack incoming webhook at this `URL`")
	flags.StringVar(&c.PagerDutyKey, "alert-pagerduty-key", "", "send alerts to PagerDuty with this routing `key`")
	flags.StringVar(&c.PagerDutyURL, "alert-pagerduty-url", pagerDutyEvents, "the `URL` of PagerDuty's Events API")
}

func checkChannels(s *settings, c alert.Channels) error {
	return errors.Join(
		checkOptionalURL(s, "alert-webhook-url", c.WebhookURL),
		checkOptionalURL(s, "alert-slack-url", c.SlackURL),
		checkOptionalURL(s, "alert-pagerduty-url", c.PagerDutyURL))
}

func checkOptionalURL(s *settings, name, value string) error {
	if value == "" {
		return nil
	}
	_, err := ParseURL(s.nameOf(name), value)
	return s.invalid(name, err)
}

func (w *Watchers) define(s *settings) {
	defineChannels(s, &w.Channels)
	s.with(traits{role: tellsWatchers, secret: true}).StringVar(&w.Heartbeat, "heartbeat-url", "", "GET this `URL` after each run without errors")
	s.with(traits{role: tellsWatchers, path: filePath}).StringVar(&w.MetricsFile, "metrics-file", "", "leave Prometheus metrics in this `file` after each run")
	s.with(traits{role: tellsWatchers}).StringVar(&w.Pushgateway, "pushgateway", "", "push Prometheus metrics to this `URL` after each run")
}

func (w *Watchers) check(s *settings) error {
	w.Pushgateway = strings.TrimSpace(w.Pushgateway)
	if w.Pushgateway != "" && !strings.Contains(w.Pushgateway, "://") {
		w.Pushgateway = "http://" + w.Pushgateway // as Prometheus's own clients take it
	}
	return errors.Join(
		checkChannels(s, w.Channels),
		checkOptionalURL(s, "heartbeat-url", w.Heartbeat),
		checkOptionalURL(s, "pushgateway", w.Pushgateway))
}
