package dburl_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// The spellings that demand TLS without a check of the certificate, and those that demand both.
var (
	demandTLS = []string{
		"sslmode=require", "sslMode=REQUIRED", "ssl-mode=required", "ssl_mode=required", "SSL%20Mode=Require", "ssl=require", "tls=skip-verify",
		"sslmode=no-verify", "requireSSL=true", "requiressl=1", "useSSL=true&verifyServerCertificate=false",
		`ssl={"rejectUnauthorized":false}`, "ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory",
		"sslmode=require&sslaccept=accept_invalid_certs", "ssl_min_protocol_version=TLSv1.2", "enabledTLSProtocols=TLSv1.2,TLSv1.3",
		"pool=1;sslmode=require", "pool=1&amp;sslmode=require", "pool=1?sslmode=require", "sslmode=prefer&sslmode=require",
	}
	demandCheck = []string{
		"sslmode=verify-full", "sslmode=verify-ca", "sslMode=VERIFY_IDENTITY", "SslMode=VerifyFull", "sslrootcert=system",
		"sslmode=require&sslrootcert=system", "sslaccept=strict", "sslmode=prefer&sslaccept=strict", "ssl=true", "ssl", "tls=true",
		`ssl={"minVersion":"TLSv1.2","rejectUnauthorized":true}`, "ssl_verify_identity=true", "useSSL=true&verifyServerCertificate=true",
	}
)

func wantRefusal(t *testing.T, location, reason string) {
	t.Helper()
	_, err := ask(location, "SELECT 1")
	if err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("%s: got the error %v, want one with %q", location, err, reason)
	}
}

func TestAServerWithoutTLSIsRefusedWhenAnyOptionAsksForIt(t *testing.T) {
	certificate, err := testdb.NewCertificate(t.TempDir())
	want.NoError(t, err)
	files := []string{"sslrootcert=" + certificate.File, "ssl_ca=" + certificate.File, "sslcert=" + certificate.File + "&sslkey=" + certificate.KeyFile}
	for location, reason := range map[string]string{testdb.Postgres(t): "SSL is not enabled", testdb.MariaDB(t): "server does not support TLS"} {
		for _, group := range [][]string{demandTLS, demandCheck, files} {
			for _, options := range group {
				wantRefusal(t, location+"?"+options, reason)
			}
		}
	}
}

func TestATLSOptionThatCannotBeHonouredIsAnError(t *testing.T) {
	for _, location := range []string{testdb.Postgres(t), testdb.MariaDB(t)} {
		for options, reason := range map[string]string{
			"channel_binding=require":           `"channel_binding" cannot be honoured`,
			"gssencmode=require":                `"gssencmode" cannot be honoured`,
			"sslcrl=revoked.pem":                `"sslcrl" cannot be honoured`,
			"sslidentity=client.p12":            `"sslidentity" cannot be honoured`,
			"trustCertificateKeyStoreUrl=a.jks": `"trustCertificateKeyStoreUrl" cannot be honoured`,
			`ssl={"ca":"PEM"}`:                  `"ca" cannot be honoured`,
			"slmode=verify-full":                `"slmode" cannot be honoured`,
			"sslmode=strict":                    `"sslmode" must be`,
			"sslmode=disable&requireSSL=true":   "both off and on",
			"ssl=false&sslrootcert=system":      "both off and on",
			"sslmode=require%":                  "stray %",
			"pool=1#&sslmode=require":           "malformed",
			"sslmode=require&sslrootcert=gone":  "no such file",
			"sslcert=gone&sslkey=gone":          "no such file",
		} {
			wantRefusal(t, location+"?"+options, reason)
		}
		wantRefusal(t, location+"&sslmode=require", "malformed")
	}
}

func TestVariablesAndServiceFilesCanDemandTLS(t *testing.T) {
	location := testdb.Postgres(t)
	services := filepath.Join(t.TempDir(), "services")
	want.NoError(t, os.WriteFile(services, []byte("[strict]\nsslmode=verify-full\n[lax]\nsslmode=disable\n"), 0o600))
	t.Setenv("PGSERVICEFILE", services)
	wantRefusal(t, location+"?service=strict", "SSL is not enabled")
	wantRefusal(t, location+"?service=lax&sslmode=require", "SSL is not enabled")
	wantAnswer(t, location+"?service=lax", "SELECT 1", "1")
	for name, value := range map[string]string{
		"PGSERVICE": "strict", "PGSSLMODE": "require", "PGSSLROOTCERT": "system", "PGSSLMINPROTOCOLVERSION": "TLSv1.3",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			wantRefusal(t, location, "SSL is not enabled")
		})
	}
	t.Setenv("PGSSLMODE", "disable")
	wantRefusal(t, location+"?requireSSL=true", "SSL is not enabled")
	t.Setenv("PGREQUIRESSL", "1")
	wantRefusal(t, location, "PGREQUIRESSL")
}

func TestTLSOptionsAreHonouredByAServerWithTLS(t *testing.T) {
	stranger, err := testdb.NewCertificate(t.TempDir())
	want.NoError(t, err)
	for name, c := range map[string]struct {
		start   func(testing.TB) (location, certificate string)
		version string
	}{
		"postgres": {start: testdb.PostgresWithTLS, version: "SELECT COALESCE(version, '') FROM pg_stat_ssl WHERE pid = pg_backend_pid()"},
		"mariadb":  {start: testdb.MariaDBWithTLS, version: "SELECT variable_value FROM information_schema.session_status WHERE variable_name = 'SSL_VERSION'"},
	} {
		t.Run(name, func(t *testing.T) {
			byAddress, ca := c.start(t)
			byName := strings.Replace(byAddress, "127.0.0.1", "localhost", 1)
			wantAnswer(t, byAddress, c.version, "TLSv1.3")
			wantAnswer(t, byAddress+"?sslmode=disable", c.version, "")
			wantAnswer(t, byAddress+"?tlsVersions=TLSv1.2", c.version, "TLSv1.2")
			for _, options := range demandTLS {
				wantAnswer(t, byAddress+"?"+options, c.version, "TLSv1.3")
			}
			for _, options := range demandCheck {
				wantRefusal(t, byName+"?"+options, "unknown authority")
			}
			wantAnswer(t, byName+"?sslmode=verify-full&sslrootcert="+ca, c.version, "TLSv1.3")
			wantAnswer(t, byName+"?sslaccept=strict&sslcert="+ca, c.version, "TLSv1.3")
			wantAnswer(t, byAddress+"?ssl-mode=VERIFY_CA&ssl-ca="+ca, c.version, "TLSv1.3")
			wantRefusal(t, byAddress+"?sslmode=verify-full&sslrootcert="+ca, "127.0.0.1")
			wantRefusal(t, byName+"?sslrootcert="+stranger.File, "unknown authority")
		})
	}
}
