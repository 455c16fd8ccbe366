package act

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"

	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

var tokenNameShape = regexp.MustCompile(`^[\w.-]*[\w-][\w.-]*$`)

// TokenRequest describes a token to create. It has either Repositories, or one of Owner and Admin.
type TokenRequest struct {
	Name         string
	Repositories []string    // as owner/name or owner/*
	Owner        bool        // it sees every event
	Admin        bool        // it also signs in to the console
	ExpiresAt    ledger.Time // zero for never
}

// CreatedToken is the result of CreateToken, and the only place where the secret can be seen.
type CreatedToken struct {
	ledger.Token
	Secret string `json:"token"`
}

// Tokens is the result of ListTokens.
type Tokens struct {
	Tokens []ledger.Token `json:"tokens"`
}

// GrantedToken is the result of GrantToken.
type GrantedToken struct {
	Name         string   `json:"name"`
	Repositories []string `json:"repositories"` // all that it sees now
}

// RevokedToken is the result of RevokeToken.
type RevokedToken struct {
	Name string `json:"revoked"`
}

// Validate needs no ledger, so a mistake can be reported before one is opened.
func (r TokenRequest) Validate() error {
	if (r.Owner || r.Admin) == (len(r.Repositories) > 0) {
		return usage.Errorf("say what it may see, in one way: --repo OWNER/NAME or --owner; --admin sees everything")
	}
	if !tokenNameShape.MatchString(r.Name) {
		return usage.Errorf("a token's name is letters, digits, dots and dashes")
	}
	return nil
}

// CreateToken makes a token for reading events over HTTP. The ledger keeps only its hash.
func CreateToken(ctx context.Context, l *ledger.Ledger, log *slog.Logger, request TokenRequest, now ledger.Time) (CreatedToken, error) {
	if err := request.Validate(); err != nil {
		return CreatedToken{}, err
	}
	secret, hash := ledger.NewSecret()
	token := ledger.Token{
		Name:         request.Name,
		Hash:         hash,
		Owner:        request.Owner || request.Admin,
		Repositories: view.ListOrEmpty(request.Repositories),
		CreatedAt:    now,
		ExpiresAt:    request.ExpiresAt,
		Admin:        request.Admin,
	}
	created, err := l.CreateToken(ctx, token)
	if err != nil {
		return CreatedToken{}, err
	}
	if !created {
		return CreatedToken{}, fmt.Errorf("a token named %s exists: revoke it, or choose another name", token.Name)
	}
	return CreatedToken{Token: token, Secret: secret}, nil
}

// ListTokens lists the tokens and what each may see.
func ListTokens(ctx context.Context, l *ledger.Ledger) (Tokens, error) {
	all, err := l.Tokens(ctx)
	return Tokens{Tokens: view.ListOrEmpty(all)}, err
}

// GrantToken lets a token see more repositories. Its secret stays the same.
func GrantToken(ctx context.Context, l *ledger.Ledger, log *slog.Logger, name string, repositories []string) (GrantedToken, error) {
	granted, err := l.GrantRepositories(ctx, name, repositories)
	return GrantedToken{Name: name, Repositories: granted}, err
}

// RevokeToken ends a token, and the streams that it has open.
func RevokeToken(ctx context.Context, l *ledger.Ledger, name string) (RevokedToken, error) {
	if err := l.RevokeToken(ctx, name); err != nil {
		return RevokedToken{}, err
	}
	return RevokedToken{Name: name}, nil
}
