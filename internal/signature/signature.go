// Package signature signs webhook bodies as GitHub does, and checks them.
package signature

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // older receivers still check X-Hub-Signature
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"net/http"
	"strings"
)

// Header carries the signature that is checked. The older SHA-1 header is written too, but never checked.
const Header = "X-Hub-Signature-256"

const sha1Header = "X-Hub-Signature"

// Of returns the value of Header for a body.
func Of(secret string, body []byte) string { return "sha256=" + hexHMAC(sha256.New, secret, body) }

// IsSigned reports whether either of GitHub's signature headers is present.
func IsSigned(header http.Header) bool {
	return len(header[Header]) > 0 || len(header[sha1Header]) > 0
}

// Verify reports whether any of the secrets gives the signature that a request has in Header.
func Verify(secrets []string, header http.Header, body []byte) bool {
	given := header.Get(Header)
	if given == "" {
		return false
	}
	verifier := NewVerifier(secrets, given)
	_, _ = verifier.Write(body) // a hash cannot fail
	return verifier.Valid()
}

// Sign sets both of GitHub's signature headers.
func Sign(header http.Header, secret string, body []byte) {
	header.Set(Header, Of(secret, body))
	header.Set(sha1Header, "sha1="+hexHMAC(sha1.New, secret, body))
}

func hexHMAC(algorithm func() hash.Hash, secret string, body []byte) string {
	mac := hmac.New(algorithm, []byte(secret))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

// Verifier checks a body, which is written to it, against any of several secrets.
type Verifier struct {
	macs    []hash.Hash
	claimed []byte
}

// NewVerifier returns a Verifier for the value of Header. If that is malformed, no body is valid.
func NewVerifier(secrets []string, value string) *Verifier {
	v := &Verifier{}
	if claimed, err := hex.DecodeString(strings.TrimPrefix(value, "sha256=")); err == nil {
		v.claimed = claimed
	}
	for _, secret := range secrets {
		v.macs = append(v.macs, hmac.New(sha256.New, []byte(secret)))
	}
	return v
}

func (v *Verifier) Write(p []byte) (int, error) {
	for _, mac := range v.macs {
		mac.Write(p)
	}
	return len(p), nil
}

// Valid reports whether any secret gives the claimed signature. It tries every secret, and compares in constant time.
func (v *Verifier) Valid() bool {
	valid := false
	for _, mac := range v.macs {
		if hmac.Equal(mac.Sum(nil), v.claimed) {
			valid = true
		}
	}
	return valid
}
