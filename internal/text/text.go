// Package text makes words that come from elsewhere safe to store and to show:
// without control characters, and without the secrets that URLs carry.
package text

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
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

// URL returns raw without its user, password, query and fragment.
func URL(raw string) string {
	u, err := url.Parse(raw)
	if err != nil || u.Opaque != "" {
		return "(unreadable URL)"
	}
	public := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
	return Clean(public.String())
}

// Mask hides the long parts of the path of somebody else's URL, where chat services keep the secrets of their hooks.
func Mask(url string) string {
	const (
		firstPathPart   = 3 // It follows the scheme, an empty part and the host.
		minSecretLength = 20
	)
	parts := strings.Split(url, "/")
	for i, part := range parts {
		if i >= firstPathPart && len(part) >= minSecretLength {
			parts[i] = "…"
		}
	}
	return strings.Join(parts, "/")
}

const maxRedactedLength = 300

// embeddedURL matches a URL in free text. Its groups are the scheme with ://, and the host.
var embeddedURL = regexp.MustCompile(`([a-zA-Z][a-zA-Z0-9+.-]*://)(?:\S*@)?([^\s/?#"]*)\S*`)

// Redact cleans free text and cuts each URL in it down to its scheme and host.
// Paths go too, since many receivers keep a secret there.
func Redact(s string) string {
	s = Clean(s)
	if strings.Contains(s, "://") {
		s = embeddedURL.ReplaceAllStringFunc(s, schemeAndHost)
	}
	return Clip(s, maxRedactedLength)
}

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
