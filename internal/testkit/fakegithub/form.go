package fakegithub

import (
	"fmt"
	"net/url"
	"strings"
)

// formUnescaped is what Java's URLEncoder leaves as it is. Go's encoder differs: it escapes "*" and leaves "~".
const formUnescaped = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789.-*_"

const formContentType = "application/x-www-form-urlencoded"

// encodeForm makes the body of a form-encoded webhook. It shares no code with hookmend, so that it can check it.
func encodeForm(payload string) []byte {
	body := []byte("payload=")
	for _, b := range []byte(payload) {
		switch {
		case strings.IndexByte(formUnescaped, b) >= 0:
			body = append(body, b)
		case b == ' ':
			body = append(body, '+')
		default:
			body = fmt.Appendf(body, "%%%02X", b)
		}
	}
	return body
}

// reencodeForm returns the bytes over which Jenkins checks a form's signature: the payload field, encoded again.
func reencodeForm(body []byte) ([]byte, error) {
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return nil, err
	}
	return encodeForm(form.Get("payload")), nil
}
