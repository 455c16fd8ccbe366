// Package webhook knows the two ways in which GitHub wraps a payload: as JSON, or as a form's payload field.
package webhook

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/ledger"
)

const formType = "application/x-www-form-urlencoded"

// javaEscapes turns Go's form encoding into that of Java's URLEncoder, which differs in two characters.
// Jenkins decodes a form and encodes it again with Java's before it checks the signature.
var javaEscapes = strings.NewReplacer("%2A", "*", "~", "%7E")

// HookContentType returns the content type, json or form, of the hook that sent these headers.
func HookContentType(headers ledger.Headers) string {
	if strings.HasPrefix(strings.ToLower(http.Header(headers).Get("Content-Type")), formType) {
		return "form"
	}
	return "json"
}

// Payload returns the JSON in a body. A body that has no payload field is taken as it is, whatever its header says.
func Payload(headers ledger.Headers, body []byte) []byte {
	if HookContentType(headers) == "form" {
		form, _ := url.ParseQuery(string(body)) // A malformed field does not hide the others.
		if form.Has("payload") {
			return []byte(form.Get("payload"))
		}
	}
	return body
}

// Wrap returns the body and Content-Type with which a hook of this content type, json or form, sends a payload.
func Wrap(hookContentType string, payload []byte) (body []byte, contentType string) {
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
