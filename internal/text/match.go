package text

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the one of choices, which must not be empty, that is most like a mistyped word.
func Nearest(word string, choices []string) string {
	word = strings.ToLower(Clip(word, 100))
	return slices.MinFunc(choices, func(a, b string) int {
		return levenshtein.ComputeDistance(word, a) - levenshtein.ComputeDistance(word, b)
	})
}

// IsUnderURL reports whether address is prefix or lies below it. It matches whole path segments,
// so /github does not take in somebody's /github-bot.
func IsUnderURL(address string, prefix *url.URL) bool {
	u, err := url.Parse(address)
	return err == nil && origin(u) == origin(prefix) && strings.HasPrefix(u.Path+"/", strings.TrimRight(prefix.Path, "/")+"/")
}

func origin(u *url.URL) string {
	usualPort := "443"
	if u.Scheme == "http" {
		usualPort = "80"
	}
	return u.Scheme + "://" + strings.ToLower(u.Hostname()) + ":" + cmp.Or(u.Port(), usualPort)
}
