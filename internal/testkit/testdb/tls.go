package testdb

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificate is a self-signed certificate for the name localhost, and so its own CA.
type Certificate struct{ File, KeyFile string }

// NewCertificate writes a certificate and its key into a folder.
func NewCertificate(folder string) (Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Certificate{}, err
	}
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour)}
	template.Subject.CommonName = "localhost"
	signed, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyBytes, keyErr := x509.MarshalPKCS8PrivateKey(key)
	c := Certificate{File: filepath.Join(folder, "cert.pem"), KeyFile: filepath.Join(folder, "key.pem")}
	return c, errors.Join(signErr, keyErr, writePEM(c.File, "CERTIFICATE", signed), writePEM(c.KeyFile, "PRIVATE KEY", keyBytes))
}

func writePEM(path, kind string, content []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600)
}

// PostgresWithTLS starts a server of the caller's own that offers TLS, and returns a URL and the path of its certificate.
func PostgresWithTLS(tb testing.TB) (location, certificate string) {
	return withTLS(tb, "postgres", func(s *Server, c Certificate) ([]string, error) {
		return describePostgres(s, "-F", "--ssl=on", "--ssl-cert-file="+c.File, "--ssl-key-file="+c.KeyFile), nil
	})
}

// MariaDBWithTLS is PostgresWithTLS for MariaDB.
func MariaDBWithTLS(tb testing.TB) (location, certificate string) {
	return withTLS(tb, "mariadbd", func(s *Server, c Certificate) ([]string, error) {
		setup, err := describeMariaDB(s)
		s.command = append(s.command, "--ssl-cert="+c.File, "--ssl-key="+c.KeyFile)
		return setup, err
	})
}

func withTLS(tb testing.TB, program string, describe func(*Server, Certificate) ([]string, error)) (location, certificate string) {
	server := started(tb, func() (*Server, error) {
		return newServer(func(s *Server) ([]string, error) {
			c, err := NewCertificate(s.folder)
			if err != nil {
				return nil, err
			}
			certificate = c.File
			setup, err := describe(s, c)
			return setup, errors.Join(err, disown(c.File), disown(c.KeyFile))
		})
	}, program)
	tb.Cleanup(server.Kill)
	return server.url, certificate
}
