package config_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
)

// destinationWith reads a file whose one destination has these lines, from line 4 on.
func destinationWith(t *testing.T, env variables, lines ...string) (config.Destination, error) {
	content := "destinations:\n  bot:\n    url: http://127.0.0.1:1/\n    " + strings.Join(lines, "\n    ") + "\n"
	sources, err := sourcesOf(t, writeFile(t, content), env)
	if err != nil {
		return config.Destination{}, err
	}
	serve, err := sources.Serve(config.ForRun)
	if err != nil {
		return config.Destination{}, err
	}
	return serve.Destinations[0], nil
}

func TestADestinationKeepsOrderAndWithholdsByDefault(t *testing.T) {
	d, err := destinationWith(t, nil)
	want.NoError(t, err)
	want.Equal(t, "order and superseded", []string{d.Order.String(), d.Superseded.String()}, []string{"auto", "auto"})
}

func TestADestinationReadsItsKeys(t *testing.T) {
	d, err := destinationWith(t, variables{"TOKEN": "abc\n"},
		"headers:", "  authorization: Bearer ${TOKEN}", "  X-Tenant: 7", "timeout: 30s", "secret: [whsec_bmV3, b2xk]",
		"signature: Standard-Webhooks", "order: subject", "superseded: skip", "final-status: [410, 422]",
		"rate: 0.5", "concurrency: 2", "schedule: [1s, 5m]", "down-after: 2h")
	want.NoError(t, err)
	want.Equal(t, "headers", d.Headers, http.Header{"Authorization": {"Bearer abc"}, "X-Tenant": {"7"}})
	want.Equal(t, "signing", d.Signing, outbox.Signing{Secrets: []string{"whsec_bmV3", "b2xk"}, StandardWebhooks: true})
	want.Equal(t, "order and skipping", []string{d.Order.String(), d.Superseded.String()}, []string{"subject", "skip"})
	want.Equal(t, "final statuses", len(d.Final), 2)
	want.Equal(t, "timeout", d.Timeout, 30*time.Second)
	want.Equal(t, "rate", d.Rate, 0.5)
	want.Equal(t, "concurrency", d.Concurrency, 2)
	want.Equal(t, "schedule", d.Schedule, outbox.Schedule{time.Second, 5 * time.Minute})
	want.Equal(t, "down-after", d.DownAfter, 2*time.Hour)
}

func TestAMistakeInADestinationNamesItsLineAndNoSecret(t *testing.T) {
	env := variables{"BROKEN": "hunter2\r\nX-Admin: yes", "HOOKMEND_WEBHOOK_SECRET": "hunter2!"}
	for lines, message := range map[string]string{
		"headers:|  A: ${BROKEN}":                       ":5: headers: a header's value cannot hold a line break",
		`headers:|  A: "hunter2\nB: c"`:                 ":5: headers: a header's value cannot hold a line break",
		`headers:|  "hunter2\nB": c`:                    ":5: headers: write NAME: VALUE",
		"headers:|  A: ${UNSET}":                        ":5: headers: the variable UNSET is not set",
		"headers:|  x-hub-signature-256: hunter2":       ":5: headers: hookmend sets this header itself",
		"headers:|  X-GITHUB-DELIVERY: hunter2":         ":5: headers: hookmend sets this header itself",
		"headers:|  webhook-signature: hunter2":         ":5: headers: hookmend sets this header itself",
		"headers:|  X-Event-ID: hunter2":                ":5: headers: hookmend sets this header itself",
		"headers:|  a: hunter2|  A: hunter2":            ":6: headers: this header is repeated",
		"headers:|  hunter2:":                           ":5: a line of headers has no value",
		"headers: [hunter2]":                            ":4: headers takes lines of the form KEY: VALUE",
		"secret: [hunter2, other]":                      ":4: secret: GitHub's signature has room for one",
		`secret: ""`:                                    ":4: secret has no value",
		"secret: []":                                    ":4: secret: it is empty",
		"signature: standard-webhooks|secret: hunter2!": ":5: secret: standard-webhooks needs a secret in base64",
		"signature: standard-webhooks":                  ":4: signature: standard-webhooks needs a secret in base64, which the inbox's is not",
		"signature: svix":                               ":4: signature: write github or standard-webhooks",
		"order: true":                                   ":4: order: write auto, subject or none",
		"repo: acme/api-*":                              ":4: repo: a * stands only for",
		"repo: acme":                                    ":4: repo:",
		"repo: []":                                      ":4: repo: it is empty",
		"event: []":                                     ":4: event: it is empty",
		"where: action":                                 ":4: where:",
		"timeout: 1h":                                   ":4: timeout: write a time of up to 5m",
		"concurrency: 0":                                ":4: concurrency: write a number from 1 to 256",
		"schedule: [5]":                                 ":4: schedule: write waits with their units",
		"final-status: gone":                            ":4: final-status:",
		"rate: fast":                                    ":4: rate: write requests a second",
		"down-after: 0s":                                ":4: down-after:",
	} {
		t.Run(lines, func(t *testing.T) {
			_, err := destinationWith(t, env, strings.Split(lines, "|")...)
			want.Error(t, err, message)
			want.Equal(t, "is a usage error", usage.Is(err), true)
			_, cause, _ := strings.Cut(err.Error(), "hookmend.yaml")
			want.Equal(t, "shows the secret", strings.Contains(cause, "hunter2"), false)
		})
	}
}

func TestADestinationWantsOnlyWhatPassesEveryFilter(t *testing.T) {
	d, err := destinationWith(t, nil,
		"event: issues.opened", "repo: [Acme/*, other/site]", `ignore-sender: "@dependabot"`, "where: issue.state=open")
	want.NoError(t, err)
	for name, test := range map[string]struct {
		change func(*ledger.Event)
		wanted bool
	}{
		"any repository of the owner":   {change: func(*ledger.Event) {}, wanted: true},
		"a named repository":            {change: func(e *ledger.Event) { e.Repository = "other/site" }, wanted: true},
		"its neighbour":                 {change: func(e *ledger.Event) { e.Repository = "other/api" }},
		"an owner with the same prefix": {change: func(e *ledger.Event) { e.Repository = "acme-labs/api" }},
		"no repository":                 {change: func(e *ledger.Event) { e.Repository = "" }},
		"another action":                {change: func(e *ledger.Event) { e.Action = "closed" }},
		"an ignored sender":             {change: func(e *ledger.Event) { e.Sender = "dependabot[bot]" }},
		"another payload":               {change: func(e *ledger.Event) { e.Body = []byte(`{}`) }},
	} {
		event := ledger.Event{Event: "issues", Action: "opened", Repository: "acme/api", Sender: "mona", Body: []byte(`{"issue":{"state":"open"}}`)}
		test.change(&event)
		want.Equal(t, name, d.Wants(event), test.wanted)
	}
}

func TestFiltersCanBeReadWithoutTheDestinationsSecrets(t *testing.T) {
	path := writeFile(t, "destinations:\n  bot:\n    url: ${UNSET}\n    secret: ${UNSET}\n    event: push\n")
	sources, err := sourcesOf(t, path, nil)
	want.NoError(t, err)
	filters, err := sources.DestinationFilters()
	want.NoError(t, err)
	want.Equal(t, "events", filters["bot"].Filter.Events, []string{"push"})
}
