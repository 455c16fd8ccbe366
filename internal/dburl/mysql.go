package dburl

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/jmoiron/sqlx"
)

var tlsVersions = map[string]uint16{"1.0": tls.VersionTLS10, "1.1": tls.VersionTLS11, "1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}

func (l Location) openMySQL() (*sqlx.DB, error) {
	options, err := l.options()
	if err != nil {
		return nil, err
	}
	request, others, err := readTLS(options)
	if err != nil {
		return nil, err
	}
	config := mysql.NewConfig()
	config.User = l.url.User.Username()
	config.Passwd, _ = l.url.User.Password()
	config.Net, config.Addr = "tcp", net.JoinHostPort(l.url.Hostname(), cmp.Or(l.url.Port(), "3306"))
	config.DBName = strings.Trim(l.url.Path, "/")
	config.Timeout, config.ReadTimeout = connectTimeout, silenceTimeout
	config.Logger = &mysql.NopLogger{}
	// Any other option tunes some other client, and means nothing to one SELECT.
	for _, o := range others {
		switch fold(o.name) {
		case "socket", "unixsocket", "socketpath":
			config.Net, config.Addr = "unix", o.value
		case "user":
			config.User = cmp.Or(config.User, o.value)
		case "password":
			config.Passwd = cmp.Or(config.Passwd, o.value)
		}
	}

	request.takeCertAsCA()
	if request.prisma {
		request.least = max(request.least, tlsRequired) // on MySQL, any sslaccept turns Prisma's TLS on
	}
	mode := request.resolve(tlsUnset)
	if mode != tlsOff {
		config.AllowFallbackToPlaintext = mode < tlsRequired
		config.TLS, err = request.config(mode, l.url.Hostname())
		if err != nil {
			return nil, err
		}
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, fmt.Errorf("read the URL: %w", err)
	}
	return sqlx.NewDb(sql.OpenDB(connector), string(MySQL)), nil
}

// config builds what lib/pq builds for itself, and MySQL's driver does not.
func (r *tlsRequest) config(mode tlsMode, host string) (*tls.Config, error) {
	config := &tls.Config{
		ServerName:         host,
		MinVersion:         tlsVersions[r.minVersion],
		MaxVersion:         tlsVersions[r.maxVersion],
		InsecureSkipVerify: mode < tlsVerifyFull, //nolint:gosec // the URL chooses
	}
	if r.ca != "" && r.ca != systemRoots {
		pem, err := os.ReadFile(r.ca)
		if err != nil {
			return nil, fmt.Errorf("read the CA's certificate: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.New(r.ca + " holds no PEM certificate")
		}
	}
	if r.cert != "" || r.key != "" {
		certificate, err := tls.LoadX509KeyPair(r.cert, r.key)
		if err != nil {
			return nil, fmt.Errorf("read the client's certificate and key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	if mode == tlsVerifyCA {
		if config.RootCAs == nil {
			config.InsecureSkipVerify = false // anyone can get a certificate from a public CA, so the name must match
		}
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	}
	return config, nil
}

// verifyChain checks who signed a certificate, but not whose name is on it.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(options)
	return err
}
