package httpsend

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/hookmend/hookmend/internal/text"
)

const (
	excerptLength = 200
	// searchedLength bounds the work on a large page. It is far beyond the excerpt, so that no secret in that is cut in two before it is found.
	searchedLength = 8000
	// shortestSecret keeps a part of a URL such as "v2" from being cut out of every word that has it.
	shortestSecret = 4
	// shortestPiece is higher, because the pieces of a header's value are often usual words.
	shortestPiece = 6
)

// word is a run of letters and digits that is too long to be in a secret by chance.
var word = regexp.MustCompile(`[[:alnum:]]{8,}`)

// Excerpt returns the start of an answer's body as one safe line.
// It leaves out URLs' paths, tokens, the secrets of the URL that gave the answer, and any others that are named.
func Excerpt(body []byte, from *url.URL, otherSecrets []string) string {
	secrets := secretsOf(from)
	for _, secret := range otherSecrets {
		secrets = append(secrets, formsOf(secret)...)
	}
	line := strings.Join(strings.Fields(text.Clean(string(body))), " ")
	// Tokens go first, since a secret's piece that is cut out of one would leave the rest unrecognized.
	line = text.WithoutTokens(text.Clip(line, searchedLength))
	// Longer ones go first, since one secret can contain another.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			line = strings.ReplaceAll(line, secret, text.Masked)
		}
	}
	return text.Clip(text.RedactAnswer(withoutFragments(line, secrets)), excerptLength)
}

// withoutFragments masks what is left of a secret that a page has cut short, or put in another case.
func withoutFragments(line string, secrets []string) string {
	random := strings.ToLower(strings.Join(slices.DeleteFunc(secrets, func(secret string) bool { return !text.MayBeSecret(secret) }), " "))
	if random == "" {
		return line
	}
	return word.ReplaceAllStringFunc(line, func(found string) string {
		if strings.Contains(random, strings.ToLower(found)) {
			return text.Masked
		}
		return found
	})
}

// formsOf returns what an answer may quote of a secret: all of it, what Basic authentication encodes, and each run of letters and digits.
// Those runs stay the same when a page escapes the secret, or quotes only one value of a cookie.
func formsOf(secret string) []string {
	forms := []string{secret}
	scheme, encoded, _ := strings.Cut(secret, " ")
	credentials, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err == nil && strings.EqualFold(scheme, "Basic") {
		user, password, _ := strings.Cut(string(credentials), ":")
		forms = append(forms, user, password)
	}
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for _, piece := range strings.FieldsFunc(strings.Join(forms, " "), isSeparator) {
		if len(piece) >= shortestPiece {
			forms = append(forms, piece)
		}
	}
	return forms
}

// secretsOf returns the parts of a URL that can be secret, both escaped and not. Error pages often quote them.
func secretsOf(u *url.URL) []string {
	secrets := strings.Split(u.Path+"/"+u.EscapedPath(), "/")
	secrets = append(secrets, strings.FieldsFunc(u.RawQuery, func(r rune) bool { return r == '&' || r == '=' })...)
	for _, values := range u.Query() {
		secrets = append(secrets, values...)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		basicAuth := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		secrets = append(secrets, u.User.Username(), password, basicAuth)
	}
	for _, secret := range slices.Clone(secrets) {
		if text.MayBeSecret(secret) {
			secrets = append(secrets, formsOf(secret)...)
		}
	}
	return secrets
}
