package dburl

import (
	"cmp"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

var postgresModes = map[tlsMode]pq.SSLMode{
	tlsOff: pq.SSLModeDisable, tlsAllowed: pq.SSLModeAllow, tlsPreferred: pq.SSLModePrefer,
	tlsRequired: pq.SSLModeRequire, tlsVerifyCA: pq.SSLModeVerifyCA, tlsVerifyFull: pq.SSLModeVerifyFull,
}

// oneWordOptions are the options of lib/pq, and the settings of the server, whose names have no _ or dot.
// Any other such name, as in JDBC's tcpKeepAlive or Rails's pool, belongs to another client.
var oneWordOptions = []string{
	"host", "hostaddr", "port", "dbname", "database", "user", "password", "passfile", "service", "options", "krbsrvname", "krbspn",
	"datestyle", "intervalstyle", "timezone", "tz", "role", "jit", "geqo", "xmlbinary", "xmloption",
}

// clientOption matches the names with a _ that tune the pool or the caches of another client.
var clientOption = regexp.MustCompile(`^(` +
	`pool_.*|.*_pool|.*_pool_size|keepalives_.*|conn_.*|connection_.*|socket_.*|queue_.*|` +
	`(max|min)_(idle_.*|open_.*|conns?|connections?(_lifetime)?|lifetime|overflow|size|cached_statement_lifetime)|` +
	`(checkout|idle|query|command|read|write|acquire|login)_timeout|.*(statement|description)_cache_(size|capacity|mode|limit)|` +
	`prepared?_.*|prefer_simple_protocol|default_query_exec_mode|reaping_frequency|advisory_locks|statement_limit|min_messages|` +
	`atomic_requests|disable_server_side_cursors|server_side_binding|server_version|fetch_types|async_fallback` +
	`)$`)

func (l Location) openPostgres() (*sqlx.DB, error) {
	config, err := l.postgresConfig()
	if err != nil {
		return nil, err
	}
	// One round trip a statement, so that PgBouncer cannot split it between two servers.
	config.BinaryParameters = true
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.ApplicationName = cmp.Or(config.ApplicationName, "hookmend")
	if l.ledger && len(config.Multi) > 0 {
		config.TargetSessionAttrs = cmp.Or(config.TargetSessionAttrs, pq.TargetSessionAttrsPrimary)
	}
	connector, err := pq.NewConnectorConfig(config)
	if err != nil {
		return nil, err
	}
	connector.Dialer(&dialer{patient: l.patient})
	return sqlx.NewDb(sql.OpenDB(&postgresConnector{Connector: connector, ledger: l.ledger}), string(Postgres)), nil
}

func (l Location) postgresConfig() (pq.Config, error) {
	options, err := l.options()
	if err != nil {
		return pq.Config{}, err
	}
	query := hostsAndPorts(l.url.Host)
	var foreign []option
	for _, o := range options {
		if isDriverTLS(o) {
			query.Set(o.name, o.value)
		} else {
			foreign = append(foreign, o)
		}
	}
	request, others, err := readTLS(foreign)
	if err != nil {
		return pq.Config{}, err
	}
	if request.mode != tlsUnset {
		query.Set("sslmode", string(postgresModes[request.mode]))
	}
	for _, o := range others {
		translate(o, query)
	}
	translated := url.URL{Scheme: string(Postgres), User: l.url.User, Path: cmp.Or(l.url.Path, "/"), RawQuery: query.Encode()}
	config, err := pq.NewConfig(translated.String())
	if err != nil {
		return pq.Config{}, err
	}
	err = request.applyTo(&config)
	return config, err
}

// isDriverTLS reports whether an option is one that lib/pq or the server honours as it stands.
func isDriverTLS(o option) bool {
	registered := o.name == "sslmode" && strings.HasPrefix(o.value, "pqgo-")
	return registered || slices.Contains([]string{"sslsni", "sslinline", "sslnegotiation", "password_encryption"}, o.name)
}

// hostsAndPorts turns HOST:PORT,HOST:PORT into options, the only form in which lib/pq reads a list.
func hostsAndPorts(list string) url.Values {
	var hosts, ports []string
	for address := range strings.SplitSeq(list, ",") {
		parsed := url.URL{Host: address}
		hosts = append(hosts, parsed.Hostname())
		ports = append(ports, parsed.Port())
	}
	query := url.Values{"host": {strings.Join(hosts, ",")}}
	if last := ports[len(ports)-1]; strings.Join(ports, "") != "" {
		for i := range ports {
			ports[i] = cmp.Or(ports[i], last, "5432")
		}
		query.Set("port", strings.Join(ports, ","))
	}
	return query
}

// translate adds an option to a query in lib/pq's words, unless it only tunes another client.
// lib/pq hands a name that it does not know to the server, which takes it as a setting or refuses it by name.
func translate(o option, query url.Values) {
	name := strings.ToLower(o.name)
	switch fold(name) {
	case "schema":
		// public is on the default path already, and PgBouncer refuses a connection that sets one.
		if o.value != "public" {
			query.Set("search_path", pq.QuoteIdentifier(o.value))
		}
	case "currentschema", "schemasearchpath", "searchpath":
		if o.value != "public" || name == "search_path" {
			query.Set("search_path", o.value)
		}
	case "applicationname":
		query.Set("application_name", o.value)
	case "username":
		query.Set("user", o.value)
	case "tcpusertimeout":
	default:
		isSetting := strings.ContainsAny(name, "_.") && !clientOption.MatchString(name)
		if isSetting || slices.Contains(oneWordOptions, name) {
			query.Set(name, o.value)
		}
	}
}

// applyTo puts the URL's TLS options over those that lib/pq took from variables and the service file.
// Left to itself, lib/pq would let the service file win, and would skip a certificate file that is missing.
func (r *tlsRequest) applyTo(config *pq.Config) error {
	if r.prisma {
		r.takeCertAsCA()
	}
	r.ca = cmp.Or(r.ca, config.SSLRootCert)
	r.cert = cmp.Or(r.cert, config.SSLCert)
	r.key = cmp.Or(r.key, config.SSLKey)
	// lib/pq looks for these two variables under other names.
	r.minVersion = cmp.Or(r.minVersion, tlsVersion.FindString(string(config.SSLMinProtocolVersion)+os.Getenv("PGSSLMINPROTOCOLVERSION")))
	r.maxVersion = cmp.Or(r.maxVersion, tlsVersion.FindString(string(config.SSLMaxProtocolVersion)+os.Getenv("PGSSLMAXPROTOCOLVERSION")))
	if config.SSLNegotiation == pq.SSLNegotiationDirect {
		r.least = max(r.least, tlsRequired)
	}

	onSocket := (filepath.IsAbs(config.Host) || strings.HasPrefix(config.Host, "@")) && !config.Hostaddr.IsValid() && len(config.Multi) == 0
	if onSocket || strings.HasPrefix(string(config.SSLMode), "pqgo-") {
		return nil // a Unix socket has no TLS, and a Go program that registers its own settings has said it all
	}
	mode := r.resolve(tlsModes[fold(string(config.SSLMode))])
	config.SSLMode = postgresModes[mode]
	config.SSLRootCert, config.SSLCert, config.SSLKey = r.ca, r.cert, r.key
	if r.minVersion != "" {
		config.SSLMinProtocolVersion = pq.SSLProtocolVersion("TLSv" + r.minVersion)
	}
	if r.maxVersion != "" {
		config.SSLMaxProtocolVersion = pq.SSLProtocolVersion("TLSv" + r.maxVersion)
	}
	if r.cert != "" && mode >= tlsRequired && !config.SSLInline {
		if _, err := os.Stat(r.cert); err != nil {
			return fmt.Errorf("read the client's certificate: %w", err)
		}
	}
	return nil
}
