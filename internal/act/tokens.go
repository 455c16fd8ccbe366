package act

import (
	"context"
	"fmt"
	"regexp"

	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
)

var tokenNameShape = regexp.MustCompile(`^[\w.-]*[\w-][\w.-]*$`)

// TokenRequest describes a token to create. It has Repositories, or is a Viewer, or else an Owner or Admin.
type TokenRequest struct {
	Name         string
	Repositories []string    // as owner/name or owner/*
	Owner        bool        // it sees every event
	Admin        bool        // it also signs in to the console
	Viewer       bool        // it only signs in to the console, to look
	ExpiresAt    ledger.Time // zero for never
}

// CreatedToken is the result of Create, and the only place where the secret can be seen.
type CreatedToken struct {
	ledger.Token
	Secret string `json:"token"`
}

// Validate needs no ledger, so a mistake can be reported before one is opened.
func (r TokenRequest) Validate() error {
	seesAll, seesSome := r.Owner || r.Admin, len(r.Repositories) > 0
	if r.Viewer && (seesAll || seesSome) {
		return usage.Errorf("--viewer reads no event, so it does not go with --repo, --owner or --admin")
	}
	if !r.Viewer && seesAll == seesSome {
		return usage.Errorf("say what it may see, in one way: --repo OWNER/NAME or --owner; --admin sees everything, and --viewer only the console's pages")
	}
	if !tokenNameShape.MatchString(r.Name) {
		return usage.Errorf("a token's name is letters, digits, dots and dashes")
	}
	return nil
}

// Create makes a token. The ledger keeps only its hash.
func (r TokenRequest) Create(ctx context.Context, l *ledger.Ledger, now ledger.Time) (CreatedToken, error) {
	if err := r.Validate(); err != nil {
		return CreatedToken{}, err
	}
	secret, hash := ledger.NewSecret()
	token := ledger.Token{
		Name:         r.Name,
		Hash:         hash,
		Owner:        r.Owner || r.Admin,
		Repositories: view.ListOrEmpty(r.Repositories),
		CreatedAt:    now,
		ExpiresAt:    r.ExpiresAt,
		Admin:        r.Admin,
		Viewer:       r.Viewer,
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
