package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ledger"
)

var (
	errRevoked = refusal{status: http.StatusUnauthorized, message: "the token is missing, wrong or revoked: hookmend token create makes one"}
	// errGrantChanged ends a stream, so that its client asks again and also gets the repository that was added.
	errGrantChanged = errors.New("the token's repositories have changed")
)

func expiredRefusal(token ledger.Token) refusal {
	message := fmt.Sprintf("the token expired at %s: hookmend token create makes a new one", token.ExpiresAt.UTC().Format(time.RFC3339))
	return refusal{status: http.StatusUnauthorized, message: message}
}

// authenticate returns what the token in a request's Authorization header may read.
func (s server) authenticate(ctx context.Context, r *http.Request) (ledger.Token, error) {
	_, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return s.useToken(ctx, ledger.HashOf(secret))
}

// useToken returns a refusal unless the token is good now.
func (s server) useToken(ctx context.Context, hash string) (ledger.Token, error) {
	token, err := s.ledger.Token(ctx, hash)
	switch {
	case err != nil:
		return token, err
	case token.Name == "":
		return token, errRevoked
	case token.HasExpired(ledger.Now()):
		return token, expiredRefusal(token)
	}
	s.uses.record(token)
	return token, nil
}

// checkNotRevoked returns a refusal if the token has been revoked, or has expired, since the request began.
func (s server) checkNotRevoked(ctx context.Context, r request) error {
	_, err := s.useToken(ctx, r.token.Hash)
	return err
}

// checkSameGrant is checkNotRevoked, and also returns errGrantChanged.
func (s server) checkSameGrant(ctx context.Context, r request) error {
	token, err := s.useToken(ctx, r.token.Hash)
	if err == nil && !slices.Equal(token.Repositories, r.token.Repositories) {
		return errGrantChanged
	}
	return err
}
