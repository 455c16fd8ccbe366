// Package migrations holds the ledger's schema as forward-only SQL, one folder
// for each database. A released migration is never edited; a change is a new file in both folders.
package migrations

import "embed"

// FS holds the folders sqlite and postgres.
//
//go:embed sqlite postgres
var FS embed.FS
