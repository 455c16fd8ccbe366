package text_test

import (
	"strings"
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

func TestRedactTakesOutAllOfAToken(t *testing.T) {
	for _, token := range []string{
		"ghs_1234_eyJhbGciOiJFUzI1NiJ9.eyJpc3MiOiJIVVNIIn0.HUSH-sig_nature",
		"ghs_1234_eyJhb-GciOi%2EeyJpc3Mi%2EHUSH",
		"ghs_1_ey",
		"ghp_HUSH",
		"github_pat_11HUSH_x",
		"gho_abcdefghijklmnopqrstuvwxyz",
		"eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOjF9.HUSH",
		"hm_abcdefgh234567abcdefgh",
		"whsec_HUSH+HUSH/HUSH==",
		"xoxb-1234-HUSH",
		"Bearer 0123456789abcdef0123456789",
	} {
		want.Equal(t, token, text.Redact("bad token "+token+". Try again"), "bad token …. Try again")
		// A cut at 300 characters would leave too little of it to be recognized.
		padding := strings.Repeat("x", 293) + " "
		want.Equal(t, "near the cut", text.Redact(padding+token), padding+"…")
	}
	const harmless = "highs_and_lows of acme/ghs_tools, algorithm_configuration, Bearer token missing"
	want.Equal(t, "words", text.Redact(harmless), harmless)
}
