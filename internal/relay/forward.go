package relay

import (
	"net/http"

	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// EventIDHeader is the same on every try of a row, so that a destination can drop repeats.
const EventIDHeader = "X-Event-Id"

// Forward returns the Compose of a destination that expects GitHub. An application's own event is dressed the same way.
// A signature that one of the secrets vouches for is kept, so the destination can rotate when GitHub does.
// Anything else is signed with the first.
func Forward(secrets []string) func(ledger.OutboxRow, ledger.Event) Message {
	return func(row ledger.OutboxRow, event ledger.Event) Message {
		m := Message{http.Header(event.Headers).Clone(), event.Body}
		if row.ReceiptID == 0 {
			m = Message{http.Header{"Content-Type": {"application/json"}, "User-Agent": {"hookmend"}}, []byte(row.Body)}
			m.Header.Set("X-GitHub-Event", text.Clean(row.Event))
			m.Header.Set("X-GitHub-Delivery", text.Clean(row.EventID))
		}
		m.Header.Set(EventIDHeader, text.Clean(row.EventID))
		verifier := signature.NewVerifier(secrets, m.Header.Get(signature.Header))
		if _, _ = verifier.Write(m.Body); len(secrets) > 0 && !verifier.Valid() {
			signature.Sign(m.Header, secrets[0], m.Body)
		}
		return m
	}
}
