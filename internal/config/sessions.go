package config

import (
	"crypto/sha256"
	"sync"

	"github.com/hookmend/hookmend/ghapi"
)

// Sessions gives each credential one ghapi.Session for the life of a process.
// Receivers that share a credential thereby share its limits. The zero value is ready to use.
type Sessions struct {
	mu       sync.Mutex
	bySecret map[[sha256.Size]byte]*ghapi.Session
}

func (s *Sessions) of(secret string) *ghapi.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bySecret == nil {
		s.bySecret = map[[sha256.Size]byte]*ghapi.Session{}
	}
	key := sha256.Sum256([]byte(secret))
	if s.bySecret[key] == nil {
		s.bySecret[key] = &ghapi.Session{}
	}
	return s.bySecret[key]
}
