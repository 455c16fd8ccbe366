package ledger

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// Token is a grant to read received events over HTTP, or to sign in to the console. Only the secret's hash is kept.
type Token struct {
	Name         string       `db:"name" json:"name"`
	Hash         string       `db:"hash" json:"-"`
	Owner        bool         `db:"sees_everything" json:"owner"`
	Repositories Repositories `db:"repositories" json:"repositories"`
	CreatedAt    Time         `db:"created_at" json:"created_at"`
	ExpiresAt    Time         `db:"expires_at" json:"expires_at,omitzero"`
	LastUsedAt   Time         `db:"last_used_at" json:"last_used_at,omitzero"`
	// Admin lets it sign in to the console, read payloads there, and act.
	Admin bool `db:"admin" json:"admin,omitempty"`
	// Viewer lets it sign in only to look. It reads no event.
	Viewer bool `db:"viewer" json:"viewer,omitempty"`
}

// Repositories is a list of OWNER/NAME and OWNER/*.
type Repositories []string

// Value implements driver.Valuer.
func (r Repositories) Value() (driver.Value, error) {
	if r == nil {
		r = Repositories{} // An empty list is stored as [], never as null.
	}
	return jsonValue(r)
}

// Scan implements sql.Scanner.
func (r *Repositories) Scan(column any) error { return scanJSON(column, r) }

const tokenColumns = `name, hash, sees_everything, repositories, created_at, expires_at, last_used_at, admin, viewer` //nolint:gosec // names of columns

// CreateToken stores a token, and returns false if its name is taken.
func (l *Ledger) CreateToken(ctx context.Context, t Token) (bool, error) {
	changed, err := l.db.Single(ctx).Count(`
		INSERT INTO hookmend_tokens (name, hash, sees_everything, repositories, created_at, expires_at, admin, viewer) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT DO NOTHING`,
		t.Name, t.Hash, t.Owner, t.Repositories, t.CreatedAt, t.ExpiresAt, t.Admin, t.Viewer)
	return changed > 0, err
}

// Tokens returns every token, by name.
func (l *Ledger) Tokens(ctx context.Context) ([]Token, error) {
	return sqldb.All[Token](l.db.Read(ctx), `SELECT `+tokenColumns+` FROM hookmend_tokens ORDER BY name`)
}

// Token returns the token with a hash, or the zero Token.
func (l *Ledger) Token(ctx context.Context, hash string) (Token, error) {
	return sqldb.First[Token](l.db.Read(ctx), `SELECT `+tokenColumns+` FROM hookmend_tokens WHERE hash = ?`, hash)
}

// RevokeToken deletes a token.
func (l *Ledger) RevokeToken(ctx context.Context, name string) error {
	deleted, err := l.db.Single(ctx).Count(`DELETE FROM hookmend_tokens WHERE name = ?`, name)
	if err == nil && deleted == 0 {
		return ErrNoSuchToken
	}
	return err
}

// GrantRepositories adds repositories to a token, and returns all that it has then. Two grants at once both hold.
func (l *Ledger) GrantRepositories(ctx context.Context, name string, repositories []string) (granted Repositories, err error) {
	err = l.db.Write(ctx, func(q sqldb.Querier) error {
		token, err := sqldb.First[Token](q, `SELECT `+tokenColumns+` FROM hookmend_tokens WHERE name = ?`+l.db.OnPostgres(` FOR UPDATE`), name)
		switch {
		case err != nil:
			return err
		case token.Name == "":
			return ErrNoSuchToken
		case token.Owner:
			return errors.New("that token already sees everything")
		case token.Viewer:
			return errors.New("a viewer's token reads no event: make another with hookmend token create NAME --repo OWNER/NAME")
		}
		granted = token.Repositories
		for _, repository := range repositories {
			if !slices.ContainsFunc(granted, func(other string) bool { return strings.EqualFold(other, repository) }) {
				granted = append(granted, repository)
			}
		}
		return q.Exec(`UPDATE hookmend_tokens SET repositories = ? WHERE name = ?`, granted, name)
	})
	return granted, err
}

// RecordTokenUse stores when a token was last used, unless the ledger may only be read.
func (l *Ledger) RecordTokenUse(ctx context.Context, hash string, now Time) error {
	err := l.db.Single(ctx).Exec(`UPDATE hookmend_tokens SET last_used_at = ? WHERE hash = ?`, now, hash)
	if sqldb.MayOnlyRead(err) {
		return nil
	}
	return err
}

// ErrNoSuchToken does not repeat the name, because someone may have given the token itself.
var ErrNoSuchToken = errors.New("no token has that name: see hookmend token list")

// HasExpired reports whether the token's time is over.
func (t Token) HasExpired(now Time) bool { return t.ExpiresAt != 0 && t.ExpiresAt <= now }

// wholeAccount ends the grant of all an account's repositories, as in acme/*.
const wholeAccount = "/*"

// Covers reports whether the token sees the events of a repository. Only the owner sees events that have none.
func (t Token) Covers(repository string) bool { return t.Owner || t.Repositories.Cover(repository) }

// Cover reports whether a repository is among them, by its name or with its whole account.
func (r Repositories) Cover(repository string) bool {
	account, _, hasAccount := strings.Cut(repository, "/")
	return repository != "" && slices.ContainsFunc(r, func(granted string) bool {
		grantedAccount, isWholeAccount := strings.CutSuffix(granted, wholeAccount)
		return strings.EqualFold(granted, repository) || isWholeAccount && hasAccount && strings.EqualFold(grantedAccount, account)
	})
}

// NewSecret returns a secret, and the hash that the ledger keeps of it. The secret is random, so a fast hash is enough.
func NewSecret() (secret, hash string) {
	secret = "hm_" + strings.ToLower(rand.Text()+rand.Text())
	return secret, HashOf(secret)
}

// HashOf returns what the ledger keeps of a secret.
func HashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// SessionLifetime is about one shift. Sessions are in the ledger, so every replica knows them.
const SessionLifetime = 12 * time.Hour

// StartSession signs a token in to the console, and returns the secret for the cookie.
func (l *Ledger) StartSession(ctx context.Context, token Token) (string, error) {
	session, hash := NewSecret()
	now := Now()
	if err := l.RecordTokenUse(ctx, token.Hash, now); err != nil {
		return "", err
	}
	return session, l.db.Write(ctx, func(q sqldb.Querier) error {
		if err := q.Exec(`DELETE FROM hookmend_sessions WHERE expires_at <= ?`, now); err != nil {
			return err
		}
		expiresAt := Earliest(now.Add(SessionLifetime), token.ExpiresAt)
		return q.Exec(`INSERT INTO hookmend_sessions (hash, token_hash, expires_at) VALUES (?, ?, ?)`, hash, token.Hash, expiresAt)
	})
}

// TokenOfSession returns the zero Token for a session that has ended, or whose token has been revoked.
func (l *Ledger) TokenOfSession(ctx context.Context, session string) (Token, error) {
	return sqldb.First[Token](l.db.Read(ctx), `
		SELECT `+tokenColumns+` FROM hookmend_tokens
		WHERE hash = (SELECT s.token_hash FROM hookmend_sessions s WHERE s.hash = ? AND s.expires_at > ?)`, HashOf(session), Now())
}

// EndSession signs a session out.
func (l *Ledger) EndSession(ctx context.Context, session string) error {
	return l.db.Single(ctx).Exec(`DELETE FROM hookmend_sessions WHERE hash = ?`, HashOf(session))
}
