package text_test

import (
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/text"
)

func TestRedact(t *testing.T) {
	for raw, redacted := range map[string]string{
		`Post "https://me:HUSH@ci.example.com:8443/HUSH?k=HUSH": EOF`: `Post "https://ci.example.com:8443 EOF`,
		"see https://me:HU/SH@ci.example.com/x now":                   "see https://ci.example.com now",
		"a\x1b[2J\u202e\nb\x00\xff":                                   "a[2J b\ufffd",
	} {
		want.Equal(t, raw, text.Redact(raw), redacted)
	}
}

func TestQuote(t *testing.T) {
	for word, quoted := range map[string]string{"acme/api": "acme/api", "$(x)": "'$(x)'", "it's\n": `'it'\''s '`, "": "''"} {
		want.Equal(t, word, text.Quote(word), quoted)
	}
}
