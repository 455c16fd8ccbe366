package report

import "github.com/hookmend/hookmend/internal/backup"

// Backup renders the result of backup.
type Backup backup.Result

// Text writes one line.
func (b Backup) Text(p *Page) {
	p.Line("Copied the ledger %s to %s (%.1f MB).", b.Ledger, b.File, float64(b.Bytes)/1e6)
}
