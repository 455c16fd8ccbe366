package ledger

import (
	"context"
	"os"
)

// Verify checks that the ledger is whole, and can be written. It changes nothing.
func (l *Ledger) Verify(ctx context.Context) error {
	if err := l.db.Verify(ctx); err != nil {
		return err
	}
	if l.copyFolder == "" {
		return l.Ping(ctx)
	}
	// A temporary copy can always be written, so this tries the ledger's own file.
	file, err := os.OpenFile(l.name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return file.Close()
}
