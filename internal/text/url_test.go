package text_test

import (
	"net/url"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/text"
)

func TestAURLIsShownAndStoredWithoutItsSecrets(t *testing.T) {
	for raw, shown := range map[string]string{
		"https://me:HUSH@chat.example/api/123456789012/HUSH-aB3_dE5fG/github?k=HUSH#HUSH": "https://chat.example/api/…/…/github",
		"https://ci.example:8443/github-webhook/generic_trigger.php/":                     "https://ci.example:8443/github-webhook/generic_trigger.php/",
		"https://ci.example/Eleven12345/HUSH12345678":                                     "https://ci.example/Eleven12345/…",
		"https://ci.example/HUSH1%2FHUSH2%2BHUSH3/x":                                      "https://ci.example/…/…/x",
		"https://ci.example/bot1:HUSH%20HUSH/my%20app/café/100%25":                        "https://ci.example/…/my%20app/caf%C3%A9/100%25",
		"https://ci.example/ключключключ//a":                                              "https://ci.example/…//a",
		"https://ci.example":         "https://ci.example",
		"https://ci.example/%zzHUSH": "(unreadable URL)",
		"":                           "",
	} {
		stored := text.DigestURL(raw)
		want.NoText(t, stored, "HUSH")
		want.Equal(t, "stored twice", text.DigestURL(stored), stored)
		for _, form := range []string{raw, stored, shown} {
			want.Equal(t, form, text.MaskURL(form), shown)
		}
		// Earlier releases stored this, and the migration has nothing else to go by.
		migrated := text.DigestURL(text.WithoutCredentials(raw))
		want.Equal(t, raw+" is the same after an upgrade", text.IsSameURL(migrated, stored), true)
	}
}

func TestAStoredURLIsComparedByItsSecret(t *testing.T) {
	const hook = "https://chat.example/api/HUSH12345678/github"
	stored := text.DigestURL(hook)
	want.Equal(t, "a digest that ledgers hold", stored, "https://chat.example/api/…6506622a8ee2dd60/github")
	want.Equal(t, "a new secret", text.IsSameURL(stored, text.DigestURL("https://chat.example/api/HUSH12345679/github")), false)
	for prefix, isUnder := range map[string]bool{
		hook: true,
		"https://CHAT.example:443/api/HUSH12345678/": true,
		"https://chat.example":                       true,
		"https://chat.example/api/HUSH1234567":       false,
		"https://chat.example/api/HUSH12345679":      false,
		hook + "/more":                               false,
	} {
		u, err := url.Parse(prefix)
		want.NoError(t, err)
		want.Equal(t, prefix, text.IsUnderURL(stored, u), isUnder)
	}
}

func TestMaskPaths(t *testing.T) {
	for raw, masked := range map[string]string{
		"Max retries exceeded with url: /services/T1/HUSH12345678 (refused)":          "Max retries exceeded with url: /services/T1/… (refused)",
		`{"url":"https:\/\/10.20.30.40:8443\/HUSH12345678\/github"}`:                  `{"url":"https:\/\/10.20.30.40:8443\/…\/github"}`,
		"POST chat.example/HUSH12345678: EOF":                                         "POST chat.example/…: EOF",
		"acme/Payments-Service2 has no /github-webhooks: see refs/heads/ABC-1234-fix": "acme/Payments-Service2 has no /github-webhooks: see refs/heads/ABC-1234-fix",
	} {
		want.Equal(t, raw, text.MaskPaths(raw), masked)
		want.Equal(t, "twice", text.MaskPaths(masked), masked)
	}
}
