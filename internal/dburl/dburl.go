// Package dburl opens the databases that people name on the command line, for
// the ledger and for receipts alike. Its errors never quote a password.
//
// People paste their application's own URL, so it reads the options of other
// clients too. A TLS option is either honoured or an error.
package dburl

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hookmend/hookmend/internal/text"
)

// Engine is a kind of database. Its value is the name of its driver.
type Engine string

// The engines that a location can name.
const (
	SQLite   Engine = "sqlite"
	Postgres Engine = "postgres"
	MySQL    Engine = "mysql"
)

// Location is where a database is.
type Location struct {
	Engine Engine
	Path   string // of a SQLite file; absolute
	url    *url.URL
	ledger bool
	// patient lets a statement run for as long as it needs.
	patient bool
}

var (
	driverHost = regexp.MustCompile(`tcp\(([^)]*)\)`)
	// connectionString matches what is neither a URL nor a path: the forms of Go's MySQL driver, libpq, PDO and .NET.
	connectionString = regexp.MustCompile(`(?i)^[\w.+-]{2,}:.*@|@tcp\(|(^|[\s;:])(host|server|data source|dbname|database|password|pwd|user)\s*=`)
	sqliteScheme     = regexp.MustCompile(`(?i)^(jdbc:)?(sqlite3?|file)(\+\w+)?:(file:)?`)
)

// Parse reads a database URL or the path of a SQLite file.
func Parse(raw string) (Location, error) { return ParseIn("", raw) }

// ParseIn is Parse with a relative path taken from a folder, and not from the working directory.
func ParseIn(folder, raw string) (Location, error) {
	raw = unquote(strings.TrimSpace(raw))
	if scheme := sqliteScheme.FindString(raw); scheme != "" {
		return sqliteURL(folder, raw, raw[len(scheme):])
	}
	scheme, rest, isURL := strings.Cut(raw, "://")
	if !isURL {
		if connectionString.MatchString(raw) {
			return Location{}, errors.New("write the database as a URL, such as postgres:// and then USER:PASSWORD@HOST/DATABASE")
		}
		return sqliteFile(folder, raw)
	}
	// Java puts jdbc: first. SQLAlchemy and its like append their driver, as in mysql+pymysql.
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(scheme), "jdbc:"), "+")
	switch name {
	case "postgres", "postgresql", "postgis", "pgsql", "psql", "pg":
		return server(Postgres, rest)
	case "mysql", "mysql2", "mysqlgis", "mariadb", "trilogy":
		return server(MySQL, driverHost.ReplaceAllString(rest, "$1"))
	}
	return Location{}, errors.New("unknown kind of database: use a postgres:// or mysql:// URL, or the path of a SQLite file")
}

// unquote removes the quotes that come along when a URL is copied from a .env file.
func unquote(raw string) string {
	for _, quote := range []string{`"`, `'`} {
		if len(raw) > 1 && strings.HasPrefix(raw, quote) && strings.HasSuffix(raw, quote) && strings.Contains(raw, ":") {
			return raw[1 : len(raw)-1]
		}
	}
	return raw
}

// sqliteURL finds the file that a URL names. Clients disagree about sqlite:///app.db, which
// is absolute for some and relative for others, so the first reading that exists wins.
func sqliteURL(folder, raw, afterScheme string) (Location, error) {
	literal, hasSlashes := strings.CutPrefix(afterScheme, "//")
	path, _, _ := strings.Cut(literal, "?")
	if unescaped, err := url.PathUnescape(path); err == nil {
		path = unescaped
	}
	if strings.HasPrefix(path, "/./") || strings.HasPrefix(path, "/../") {
		path = path[1:]
	}
	// The first release took the text literally, and a ledger that it created there must still be found.
	readings := []string{raw, path}
	if hasSlashes {
		readings = []string{literal, path, strings.TrimPrefix(path, "localhost")}
	}
	if hasSlashes && !strings.HasPrefix(raw, "file:") {
		readings = append(readings, strings.TrimPrefix(path, "/"))
	}
	for _, reading := range readings {
		if _, err := os.Stat(inFolder(folder, reading)); err == nil {
			return sqliteFile(folder, reading)
		}
	}
	return sqliteFile(folder, path)
}

func inFolder(folder, path string) string {
	if folder == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}

func sqliteFile(folder, path string) (Location, error) {
	if path == "" {
		return Location{}, errors.New("the path is empty")
	}
	path, err := filepath.Abs(inFolder(folder, path))
	return Location{Engine: SQLite, Path: path}, err
}

func server(engine Engine, rest string) (Location, error) {
	u, err := url.Parse(string(engine) + "://" + rest)
	misread := err != nil || strings.Contains(u.Path+u.Fragment, "@") || u.User == nil && u.Path == ""
	if at := strings.LastIndex(rest, "@"); misread && at >= 0 {
		// The password was pasted as it is, with its / ? # or % unescaped.
		u, err = url.Parse(string(engine) + "://" + rest[at+1:])
		if err == nil {
			user, password, _ := strings.Cut(rest[:at], ":")
			u.User = url.UserPassword(user, password)
		}
	}
	// Options after a # or in the database's name would go unread, and one of them may ask for TLS.
	if err != nil || strings.Contains(u.Path+u.Fragment, "=") {
		return Location{}, errors.New("the URL is malformed: write " + string(engine) + "://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE&NAME=VALUE")
	}
	return Location{Engine: engine, url: u}, nil
}

// AsLedger returns the location for a pool that writes. On PostgreSQL such a pool
// picks the primary among several hosts, and the server cuts off a transaction that it leaves idle.
func (l Location) AsLedger() Location {
	l.ledger = true
	return l
}

// Patient returns the location for statements that may take minutes, such as building an index.
// Only TCP's keep-alives then notice a PostgreSQL server that has vanished.
func (l Location) Patient() Location {
	l.patient = true
	return l
}

// IsEmptyFile reports whether a SQLite file exists and has no content. SQLite would take it for a new database.
func (l Location) IsEmptyFile() bool {
	file, err := os.Stat(l.Path)
	return err == nil && file.Mode().IsRegular() && file.Size() == 0
}

// String names the database without its credentials.
func (l Location) String() string {
	if l.Engine == SQLite {
		return l.Path
	}
	return text.WithoutCredentials(l.url.String())
}
