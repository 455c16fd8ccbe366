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

func TestAnAnswerLosesTheSecretsOfItsURLsHoweverTheyAreWritten(t *testing.T) {
	for raw, masked := range map[string]string{
		"Max retries exceeded with url: /services/T1/HUSH12345678 (refused)": "Max retries exceeded with url: /services/T1/… (refused)",
		"POST chat.example/HUSH12345678: EOF":                                "POST chat.example/…: EOF",
		"no route api/webhooks/123/HUSH12345678":                             "no route api/webhooks/123/…",
		"no route /hooks/HUSH1%2FHUSH2%2FHUSH3":                              "no route /hooks/…",
		"Cannot POST /job/build?a=1&amp;token=HUSH now":                      "Cannot POST /job/build?… now",
		"Cannot POST /job?…=1&key=HUSH":                                      "Cannot POST /job?…",
		"next=%2Fjob%3Ftoken%3DHUSH":                                         "next=/job?…",
		`{"path":"\/HUSH12345678\/github"}`:                                  `{"path":"/…/github"}`,
		`postgres:\/\/app:HUSH@db\/app refused`:                              "postgres://db refused",
		`postgres:\\\/\\\/app:HUSH@db refused`:                               "postgres://db refused",
		`GET https:\/\/ci\/job?token=HUSH failed`:                            "GET https://ci failed",
		`GET https:\u002F\u002Fci\u002FHUSH failed`:                          "GET https://ci failed",
		"url=https%3A%2F%2Fapp%3AHUSH%40chat.example%2FHUSH":                 "url=https://chat.example",
		"url=https%253a%252f%252fchat.example%252fHUSH":                      "url=https://chat.example",
		"at https:&#x2F;&#x2F;chat.example&#x2F;HUSH":                        "at https://chat.example",
		"at https&colon;&sol;&amp;#47;chat.example&sol;HUSH":                 "at https://chat.example",
	} {
		want.Equal(t, raw, text.MaskAnswer(raw), masked)
		want.Equal(t, "twice", text.MaskAnswer(masked), masked)
	}
}

func TestAnAnswerKeepsItsOrdinaryWords(t *testing.T) {
	for _, answer := range []string{
		"acme/Payments-Service2 has no /github-webhooks: see refs/heads/ABC-1234-fix",
		"acme/Payments-Service2@refs/heads/ABC-1234-fix is behind origin/release/2026-12-24-RC1, ref=refs/tags/v1.22.333-rc4",
		"expected application/vnd.github.v3+json or application/x-www-form-urlencoded",
		`<?xml version="1.0"?> Is it up? The disk is 100%25 full &amp; slow`,
	} {
		want.Equal(t, answer, text.MaskAnswer(answer), answer)
	}
}

func TestAMessageLosesItsSecretsAndKeepsItsLinksToGitHub(t *testing.T) {
	for raw, masked := range map[string]string{
		`"https://chat.example/api/HUSH12345678?k=HUSH": no`:         `"https://chat.example/api/…": no`,
		"open /etc/https:/chat.example/HUSH12345678: no":             "open /etc/https:/chat.example/…: no",
		"postgres://app:HUSH@db/Ledger2026-prod?password=HUSH":       "postgres://db/Ledger2026-prod",
		"https://me:HUSH@github.com/acme/Hello-World-App?token=HUSH": "https://github.com/acme/Hello-World-App",
		"postgres:///ledger?password=HUSH":                           "postgres:///ledger",
		"https://github.com.example/HUSH12345678":                    "https://github.com.example/…",
		"https://ci.example/github.com/HUSH12345678":                 "https://ci.example/github.com/…",
	} {
		want.Equal(t, raw, text.MaskMessage(raw), masked)
	}
	for _, whole := range []string{
		"https://github.com/acme/Hello-World-App/actions/runs/123456789012",
		"https://api.acme.ghe.com/repos/acme/Hello-World-App",
		"https://git.example/api/v3/repos/acme/Hello-World-App/hooks/1/deliveries/123456789012",
		"postgres://db1:5432,db2:5432/ledger",
		"write a whole URL, starting with https:// or http://",
	} {
		want.Equal(t, whole, text.MaskMessage(whole), whole)
	}
}
