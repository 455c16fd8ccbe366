package receiver

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/webhook"
	"github.com/hookmend/hookmend/ledger"
)

var word = regexp.MustCompile(`^[\w.:-]+$`)

func isWord(s string) bool { return len(s) <= 128 && word.MatchString(s) }

func badHeader(name, more string) error {
	return refusal{http.StatusBadRequest, name + " is missing or malformed" + more}
}

// readHeaders returns what the headers say of a delivery. The hook must be named, since hooks share GUIDs.
func readHeaders(header http.Header) (ledger.Event, error) {
	event := ledger.Event{GUID: strings.ToLower(header.Get("X-GitHub-Delivery")), Event: header.Get("X-GitHub-Event")}
	event.HookID, _ = strconv.ParseInt(header.Get("X-GitHub-Hook-ID"), 10, 64)
	kind, id, idHeader := ledger.RepositoryHook, event.HookID, "X-GitHub-Hook-ID"
	if header.Get("X-GitHub-Hook-Installation-Target-Type") == "integration" {
		kind, idHeader = ledger.AppHook, "X-GitHub-Hook-Installation-Target-ID"
		id, _ = strconv.ParseInt(header.Get(idHeader), 10, 64)
	}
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
	event.Source, event.Headers = ledger.SourceOf(kind, id), ledger.WebhookHeaders(header)
	return event, nil
}

// describe fills in what a verified body says. One that is not JSON is kept all the same.
func describe(event ledger.Event) ledger.Event {
	payload := webhook.Payload(event.Headers, event.Body)
	field := func(path string) string { return text.Clip(text.Clean(gjson.GetBytes(payload, path).Str), 255) }
	event.Action, event.Repository, event.Sender = field("action"), field("repository.full_name"), field("sender.login")
	event.PullRequest = event.Event == "issue_comment" && gjson.GetBytes(payload, "issue.pull_request").IsObject()
	event.Size, event.ReceivedAt = int64(len(event.Body)), ledger.Now()
	return event
}

func newVerifier(secrets []string, header http.Header) *signature.Verifier {
	return signature.NewVerifier(secrets, header.Get(signature.Header))
}
