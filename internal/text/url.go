package text

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"html"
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

// urlInMessage matches a URL without the punctuation that follows it. One that was taken for a file's path has lost a slash.
var urlInMessage = regexp.MustCompile(`(?i:https?:/|[a-z][a-z\d+.-]*:///?)[\w\[:][^\s"<>]*[^\s"'<>.,:;)\\]`)

// gitHubLink matches an address whose long names and numbers are no secrets: any on GitHub's own hosts,
// and that of a hook in the API, which Enterprise Server has on a host of its owner's.
var gitHubLink = regexp.MustCompile(`(?i)^https?://(?:(?:[\w.-]+\.)?(?:github|ghe)\.com/|[^/]+(?:/api/v3)?/(?:repos/[^/]+|orgs)/[^/]+/hooks/\d+(?:/deliveries/\d+)?$)`)

func maskURLs(message string) string {
	return urlInMessage.ReplaceAllStringFunc(message, func(address string) string {
		public := WithoutCredentials(address)
		isWebAddress := strings.HasPrefix(public, "http") // and not a database's, whose path is its name
		if isWebAddress && !gitHubLink.MatchString(public) {
			return MaskURL(address)
		}
		return public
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
	// plainName matches a repository's name, a media type or a ref, and not a path.
	plainName = regexp.MustCompile(`^[\w-]+/[^/]*$|(?:^|[@=:])(?:refs|origin)/`)
	// query matches a query string, and not the start of <?xml or <?php. Its group is what comes before it.
	query = regexp.MustCompile(`(^|[^<])\?[\w` + Masked + `](?:[^\s"'<>]*[^\s"'<>.,:;)\\])?`)
	// escape matches one character as JSON, a URL or HTML writes it, even if that was done twice.
	escape = regexp.MustCompile(`\\+/|(?:\\+u00|%(?:25)*)([[:xdigit:]]{2})|&(?:amp;)*(#?\w+;)`)
)

// unescapeURLs restores the punctuation by which a URL and its parts are known.
func unescapeURLs(s string) string {
	return escape.ReplaceAllStringFunc(s, func(escaped string) string {
		groups := escape.FindStringSubmatch(escaped)
		character := "/"
		if hex, entity := groups[1], groups[2]; hex != "" {
			character, _ = url.PathUnescape("%" + hex) // the pattern has checked it
		} else if entity != "" {
			character = html.UnescapeString("&" + entity)
		}
		if slices.Contains([]string{":", "/", "@", "?"}, character) {
			return character
		}
		return escaped
	})
}

// maskPathsAndQueries masks the secrets of the URLs in free text that have no scheme.
func maskPathsAndQueries(s string) string {
	s = query.ReplaceAllString(s, "${1}?"+Masked)
	return wordWithSlash.ReplaceAllStringFunc(s, func(word string) string {
		if plainName.MatchString(word) {
			return word
		}
		parts := strings.Split(word, "/")
		for i := 1; i < len(parts); i++ {
			segment := strings.TrimRight(parts[i], `\:.]}`)
			isHost := i == 2 && strings.Trim(parts[1], `\`) == ""
			if MayBeSecret(segment) && !isHost {
				parts[i] = Masked + parts[i][len(segment):]
			}
		}
		return strings.Join(parts, "/")
	})
}
