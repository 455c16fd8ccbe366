package alert

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/relay"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Channels says where alerts go. A channel with no URL, or PagerDuty with no key, is off.
// These are secrets, so they are added as a row is sent and are never in the ledger.
type Channels struct {
	WebhookURL, SlackURL       string
	PagerDutyURL, PagerDutyKey string
}

// Destinations returns the channels that are on.
func (c Channels) Destinations() (on []relay.Destination) {
	add := func(d relay.Destination, word func(Message) []byte) {
		d.Schedule, d.Concurrency = relay.DefaultSchedule, 1
		d.Compose = func(row ledger.OutboxRow, _ ledger.Event) relay.Message {
			var m Message
			_ = json.Unmarshal([]byte(row.Body), &m) // written by commit
			header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"hookmend"}, relay.EventIDHeader: {row.EventID}}
			return relay.Message{Header: header, Body: word(m)}
		}
		on = append(on, d)
	}
	if c.WebhookURL != "" {
		add(relay.Destination{Name: "alert:webhook", URL: c.WebhookURL}, encode[Message])
	}
	if c.SlackURL != "" {
		add(relay.Destination{Name: "alert:slack", URL: c.SlackURL, Spacing: time.Second}, forSlack)
	}
	if c.PagerDutyKey != "" {
		add(relay.Destination{Name: "alert:pagerduty", URL: c.PagerDutyURL, Final: []int{http.StatusBadRequest}}, c.forPagerDuty)
	}
	return on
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
	}{c.PagerDutyKey, "resolve", m.Incident, nil}
	if m.Status == Firing {
		// Its limit is 1,024 characters, and a character can take four bytes.
		event.Action, event.Payload = "trigger", &payload{text.Clip(m.Summary, 256), "hookmend", "critical", m.Kind, m}
	}
	return encode(event)
}

// Exercise sends a channel a test alert and then resolves it, leaving nothing in the ledger.
func Exercise(ctx context.Context, sender relay.Sender, channel relay.Destination) error {
	incident := "hookmend-test-" + strings.ToLower(rand.Text())
	for i, m := range []Message{
		plain(Test, Firing, incident, "A test alert from hookmend doctor; nothing is wrong"),
		plain(Test, Resolved, incident, "Resolved: the test alert"),
	} {
		time.Sleep(time.Duration(i) * channel.Spacing)
		m.Time = ledger.Now()
		row := ledger.OutboxRow{Body: string(encode(m)), EventID: fmt.Sprint(incident, "-", i)}
		if result := sender.Send(ctx, http.MethodPost, channel.URL, channel.Compose(row, ledger.Event{})); result.Err != nil {
			return result.Err
		}
	}
	return nil
}
