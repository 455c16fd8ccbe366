package outbox

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/httpsend"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// EventIDHeader is the same on every try of a row, so that a destination can drop repeats.
const EventIDHeader = "X-Event-Id"

// gitHubSignaturePrefix starts the names of both of GitHub's signature headers.
const gitHubSignaturePrefix = "X-Hub-"

var (
	ownHeaders = []string{
		EventIDHeader, "Webhook-Id", "Webhook-Timestamp", signature.StandardHeader, "Content-Type", "Content-Length", "Content-Encoding",
		"Host", "Connection", "Transfer-Encoding", "Trailer", "Upgrade",
	}
	ownHeaderPrefixes = []string{gitHubSignaturePrefix, "X-Github-"}
)

// IsOwnHeader reports whether a header signs, identifies or frames a request, so that a destination's settings may not replace it.
func IsOwnHeader(name string) bool {
	name = http.CanonicalHeaderKey(name)
	startsName := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return slices.Contains(ownHeaders, name) || slices.ContainsFunc(ownHeaderPrefixes, startsName)
}

// Signing says how a destination's requests are signed.
type Signing struct {
	// Secrets are what to sign with. GitHub's signature uses the first, and Standard Webhooks uses them all.
	Secrets          []string
	StandardWebhooks bool
	// KeepsOriginal passes GitHub's own signature on if one of Secrets gives it, so that the destination sees what GitHub sent.
	KeepsOriginal bool
}

// Forward returns the Compose of a destination that takes events. It signs each try anew, and adds the extra headers.
func Forward(signing Signing, extra http.Header) func(ledger.OutboxRow, ledger.Event) httpsend.Message {
	secrets := slices.Concat(signing.Secrets, secretsIn(extra))
	return func(row ledger.OutboxRow, event ledger.Event) httpsend.Message {
		m := unsignedMessage(row, event)
		if signing.StandardWebhooks && ledger.HookContentType(event.Headers) == "form" {
			// The standard's libraries parse the body as JSON.
			m.Body = event.Payload()
			m.Header.Set("Content-Type", "application/json")
		}
		maps.Copy(m.Header, extra)
		signing.sign(m)
		m.Secrets = secrets
		m.PrivateAnswer = true
		return m
	}
}

// unsignedMessage gives an application's own event the headers that one from GitHub would have.
func unsignedMessage(row ledger.OutboxRow, event ledger.Event) httpsend.Message {
	m := httpsend.Message{Header: http.Header(event.Headers).Clone(), Body: event.Body}
	if row.ReceiptID == 0 {
		m.Body = []byte(row.Body)
		m.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"hookmend"}}
		m.Header.Set("X-GitHub-Event", text.Clean(row.Event))
		m.Header.Set("X-GitHub-Delivery", text.Clean(row.EventID))
	}
	m.Header.Set(EventIDHeader, text.Clean(row.EventID))
	return m
}

// secretsIn returns the headers' values and each of their words, since an answer may quote a token without its "Bearer".
func secretsIn(headers http.Header) (secrets []string) {
	for name := range headers {
		value := headers.Get(name)
		secrets = append(secrets, value)
		secrets = append(secrets, strings.Fields(value)...)
	}
	return secrets
}

func (s Signing) sign(m httpsend.Message) {
	if s.KeepsOriginal && signature.Verify(s.Secrets, m.Header, m.Body) {
		return
	}
	// Whoever has a body with GitHub's signature can deliver it to the inbox, or guess at the inbox's secret.
	maps.DeleteFunc(m.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, gitHubSignaturePrefix) })
	switch {
	case s.StandardWebhooks:
		signature.SignStandard(m.Header, s.standardKeys(), m.Header.Get(EventIDHeader), time.Now(), m.Body)
	case len(s.Secrets) > 0:
		signature.Sign(m.Header, s.Secrets[0], m.Body)
	}
}

// standardKeys leaves out a malformed secret, which the configuration refuses anyway.
func (s Signing) standardKeys() (keys [][]byte) {
	for _, secret := range s.Secrets {
		key, err := signature.StandardKey(secret)
		if err == nil {
			keys = append(keys, key)
		}
	}
	return keys
}
