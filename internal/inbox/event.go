package inbox

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/hookmend/hookmend/internal/base/signature"
	"github.com/hookmend/hookmend/ledger"
)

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
