// Package text makes words that come from elsewhere safe to store and to show:
// without control characters, and without the secrets that URLs carry.
package text

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Clean returns s as one line of valid UTF-8 that cannot steer a terminal.
func Clean(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, s)
}

// Clip shortens s to at most n characters, marking the cut.
func Clip(s string, n int) string {
	runes := []rune(s)
	if len(runes) > n {
		return string(runes[:n-1]) + "…"
	}
	return s
}

const maxRedactedLength = 300

// embeddedURL matches a URL in free text. Its groups are the scheme with ://, and the host.
var embeddedURL = regexp.MustCompile(`([a-zA-Z][a-zA-Z0-9+.-]*://)(?:\S*@)?([^\s/?#"]*)\S*`)

// token matches a credential by its shape, even if it has been cut short. Its dots are part of it, as in ghs_APPID_JWT.
var token = regexp.MustCompile(`(?:` + strings.Join([]string{
	`(?:gh[pousr]|github_pat)_(?:[\w-]*[A-Z\d]|\w{20})`, // GitHub's. A word such as highs_and_lows is not one.
	`eyJ[\w-]{8}`,            // a JWT, such as an App's
	`\bhm_[a-z2-7]{12}`,      // our own
	`(?:whsec_|xox[a-z]-)\w`, // a key of Standard Webhooks, or a token of Slack
	`[Bb]earer [\w.+/-]{20}`,
}, "|") + `)(?:[\w+/=-]|\.[\w-]|%[[:xdigit:]]{2})*`)

// Redact cleans free text, takes tokens out of it, and cuts each URL in it down to its scheme and host.
// Paths go too, since many receivers keep a secret there.
func Redact(s string) string { return Clip(redact(s), maxRedactedLength) }

// RedactAnswer is MaskAnswer, at the length of Redact.
func RedactAnswer(s string) string { return Clip(MaskAnswer(s), maxRedactedLength) }

// MaskAnswer takes the secrets out of what a receiver said, or what was said of it.
// A URL there may lack its scheme and host, or be escaped for JSON, HTML or another URL.
func MaskAnswer(s string) string {
	// What is not escaped goes first, since an escaped slash in its password or secret would split that in two.
	s = maskPathsAndQueries(redact(s))
	if plain := unescapeURLs(s); plain != s {
		return maskPathsAndQueries(redact(plain))
	}
	return s
}

// MaskMessage takes the secrets out of an error or a line of the log, which may quote a value that was typed in the wrong place.
// It leaves enough of a URL to recognize it by.
func MaskMessage(s string) string { return WithoutTokens(maskURLs(s)) }

const maxTypedLength = 120

// Typed quotes what somebody typed, for an error. It masks before it shortens, since the start of a secret does not look like one.
func Typed(value string) string { return strconv.Quote(Clip(MaskMessage(value), maxTypedLength)) }

func redact(s string) string {
	s = Clean(s)
	if strings.Contains(s, "://") {
		s = embeddedURL.ReplaceAllStringFunc(s, schemeAndHost)
	}
	return WithoutTokens(s)
}

// WithoutTokens masks whatever is shaped like a credential. A receiver that calls GitHub may quote its own in an error.
func WithoutTokens(s string) string { return token.ReplaceAllString(s, Masked) }

func schemeAndHost(raw string) string {
	u, err := url.Parse(strings.TrimRight(raw, `":,`))
	// A password with / or # in it can make the parser take the user for the host. The @ then comes later.
	if err != nil || strings.Contains(u.Path+u.Fragment, "@") {
		return embeddedURL.ReplaceAllString(raw, "$1$2")
	}
	return u.Scheme + "://" + u.Host
}

// PrefixError puts some words in front of an error, such as what was being done. It returns nil if there is no error.
func PrefixError(prefix string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", prefix, err)
	}
	return nil
}

// WithoutURL returns the cause of an HTTP client's error, whose own text quotes the whole URL.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return WithoutURL(failed.Err)
	}
	return err
}
