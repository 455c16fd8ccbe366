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

// Header carries the signature that is checked. Its SHA-1 twin is written, and never trusted.
const Header = "X-Hub-Signature-256"

// Of returns the value of Header for a body.
func Of(secret string, body []byte) string { return "sha256=" + sum(sha256.New, secret, body) }

// Sign sets both of GitHub's signature headers.
func Sign(header http.Header, secret string, body []byte) {
	header.Set(Header, Of(secret, body))
	header.Set("X-Hub-Signature", "sha1="+sum(sha1.New, secret, body))
}

func sum(algorithm func() hash.Hash, secret string, body []byte) string {
	mac := hmac.New(algorithm, []byte(secret))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

// Verifier checks a body, which is written to it, against any of several secrets.
type Verifier struct {
	macs    []hash.Hash
	claimed []byte
}

// NewVerifier returns a Verifier for the value of Header.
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

// Valid compares in constant time.
func (v *Verifier) Valid() (valid bool) {
	for _, mac := range v.macs {
		valid = hmac.Equal(mac.Sum(nil), v.claimed) || valid
	}
	return valid
}
