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
	ClientID      = "Iv23liFakeClient7001" // the App's other name, which a JWT may give as its issuer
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
	usable  time.Time // from when it is accepted
	expires time.Time
}

// RevokeInstallationTokens makes every token handed out so far answer 401.
func (s *Server) RevokeInstallationTokens() { s.Set(func(*Settings) { clear(s.tokens) }) }

func (c *call) authenticate() bool {
	_, secret, _ := strings.Cut(c.Request.Header.Get("Authorization"), " ")
	switch token, issued := c.server.tokens[secret]; {
	case secret == Token, secret == ReadOnlyToken:
		c.credential = credential{name: secret, readOnly: secret == ReadOnlyToken}
	case issued && !c.server.now().Before(token.usable) && c.server.now().Before(token.expires):
		c.credential = credential{name: token.account, account: token.account}
	case c.server.isAppJWT(secret):
		c.credential = credential{app: true}
	default:
		Refuse(c.ResponseWriter, http.StatusUnauthorized, "Bad credentials")
		return false
	}
	wantsApp := c.URL.Path == "/app" || strings.HasPrefix(c.URL.Path, "/app/") || strings.HasSuffix(c.URL.Path, "/installation")
	if wantsApp != c.credential.app {
		Refuse(c.ResponseWriter, http.StatusUnauthorized, "A JSON web token could not be decoded")
		return false
	}
	return true
}

func (s *Server) isAppJWT(secret string) bool {
	var claims jwt.RegisteredClaims
	_, err := jwt.NewParser(jwt.WithValidMethods([]string{"RS256"}), jwt.WithoutClaimsValidation()).
		ParseWithClaims(secret, &claims, func(*jwt.Token) (any, error) { return &AppKey().PublicKey, nil })
	namesApp := claims.Issuer == strconv.Itoa(AppID) || claims.Issuer == ClientID
	return err == nil && namesApp && claims.VerifyExpiresAt(s.now(), true) && claims.VerifyIssuedAt(s.now(), true)
}

// app is the App, or with an Account its installation there.
type app struct {
	ID        int64
	ClientID  string
	Owner     account
	Account   *Owner
	Events    []string
	UpdatedAt time.Time
}

// installedOn gives the App, and each installation, the events of the App's hook.
func (s *Server) installedOn(account *Owner) app {
	shown := app{ID: AppID, ClientID: ClientID, Owner: s.account(author), Account: account, UpdatedAt: longAgo}
	if owner := s.find(""); owner != nil && len(owner.Hooks) > 0 {
		shown.Events = owner.Hooks[0].events
		shown.UpdatedAt = owner.Hooks[0].updatedAt
	}
	return shown
}

func (c call) getApp() { writeList(c, render("app", c.server.installedOn(nil))) }

// The App is installed on every account, under the account's own id.
func (c call) findInstallation() {
	if owner := c.owner(); owner != nil {
		write(c.ResponseWriter, http.StatusOK, render("installation", c.server.installedOn(c.server.find(owner.account()))))
	}
}

func (c call) listInstallations() {
	var installations []app
	for _, owner := range c.server.owners {
		if owner.Name != "" && owner.Name == owner.account() {
			installations = append(installations, c.server.installedOn(owner))
		}
	}
	writeList(c, renderAll("installation", pageOf(c, installations)))
}

func (c call) createToken() {
	account := c.owner()
	if account == nil {
		return
	}
	c.server.calls.Tokens++
	secret, expires := "ghs_"+rand.Text(), c.server.now().Add(time.Hour)
	c.server.tokens[secret] = installationToken{account: account.Name, usable: c.server.now().Add(c.server.settings.TokenLag), expires: expires}
	write(c.ResponseWriter, http.StatusCreated, struct {
		Token     string    `json:"token"`
		ExpiresAt time.Time `json:"expires_at"`
	}{secret, expires})
}
