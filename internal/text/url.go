package text

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Masked is shown in place of a secret.
const Masked = "…"

// shortestPathSecret is the length from which a segment of a path may be a secret, as in Discord's and Slack's hooks.
const shortestPathSecret = 12

// MayBeSecret reports whether a decoded segment of a path is long, and more than lower-case words.
func MayBeSecret(segment string) bool {
	return utf8.RuneCountInString(segment) >= shortestPathSecret && strings.Trim(segment, "abcdefghijklmnopqrstuvwxyz-_.") != ""
}

const unreadableURL = "(unreadable URL)"

// WithoutCredentials returns a URL without its user, password, query and fragment. Its path is whole: to show a web address, use MaskURL.
func WithoutCredentials(raw string) string {
	u, err := url.Parse(raw)
	if err != nil || u.Opaque != "" {
		return unreadableURL
	}
	public := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
	return Clean(public.String())
}

// DigestURL returns a URL as it is stored: without credentials, and with a digest in place of each secret in its path.
// So it still differs from a URL with another secret, and IsUnderURL still finds it. Doing it twice changes nothing.
func DigestURL(raw string) string { return replaceSecrets(raw, digest) }

// MaskURL returns a URL, or the result of DigestURL, as it is shown. It has no digests, from which a weak secret could be guessed.
func MaskURL(raw string) string {
	return replaceSecrets(raw, func(string) string { return Masked })
}

func replaceSecrets(raw string, replace func(secret string) string) string {
	u, err := url.Parse(raw)
	if err != nil || u.Opaque != "" || raw == unreadableURL {
		return unreadableURL
	}
	var path []string
	// An escaped slash splits a segment, since that is how URLs are compared. Each piece of a secret is a secret.
	for escaped := range strings.SplitSeq(cmp.Or(u.RawPath, u.EscapedPath()), "/") {
		segment, _ := url.PathUnescape(escaped) // Parse has checked it
		for piece := range strings.SplitSeq(segment, "/") {
			if MayBeSecret(segment) {
				piece = replace(piece)
			} else if piece != Masked {
				piece = strings.TrimPrefix((&url.URL{Path: "/" + piece}).EscapedPath(), "/")
			}
			path = append(path, piece)
		}
	}
	origin := url.URL{Scheme: u.Scheme, Host: u.Host}
	return Clean(origin.String() + strings.Join(path, "/"))
}

// webAddress matches an http or https URL in a message, without the punctuation that follows it.
var webAddress = regexp.MustCompile(`(?i:https?)://[\w\[][^\s"<>]*[^\s"'<>.,:;)\\]`)

// deliveryRoute matches the address at which GitHub shows a delivery. Its long number is no secret, and a person needs it whole.
var deliveryRoute = regexp.MustCompile(`/hooks/\d+/deliveries/\d+$`)

// MaskURLs applies MaskURL to each URL in a message. An error may quote one that was typed in the wrong place.
func MaskURLs(message string) string {
	return webAddress.ReplaceAllStringFunc(message, func(address string) string {
		if deliveryRoute.MatchString(address) {
			return WithoutCredentials(address)
		}
		return MaskURL(address)
	})
}

var digestShape = regexp.MustCompile(`^` + Masked + `[0-9a-f]{16}$`)

// digest stands for one segment of a path. Ledgers hold its results, so it cannot change.
func digest(segment string) string {
	if digestShape.MatchString(segment) {
		return segment
	}
	sum := sha256.Sum256([]byte(segment))
	return fmt.Sprintf("%s%x", Masked, sum[:8])
}

// IsUnderURL reports whether address is prefix or lies below it. Either can be the result of DigestURL.
// It matches whole path segments, so /github does not take in somebody's /github-bot.
func IsUnderURL(address string, prefix *url.URL) bool {
	u, err := url.Parse(address)
	if err != nil || origin(u) != origin(prefix) {
		return false
	}
	path, start := strings.Split(u.Path, "/"), strings.Split(strings.TrimRight(prefix.Path, "/"), "/")
	return len(path) >= len(start) && slices.EqualFunc(path[:len(start)], start, isSameSegment)
}

// IsSameURL reports whether two URLs are equal, even if one has a digest where the other has the segment itself.
func IsSameURL(a, b string) bool {
	unescapedParts := func(address string) []string {
		unescaped, err := url.PathUnescape(address)
		if err != nil {
			unescaped = address
		}
		return strings.Split(unescaped, "/")
	}
	return a == b || slices.EqualFunc(unescapedParts(a), unescapedParts(b), isSameSegment)
}

func isSameSegment(a, b string) bool { return a == b || digest(a) == digest(b) }

func origin(u *url.URL) string {
	usualPort := "443"
	if u.Scheme == "http" {
		usualPort = "80"
	}
	return u.Scheme + "://" + strings.ToLower(u.Hostname()) + ":" + cmp.Or(u.Port(), usualPort)
}

var (
	// wordWithSlash matches what may be a path in free text, without the punctuation around it.
	wordWithSlash = regexp.MustCompile(`[^\s"'<>(),;&?]*/[^\s"'<>(),;&?]*`)
	// plainName starts a repository's name, a ref or a media type, and not a path.
	plainName = regexp.MustCompile(`^[\w-]+/`)
)

// MaskPaths masks the secrets of the paths in free text, whether or not they have a scheme and a host.
func MaskPaths(s string) string {
	if !strings.Contains(s, "/") {
		return s
	}
	return wordWithSlash.ReplaceAllStringFunc(s, func(word string) string {
		if plainName.MatchString(word) {
			return word
		}
		parts := strings.Split(word, "/")
		for i := 1; i < len(parts); i++ {
			segment := strings.TrimRight(parts[i], `\:.]}`) // JSON may write a slash as \/
			isHost := i == 2 && strings.Trim(parts[1], `\`) == ""
			if MayBeSecret(segment) && !isHost {
				parts[i] = Masked + parts[i][len(segment):]
			}
		}
		return strings.Join(parts, "/")
	})
}
