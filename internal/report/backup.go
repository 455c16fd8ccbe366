package report

import "github.com/hookmend/hookmend/ledger"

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
