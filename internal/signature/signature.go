// Package signature signs webhook bodies as GitHub does.
package signature

import (
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // older receivers still check X-Hub-Signature
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"net/http"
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
