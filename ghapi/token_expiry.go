package ghapi

import (
	"net/http"
	"strings"
	"time"
)

// ExpiryWarning is how long before a token expires somebody is told.
const ExpiryWarning = 7 * 24 * time.Hour

// TokenExpiry is what GitHub has said of the end of a credential.
type TokenExpiry struct {
	IsKnown bool      // GitHub has accepted the credential
	At      time.Time // zero if it has no end, or is an App's, which is renewed without a person
}

// IsNear reports whether the token has less than a week left.
func (e TokenExpiry) IsNear(now time.Time) bool {
	return !e.At.IsZero() && e.At.Sub(now) < ExpiryWarning
}

// TokenExpiry returns what the calls so far have shown.
func (c *Credentials) TokenExpiry() TokenExpiry {
	if c.app != nil {
		return TokenExpiry{IsKnown: true}
	}
	if expiry := c.own.transport.tokenExpiry.Load(); expiry != nil {
		return *expiry
	}
	return TokenExpiry{}
}

func (t *transport) noteTokenExpiry(resp *http.Response) {
	token, isToken := t.auth.(tokenAuth)
	if !isToken || resp.StatusCode/100 != 2 && resp.StatusCode != http.StatusNotModified {
		return
	}
	at := parseTokenExpiry(resp.Header)
	isOfAnApp := strings.HasPrefix(string(token), "ghs_")
	if at.IsZero() || isOfAnApp {
		t.tokenExpiry.CompareAndSwap(nil, &TokenExpiry{IsKnown: true}) // not every answer need have the header
		return
	}
	t.tokenExpiry.Store(&TokenExpiry{IsKnown: true, At: at})
}

// parseTokenExpiry takes the zone as UTC or as an offset.
func parseTokenExpiry(header http.Header) time.Time {
	for _, layout := range []string{"2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05 MST", time.RFC3339} {
		if at, err := time.Parse(layout, header.Get("GitHub-Authentication-Token-Expiration")); err == nil {
			return at
		}
	}
	return time.Time{}
}
