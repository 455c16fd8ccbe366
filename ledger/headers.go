package ledger

import (
	"database/sql/driver"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/text"
)

// Headers are the headers of a webhook that are kept to send it on.
type Headers http.Header

// WebhookHeaders picks out what GitHub says about a delivery, and the mark of a rebuilt event.
// Credentials and what proxies add are left behind.
func WebhookHeaders(all http.Header) Headers {
	kept := Headers{}
	for name, values := range all {
		isNamed := name == "Content-Type" || name == "User-Agent" || name == RebuiltHeader
		if isNamed || strings.HasPrefix(name, "X-Github-") || strings.HasPrefix(name, "X-Hub-") {
			kept[name] = []string{text.Clean(values[0])}
		}
	}
	return kept
}

// Value implements driver.Valuer.
func (h Headers) Value() (driver.Value, error) { return jsonValue(h) }

// Scan implements sql.Scanner.
func (h *Headers) Scan(column any) error { return scanJSON(column, h) }

const formType = "application/x-www-form-urlencoded"

// javaEscapes turns Go's form encoding into that of Java's URLEncoder, which differs in two characters.
// Jenkins decodes a form and encodes it again with Java's before it checks the signature.
var javaEscapes = strings.NewReplacer("%2A", "*", "~", "%7E")

// HookContentType returns the content type, json or form, of the hook that sent these headers.
func HookContentType(headers Headers) string {
	if strings.HasPrefix(strings.ToLower(http.Header(headers).Get("Content-Type")), formType) {
		return "form"
	}
	return "json"
}

// UnwrapPayload returns the JSON in a body. A body that has no payload field is taken as it is, whatever its header says.
func UnwrapPayload(headers Headers, body []byte) []byte {
	if HookContentType(headers) == "form" {
		form, _ := url.ParseQuery(string(body)) // A malformed field does not hide the others.
		if form.Has("payload") {
			return []byte(form.Get("payload"))
		}
	}
	return body
}

// WrapPayload returns the body and Content-Type with which a hook of this content type, json or form, sends a payload.
func WrapPayload(hookContentType string, payload []byte) (body []byte, contentType string) {
	if hookContentType == "form" {
		return encodeForm(payload), formType
	}
	return payload, "application/json"
}

// encodeForm encodes a piece at a time, since each step makes a copy and a payload may be 25 MB.
func encodeForm(payload []byte) []byte {
	const (
		field       = "payload="
		pieceSize   = 32 << 10
		escapedSize = len("%7B")
	)
	form := make([]byte, 0, len(field)+escapedSize*len(payload))
	form = append(form, field...)
	for piece := range slices.Chunk(payload, pieceSize) {
		form = append(form, javaEscapes.Replace(url.QueryEscape(string(piece)))...)
	}
	return form
}
