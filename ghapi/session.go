package ghapi

import (
	"crypto/sha256"
	"sync"
)

// Session is what a process that makes many runs keeps between them. The zero value is ready to use, and any credentials can share it.
//
// It keeps each installation's token until it expires. An ETag holds only for the token that got it,
// so with a new token every quiet hook costs quota. It also keeps what each credential has lately spent,
// so that runs which overlap or follow each other closely stay within GitHub's limits together.
type Session struct {
	mu       sync.Mutex
	accounts map[accountKey]*account
}

// accountKey names what GitHub sets limits for: a user, an App, or one of its installations.
type accountKey struct {
	api          string
	secret       [sha256.Size]byte // the digest of the token, or of the App's key
	app          string            // empty for a token
	installation int64
}

type account struct {
	token  tokenSlot
	limits limits
}

func (s *Session) account(key accountKey) *account {
	if s == nil {
		return &account{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accounts == nil {
		s.accounts = map[accountKey]*account{}
	}
	if s.accounts[key] == nil {
		s.accounts[key] = &account{}
	}
	return s.accounts[key]
}
