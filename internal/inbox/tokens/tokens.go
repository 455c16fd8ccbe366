// Package tokens stores the tokens that may read events, with when each expires and when it was last used.
package tokens

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/inbox/events"
	"github.com/hookmend/hookmend/ledger"
)

// ErrNoSuchName does not repeat the name, because someone may have given the token itself.
var ErrNoSuchName = errors.New("no token has that name: see hookmend token list")

// Token is a grant with its times. Zero is never.
type Token struct {
	ledger.Token
	ExpiresAt  ledger.Time `db:"expires_at" json:"expires_at,omitzero"`
	LastUsedAt ledger.Time `db:"last_used_at" json:"last_used_at,omitzero"`
	// Admin lets it sign in to the console.
	Admin bool `db:"admin" json:"admin,omitempty"`
}

// HasExpired reports whether the token's time is over.
func (t Token) HasExpired(now ledger.Time) bool { return t.ExpiresAt != 0 && t.ExpiresAt <= now }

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

// Create stores a token, and returns false if its name is taken.
func Create(ctx context.Context, l *ledger.Ledger, log *slog.Logger, token Token) (created bool, err error) {
	db := sqldb.Of(l)
	taken, err := sqldb.First[bool](db.Read(ctx), `SELECT TRUE FROM hookmend_tokens WHERE name = ?`, token.Name)
	if err != nil || taken {
		return false, err
	}
	if err := requireFormatFor(ctx, db, log, token); err != nil {
		return false, err
	}
	if token.ExpiresAt == 0 && !token.Admin {
		return l.CreateToken(ctx, token.Token)
	}
	err = db.Write(ctx, func(q sqldb.Querier) error {
		created, err = l.CreateToken(q.Joined(), token.Token)
		if err != nil || !created {
			return err
		}
		if token.Admin {
			if err := q.Exec(`INSERT INTO hookmend_admin_tokens (hash) VALUES (?)`, token.Hash); err != nil {
				return err
			}
		}
		return q.Exec(`INSERT INTO hookmend_token_times (hash, expires_at) VALUES (?, ?)`, token.Hash, token.ExpiresAt)
	})
	return created, err
}

// requireFormatFor keeps the first release away from a token that it would mishandle.
// It would accept an expired token for ever, and would pass over the events of acme/* without a word.
func requireFormatFor(ctx context.Context, db *sqldb.DB, log *slog.Logger, token Token) error {
	if token.Admin {
		return db.RequireNewFormat(ctx, log, "an admin token")
	}
	if token.ExpiresAt != 0 {
		return db.RequireNewFormat(ctx, log, "a token that expires")
	}
	for _, granted := range token.Repositories {
		if _, isWholeAccount := events.AccountOf(granted); isWholeAccount {
			return db.RequireNewFormat(ctx, log, "a token for all of an account's repositories")
		}
	}
	return nil
}

// Grant adds repositories to a token, and returns all that it has then.
func Grant(ctx context.Context, l *ledger.Ledger, log *slog.Logger, name string, repositories []string) ([]string, error) {
	db := sqldb.Of(l)
	token, err := sqldb.First[Token](db.Read(ctx), `SELECT name, owner FROM hookmend_tokens WHERE name = ?`, name)
	switch {
	case err != nil:
		return nil, err
	case token.Name == "":
		return nil, ErrNoSuchName
	case token.Owner:
		return nil, errors.New("that token already sees everything")
	}
	if err := requireFormatFor(ctx, db, log, Token{Token: ledger.Token{Repositories: repositories}}); err != nil {
		return nil, err
	}
	return addRepositories(ctx, db, name, repositories)
}

// addRepositories reads and writes in one transaction, so that two grants at once both hold.
func addRepositories(ctx context.Context, db *sqldb.DB, name string, repositories []string) (granted ledger.Repositories, err error) {
	err = db.Write(ctx, func(q sqldb.Querier) error {
		token, err := sqldb.First[Token](q, `SELECT name, repositories FROM hookmend_tokens WHERE name = ?`+db.OnPostgres(` FOR UPDATE`), name)
		if err != nil {
			return err
		}
		if token.Name == "" {
			return ErrNoSuchName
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

// Revoke deletes a token.
func Revoke(ctx context.Context, l *ledger.Ledger, name string) error {
	revoked, err := l.RevokeToken(ctx, name)
	if err != nil {
		return err
	}
	if !revoked {
		return ErrNoSuchName
	}
	for _, table := range []string{"hookmend_token_times", "hookmend_admin_tokens"} {
		err := sqldb.Of(l).Single(ctx).Exec(`DELETE FROM ` + table + ` WHERE hash NOT IN (SELECT hash FROM hookmend_tokens)`)
		if err != nil && !errors.Is(err, sqldb.ErrNewTable) {
			return err
		}
	}
	return nil
}

// List returns every token, by name.
func List(ctx context.Context, l *ledger.Ledger) ([]Token, error) {
	return find(sqldb.Of(l).Read(ctx), `ORDER BY name`)
}

// ByHash returns the token with a hash, or the zero Token.
func ByHash(ctx context.Context, l *ledger.Ledger, hash string) (Token, error) {
	found, err := find(sqldb.Of(l).Read(ctx), `WHERE hash = ?`, hash)
	if len(found) == 0 {
		return Token{}, err
	}
	return found[0], err
}

func find(q sqldb.Querier, clause string, args ...any) ([]Token, error) {
	found, err := sqldb.All[Token](q, `
		SELECT name, hash, owner, repositories, created_at, COALESCE(expires_at, 0) AS expires_at, COALESCE(last_used_at, 0) AS last_used_at,
			hash IN (SELECT hash FROM hookmend_admin_tokens) AS admin
		FROM hookmend_tokens LEFT JOIN hookmend_token_times USING (hash) `+clause, args...)
	if !errors.Is(err, sqldb.ErrNewTable) {
		return found, err
	}
	// This database user has only the first release's tables. That is enough while the ledger has the first format, in which no token expires.
	format, formatErr := sqldb.First[int64](q, `SELECT max(version_id) FROM hookmend_migrations`)
	if formatErr != nil || format > 1 {
		return nil, err
	}
	return sqldb.All[Token](q, `SELECT name, hash, owner, repositories, created_at FROM hookmend_tokens `+clause, args...)
}

// RecordUse stores when a token was last used.
func RecordUse(ctx context.Context, l *ledger.Ledger, hash string, now ledger.Time) error {
	return sqldb.Of(l).Single(ctx).Exec(`
		INSERT INTO hookmend_token_times (hash, last_used_at) VALUES (?, ?)
		ON CONFLICT (hash) DO UPDATE SET last_used_at = excluded.last_used_at`, hash, now)
}
