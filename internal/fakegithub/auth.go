package fakegithub

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// The credentials that every server accepts.
const (
	Token         = "fake-token-that-may-write"
	ReadOnlyToken = "fake-token-that-may-read"
	AppID         = 7001
)

// AppKey is the App's private key, made once for each process.
var AppKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// AppKeyPEM is AppKey as GitHub hands it out.
func AppKeyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(AppKey())})
}

type credential struct {
	name     string // of its quota
	app      bool
	readOnly bool
	account  string // the only one that an installation sees
}

type installationToken struct {
	account string
	expires time.Time
}

// RevokeInstallationTokens makes every token handed out so far answer 401.
func (s *Server) RevokeInstallationTokens() { s.Set(func(*Settings) { clear(s.tokens) }) }

func (c *call) authenticate() bool {
	_, secret, _ := strings.Cut(c.Request.Header.Get("Authorization"), " ")
	switch token, issued := c.server.tokens[secret]; {
	case secret == Token, secret == ReadOnlyToken:
		c.credential = credential{name: secret, readOnly: secret == ReadOnlyToken}
	case issued && c.server.now().Before(token.expires):
		c.credential = credential{name: token.account, account: token.account}
	case c.server.isAppJWT(secret):
		c.credential = credential{app: true}
	default:
		Refuse(c.ResponseWriter, http.StatusUnauthorized, "Bad credentials")
		return false
	}
	if wantsApp := strings.HasPrefix(c.URL.Path, "/app/") || strings.HasSuffix(c.URL.Path, "/installation"); wantsApp != c.credential.app {
		Refuse(c.ResponseWriter, http.StatusUnauthorized, "A JSON web token could not be decoded")
		return false
	}
	return true
}

func (s *Server) isAppJWT(secret string) bool {
	var claims jwt.RegisteredClaims
	_, err := jwt.NewParser(jwt.WithValidMethods([]string{"RS256"}), jwt.WithoutClaimsValidation()).
		ParseWithClaims(secret, &claims, func(*jwt.Token) (any, error) { return &AppKey().PublicKey, nil })
	return err == nil && claims.Issuer == strconv.Itoa(AppID) && claims.VerifyExpiresAt(s.now(), true) && claims.VerifyIssuedAt(s.now(), true)
}

type installationJSON struct {
	ID int64 `json:"id"`
}

// The App is installed on every account, under the account's own id.
func (c call) findInstallation() {
	if owner := c.owner(); owner != nil {
		write(c.ResponseWriter, http.StatusOK, installationJSON{c.server.find(owner.account()).ID})
	}
}

func (c call) listInstallations() {
	var installations []installationJSON
	for _, owner := range c.server.owners {
		if owner.Name != "" && owner.Name == owner.account() {
			installations = append(installations, installationJSON{owner.ID})
		}
	}
	writeList(c, pageOf(c, installations))
}

func (c call) createToken() {
	account := c.owner()
	if account == nil {
		return
	}
	c.server.calls.Tokens++
	secret, expires := "ghs_"+rand.Text(), c.server.now().Add(time.Hour)
	c.server.tokens[secret] = installationToken{account.Name, expires}
	write(c.ResponseWriter, http.StatusCreated, struct {
		Token     string    `json:"token"`
		ExpiresAt time.Time `json:"expires_at"`
	}{secret, expires})
}
