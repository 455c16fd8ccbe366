// Package dburl opens the databases that people name on the command line, for
// the ledger and for receipts alike. Its errors never quote a password.
package dburl

import (
	"errors"
	"net/url"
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
}

var (
	driverHost  = regexp.MustCompile(`tcp\(([^)]*)\)`)
	driverStyle = regexp.MustCompile(`^[\w.+-]{2,}:.*@|@tcp\(|(^|\s)(host|dbname|password|user)=`)
)

// Parse reads a database URL or the path of a SQLite file.
func Parse(raw string) (Location, error) {
	raw = strings.TrimSpace(raw)
	scheme, rest, isURL := strings.Cut(raw, "://")
	if !isURL {
		if driverStyle.MatchString(raw) {
			return Location{}, errors.New("write the database as a URL, such as postgres://USER:PASSWORD@HOST/DATABASE")
		}
		return sqliteFile(raw)
	}
	// SQLAlchemy and its like append their driver: mysql+pymysql.
	switch name, _, _ := strings.Cut(strings.ToLower(scheme), "+"); name {
	case "sqlite", "sqlite3", "file":
		return sqliteFile(rest)
	case "postgres", "postgresql":
		return server(Postgres, rest)
	case "mysql", "mysql2", "mariadb":
		return server(MySQL, driverHost.ReplaceAllString(rest, "$1"))
	}
	return Location{}, errors.New("unknown kind of database: use a postgres:// or mysql:// URL, or the path of a SQLite file")
}

func sqliteFile(path string) (Location, error) {
	if path == "" {
		return Location{}, errors.New("the path is empty")
	}
	path, err := filepath.Abs(path)
	return Location{Engine: SQLite, Path: path}, err
}

func server(engine Engine, rest string) (Location, error) {
	u, err := url.Parse(string(engine) + "://" + rest)
	misread := err != nil || strings.Contains(u.Path+u.Fragment, "@") || u.User == nil && u.Path == ""
	if at := strings.LastIndex(rest, "@"); misread && at >= 0 {
		// The password was pasted as it is, with its / ? # or % unescaped.
		if u, err = url.Parse(string(engine) + "://" + rest[at+1:]); err == nil {
			user, password, _ := strings.Cut(rest[:at], ":")
			u.User = url.UserPassword(user, password)
		}
	}
	if err != nil {
		return Location{}, errors.New("the URL is malformed: write " + string(engine) + "://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	return Location{Engine: engine, url: u}, nil
}

// String names the database without its credentials.
func (l Location) String() string {
	if l.Engine == SQLite {
		return l.Path
	}
	return text.URL(l.url.String())
}
