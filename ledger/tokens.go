package ledger

import (
	"context"
	"database/sql/driver"

	"github.com/hookmend/hookmend/internal/base/sqldb"
)

// Token is a grant to read received events over HTTP. Only the secret's hash is kept.
type Token struct {
	Name         string       `db:"name" json:"name"`
	Hash         string       `db:"hash" json:"-"`
	Owner        bool         `db:"owner" json:"owner"`
	Repositories Repositories `db:"repositories" json:"repositories"`
	CreatedAt    Time         `db:"created_at" json:"created_at"`
}

// Repositories is a list of OWNER/NAME.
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

const tokenColumns = `name, hash, owner, repositories, created_at` //nolint:gosec // names of columns

// CreateToken stores a token, and returns false if its name is taken.
func (l *Ledger) CreateToken(ctx context.Context, t Token) (bool, error) {
	changed, err := l.db.Single(ctx).Count(`
		INSERT INTO hookmend_tokens (name, hash, owner, repositories, created_at) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
		t.Name, t.Hash, t.Owner, t.Repositories, t.CreatedAt)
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

// RevokeToken deletes a token, and returns false if there was none of that name.
func (l *Ledger) RevokeToken(ctx context.Context, name string) (bool, error) {
	changed, err := l.db.Single(ctx).Count(`DELETE FROM hookmend_tokens WHERE name = ?`, name)
	return changed > 0, err
}
