package report

import (
	"cmp"
	"strings"

	"github.com/hookmend/hookmend/internal/act"
	"github.com/hookmend/hookmend/ledger"
)

// Backup renders the result of backup.
type Backup ledger.Backup

// Text writes one line.
func (b Backup) Text(p *Page) {
	p.Line("Copied the ledger %s to %s (%.1f MB).", b.Ledger, b.File, float64(b.Bytes)/1e6)
}

// Upgrade renders the result of migrate.
type Upgrade ledger.Upgrade

// Text writes one line.
func (u Upgrade) Text(p *Page) {
	switch u.From {
	case 0:
		p.Line("Created the ledger %s, in format %d.", u.Ledger, u.To)
	case u.To:
		p.Line("The ledger %s already has format %d.", u.Ledger, u.To)
	default:
		p.Line("Migrated the ledger %s from format %d to %d.", u.Ledger, u.From, u.To)
	}
}

// CreatedToken renders the result of token create.
type CreatedToken act.CreatedToken

// Text writes the secret alone, so that it can be redirected to a file.
func (c CreatedToken) Text(p *Page) { p.Line("%s", c.Secret) }

// Tokens renders the result of token list.
type Tokens struct {
	Tokens []ledger.Token `json:"tokens"`
}

// Text writes a table.
func (t Tokens) Text(p *Page) {
	p.Row("NAME", "CREATED", "EXPIRES", "LAST USED", "SEES")
	for _, token := range t.Tokens {
		expires := timeOr(token.ExpiresAt, "never")
		if token.HasExpired(p.Now) {
			expires += " (expired)"
		}
		sees := cmp.Or(strings.Join(token.Repositories, ", "), "everything")
		if token.Admin {
			sees += ", and may act in the console"
		}
		if token.Viewer {
			sees = "the console's pages, and no event"
		}
		p.Row(token.Name, token.CreatedAt.String(), expires, timeOr(token.LastUsedAt, "-"), sees)
	}
}

func timeOr(t ledger.Time, ifZero string) string {
	if t == 0 {
		return ifZero
	}
	return t.String()
}

// GrantedToken renders the result of token grant.
type GrantedToken struct {
	Name         string   `json:"name"`
	Repositories []string `json:"repositories"` // all that it sees now
}

// Text writes one line.
func (g GrantedToken) Text(p *Page) {
	p.Line("%s sees %s.", g.Name, strings.Join(g.Repositories, ", "))
}

// RevokedToken renders the result of token revoke.
type RevokedToken struct {
	Name string `json:"revoked"`
}

// Text writes one line.
func (r RevokedToken) Text(p *Page) { p.Line("Revoked %s.", r.Name) }
