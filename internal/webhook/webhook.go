// Package webhook knows the two ways in which GitHub wraps a payload: as JSON, or as a form's payload field.
package webhook

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/hookmend/hookmend/ledger"
)

const formType = "application/x-www-form-urlencoded"

// Payload returns the JSON in a body. A body that has no payload field is taken as it is, whatever its header says.
func Payload(headers ledger.Headers, body []byte) []byte {
	if strings.HasPrefix(strings.ToLower(http.Header(headers).Get("Content-Type")), formType) {
		if form, _ := url.ParseQuery(string(body)); form.Has("payload") {
			return []byte(form.Get("payload"))
		}
	}
	return body
}

// Wrap returns the body and Content-Type with which a hook of this content type, json or form, sends a payload.
func Wrap(hookContentType string, payload []byte) (body []byte, contentType string) {
	if hookContentType == "form" {
		return []byte(url.Values{"payload": {string(payload)}}.Encode()), formType
	}
	return payload, "application/json"
}
