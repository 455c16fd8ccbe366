package config

import (
	"errors"
	"net/http"

	"golang.org/x/net/http/httpguts"

	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/outbox"
)

// headersOf reads a destination's headers. No error quotes a name or a value, since either may be a pasted secret.
func (src Sources) headersOf(own section) (http.Header, error) {
	block, _ := own.find("headers")
	headers := http.Header{}
	var mistakes []error
	for _, member := range block.members {
		value, err := expand(member.text, src.Getenv)
		if err == nil {
			err = checkHeader(member.name, value, headers)
		}
		if err != nil {
			mistakes = append(mistakes, src.File.errorf(member.line, "headers: %s", err))
		}
		headers.Set(member.name, value)
	}
	return headers, usage.Mark(errors.Join(mistakes...))
}

func checkHeader(name, value string, earlier http.Header) error {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return errors.New("write NAME: VALUE, with a name of letters, digits and dashes")
	case outbox.IsOwnHeader(name):
		return errors.New("hookmend sets this header itself, so it cannot be replaced")
	case len(earlier.Values(name)) > 0:
		return errors.New("this header is repeated")
	case value == "":
		return errors.New("this header has no value")
	case !httpguts.ValidHeaderFieldValue(value):
		return errors.New("a header's value cannot hold a line break or another control character")
	}
	return nil
}
