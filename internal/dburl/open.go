package dburl

import (
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite" // the SQLite driver
)

const (
	connectTimeout = 10 * time.Second
	// silenceTimeout ends a call to a server that has vanished without closing the connection.
	silenceTimeout = time.Minute
)

// Open returns a pool, without connecting. sqliteOptions is the driver's query string for a SQLite file.
func (l Location) Open(sqliteOptions string) (*sqlx.DB, error) {
	switch l.Engine {
	case Postgres:
		return l.openPostgres()
	case MySQL:
		return l.openMySQL()
	default:
		file := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(l.Path), "/"), RawQuery: sqliteOptions}
		return sqlx.Open(string(SQLite), file.String())
	}
}
