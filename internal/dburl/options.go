package dburl

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// option is one NAME=VALUE of a URL. Its value may be a secret, so errors quote only its name.
type option struct{ name, value string }

var (
	// secondQuery is what appending "?sslmode=require" to a URL that has options leaves behind.
	secondQuery = regexp.MustCompile(`\?(\w[\w-]*=)`)
	punctuation = strings.NewReplacer("_", "", "-", "", " ", "")
)

// fold gives one spelling to ssl-mode, ssl_mode, sslMode and "SSL Mode".
func fold(word string) string { return punctuation.Replace(strings.ToLower(word)) }

// options reads the URL's query. URL.Query would silently skip a pair that it cannot read.
func (l Location) options() ([]option, error) {
	query := secondQuery.ReplaceAllString(l.url.RawQuery, "&$1")
	var options []option
	for _, pair := range strings.FieldsFunc(query, func(r rune) bool { return r == '&' || r == ';' }) {
		escapedName, escapedValue, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(escapedName)
		value, valueErr := url.QueryUnescape(escapedValue)
		if nameErr != nil || valueErr != nil {
			return nil, errors.New("an option in the URL has a stray %: write it as %25")
		}
		if pair == name {
			value = "true" // as in ?ssl
		}
		if value != "" {
			options = append(options, option{name: name, value: value})
		}
	}
	return options, nil
}
