package ledger

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/hookmend/hookmend/internal/dburl"
)

// Markers keeps a few named times outside a ledger, for when that cannot be written. Processes on one machine share them.
// Each is an empty file, which even a full disk has room for: beside a SQLite ledger, or else in the temporary folder.
type Markers struct {
	ledgerID string
	folders  []string
	unsaved  sync.Map // the Time of each name that no folder would take
}

// MarkersOf returns the markers of the ledger at a location, which need not open.
func MarkersOf(where dburl.Location) *Markers {
	name := where.String()
	folders := []string{os.TempDir()}
	if where.Engine == dburl.SQLite {
		if absolute, err := filepath.Abs(where.Path); err == nil {
			name = absolute
		}
		folders = []string{filepath.Dir(name), os.TempDir()}
	}
	return &Markers{ledgerID: shortDigest(name), folders: folders}
}

// LedgerID is the same for every process that names the ledger in the same way.
func (m *Markers) LedgerID() string { return m.ledgerID }

func shortDigest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return fmt.Sprintf("%x", sum[:8])
}

// paths keeps a name, which may hold a secret, out of the files' own.
func (m *Markers) paths(name string) (paths []string) {
	for _, folder := range m.folders {
		paths = append(paths, filepath.Join(folder, ".hookmend-alert-"+shortDigest(m.ledgerID+name)))
	}
	return paths
}

// Time returns when a marker was last set, or zero if it is not.
func (m *Markers) Time(name string) Time {
	stored, _ := m.unsaved.Load(name)
	at, _ := stored.(Time)
	for _, path := range m.paths(name) {
		if file, err := os.Lstat(path); err == nil {
			at = max(at, At(file.ModTime()))
		}
	}
	return at
}

// Set sets a marker. Of several processes, only one is told that it is new.
func (m *Markers) Set(name string, now Time) (isNew bool) {
	isNew = m.Time(name) == 0
	for _, path := range m.paths(name) {
		if isNew {
			file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
			isNew = !os.IsExist(err)
			if err == nil {
				_ = file.Close() // nothing was written
			}
		}
		if os.Chtimes(path, now.UTC(), now.UTC()) == nil {
			return isNew
		}
	}
	m.unsaved.Store(name, now)
	return isNew
}

// Clear removes a marker. Of several processes, only one is told that it was set.
func (m *Markers) Clear(name string) (wasSet bool) {
	_, wasSet = m.unsaved.LoadAndDelete(name)
	for _, path := range m.paths(name) {
		wasSet = os.Remove(path) == nil || wasSet
	}
	return wasSet
}
