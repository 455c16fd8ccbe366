package dburl

import (
	"cmp"
	"database/sql"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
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

func (l Location) openPostgres() (*sqlx.DB, error) {
	config, err := pq.NewConfig(l.url.String())
	if err != nil {
		return nil, err
	}
	if !l.url.Query().Has("sslmode") && os.Getenv("PGSSLMODE") == "" {
		config.SSLMode = pq.SSLModePrefer // as psql does
	}
	// One round trip a statement, so that PgBouncer cannot split it between two servers.
	config.BinaryParameters = true
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.FallbackApplicationName = "hookmend"
	connector, err := pq.NewConnectorConfig(config)
	if err != nil {
		return nil, err
	}
	connector.Dialer(&dialer{})
	return sqlx.NewDb(sql.OpenDB(tidyConnector{connector}), string(Postgres)), nil
}

func (l Location) openMySQL() (*sqlx.DB, error) {
	config, query := mysql.NewConfig(), l.url.Query()
	config.User = l.url.User.Username()
	config.Passwd, _ = l.url.User.Password()
	config.Net, config.Addr = "tcp", net.JoinHostPort(l.url.Hostname(), cmp.Or(l.url.Port(), "3306"))
	if socket := query.Get("socket"); socket != "" {
		config.Net, config.Addr = "unix", socket
	}
	config.DBName = strings.Trim(l.url.Path, "/")
	config.Timeout, config.ReadTimeout = connectTimeout, silenceTimeout
	config.Logger = &mysql.NopLogger{}
	// Options other than TLS tune some other client, and mean nothing to one SELECT.
	switch mode := strings.ToLower(cmp.Or(query.Get("tls"), query.Get("ssl-mode"), query.Get("sslmode"), query.Get("sslMode"), query.Get("ssl"))); mode {
	case "", "preferred", "prefer":
		config.TLSConfig = "preferred"
	case "false", "disabled", "disable":
		config.TLSConfig = "false"
	case "required", "require", "skip-verify":
		config.TLSConfig = "skip-verify"
	default:
		config.TLSConfig = "true"
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, fmt.Errorf("read the URL: %w", err)
	}
	return sqlx.NewDb(sql.OpenDB(connector), string(MySQL)), nil
}
