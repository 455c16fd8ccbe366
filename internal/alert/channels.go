package alert

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/answer"
	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Channels says where alerts go. A channel with no URL, or PagerDuty with no key, is off.
// These are secrets, so they are added as a row is sent and are never in the ledger.
type Channels struct {
	// Receiver is the named receiver that the channels belong to, or empty for those of serve and of runs that have only flags.
	Receiver string

	WebhookURL, SlackURL       string
	PagerDutyURL, PagerDutyKey string
}

// Destinations returns the channels that are on.
func (c Channels) Destinations() (on []outbox.Destination) {
	if c.WebhookURL != "" {
		on = append(on, c.destination(ledger.AlertWebhook, c.WebhookURL, encode[Message]))
	}
	if c.SlackURL != "" {
		slack := c.destination(ledger.AlertSlack, c.SlackURL, forSlack)
		slack.Spacing = time.Second
		on = append(on, slack)
	}
	if c.PagerDutyKey != "" {
		pagerDuty := c.destination(ledger.AlertPagerDuty, c.PagerDutyURL, c.forPagerDuty)
		pagerDuty.Final = []answer.Status{"400"}
		on = append(on, pagerDuty)
	}
	return on
}

// destination describes one channel to the outbox. render turns a stored message into the body that the service takes.
func (c Channels) destination(service ledger.AlertService, url string, render func(Message) []byte) outbox.Destination {
	return outbox.Destination{
		CarriesAlerts: true,
		Name:          ledger.AlertChannel(c.Receiver, service),
		URL:           url,
		Schedule:      outbox.DefaultSchedule,
		Concurrency:   1,
		Compose: func(row ledger.OutboxRow, _ ledger.Event) httpsend.Message {
			var m Message
			_ = json.Unmarshal([]byte(row.Body), &m) // a round wrote it
			header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"hookmend"}, outbox.EventIDHeader: {row.EventID}}
			return httpsend.Message{Header: header, Body: render(m), Secrets: []string{c.PagerDutyKey}}
		},
	}
}

// Names returns the names of the channels that are on.
func (c Channels) Names() (names []string) {
	for _, d := range c.Destinations() {
		names = append(names, d.Name)
	}
	return names
}

func encode[T any](body T) []byte {
	encoded, _ := json.Marshal(body) // plain numbers and strings
	return encoded
}

var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func forSlack(m Message) []byte {
	return encode(struct {
		Text     string `json:"text"`
		Markdown bool   `json:"mrkdwn"`
		Unfurl   bool   `json:"unfurl_links"`
	}{Text: slackEscapes.Replace("hookmend: " + m.Text)})
}

func (c Channels) forPagerDuty(m Message) []byte {
	type payload struct {
		Summary  string  `json:"summary"`
		Source   string  `json:"source"`
		Severity string  `json:"severity"`
		Class    Kind    `json:"class"`
		Details  Message `json:"custom_details"`
	}
	event := struct {
		RoutingKey string   `json:"routing_key"`
		Action     string   `json:"event_action"`
		DedupKey   string   `json:"dedup_key"`
		Payload    *payload `json:"payload,omitempty"`
	}{RoutingKey: c.PagerDutyKey, Action: "resolve", DedupKey: m.Incident}
	if m.Status == Firing {
		// Its limit is 1,024 characters, and a character can take four bytes.
		event.Payload = &payload{Summary: text.Clip(m.Summary, 256), Source: "hookmend", Severity: "critical", Class: m.Kind, Details: m}
		event.Action = "trigger"
	}
	return encode(event)
}

// Exercise sends a channel a test alert and then resolves it, leaving nothing in the ledger.
func Exercise(ctx context.Context, sender httpsend.Sender, to outbox.Destination) error {
	incident := "hookmend-test-" + strings.ToLower(rand.Text())
	for i, m := range []Message{
		newMessage(Test, Firing, incident, "A test alert from hookmend doctor; nothing is wrong"),
		newMessage(Test, Resolved, incident, "Resolved: the test alert"),
	} {
		time.Sleep(time.Duration(i) * to.Spacing)
		m.Time = ledger.Now()
		row := ledger.OutboxRow{Body: string(encode(m)), EventID: fmt.Sprint(incident, "-", i)}
		result := sender.Send(ctx, http.MethodPost, to.URL, to.Compose(row, ledger.Event{}))
		if result.Err != nil {
			return result.Err
		}
	}
	return nil
}
