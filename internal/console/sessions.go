package console

import (
	"context"
	"errors"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/inbox/tokens"
	"github.com/hookmend/hookmend/ledger"
)

// sessionLifetime is about one shift. Sessions are in the ledger, so every replica knows them.
const sessionLifetime = 12 * time.Hour

// startSession returns the secret for the cookie.
func startSession(ctx context.Context, l *ledger.Ledger, token tokens.Token) (string, error) {
	session, hash := tokens.NewSecret()
	now := ledger.Now()
	return session, sqldb.Of(l).Write(ctx, func(q sqldb.Querier) error {
		if err := q.Exec(`DELETE FROM hookmend_sessions WHERE expires_at <= ?`, now); err != nil {
			return err
		}
		if err := tokens.RecordUse(q.Joined(), l, token.Hash, now); err != nil {
			return err
		}
		expiresAt := ledger.Earliest(now.Add(sessionLifetime), token.ExpiresAt)
		return q.Exec(`INSERT INTO hookmend_sessions (hash, token_hash, expires_at) VALUES (?, ?, ?)`, hash, token.Hash, expiresAt)
	})
}

// tokenNameOfSession returns nothing for a session that has ended, or whose token has been revoked.
func tokenNameOfSession(ctx context.Context, l *ledger.Ledger, session string) (string, error) {
	name, err := sqldb.First[string](sqldb.Of(l).Read(ctx), `
		SELECT t.name FROM hookmend_sessions s JOIN hookmend_tokens t ON t.hash = s.token_hash
		WHERE s.hash = ? AND s.expires_at > ?`, tokens.HashOf(session), ledger.Now())
	if errors.Is(err, sqldb.ErrNewTable) {
		return "", nil
	}
	return name, err
}

func endSession(ctx context.Context, l *ledger.Ledger, session string) error {
	return sqldb.Of(l).Single(ctx).Exec(`DELETE FROM hookmend_sessions WHERE hash = ?`, tokens.HashOf(session))
}
