package ghapi

import (
	"context"
	"crypto/rsa"
	"errors"
	"net/http"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/golang-jwt/jwt/v4"
)

// authenticator is one kind of credential.
type authenticator interface {
	// wrap returns next with the credential added to each request.
	wrap(ctx context.Context, next http.RoundTripper) (http.RoundTripper, error)
	// rejected says what to do about a request that was answered 401.
	rejected(req *http.Request) remedy
	// cure says what a person can try if that does not help.
	cure() string
}

// remedy is what the transport does after a 401.
type remedy int

const (
	noRemedy     remedy = iota
	waitForToken        // the token is new, and may not have reached all of GitHub yet
	useNewToken         // the token has been dropped, and the next call gets another
)

type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req.Header.Set("Authorization", "Bearer "+b.token) // req is the transport's own copy
	return b.next.RoundTrip(req)
}

type tokenAuth string

func (t tokenAuth) wrap(_ context.Context, next http.RoundTripper) (http.RoundTripper, error) {
	return bearer{token: string(t), next: next}, nil
}

func (tokenAuth) rejected(*http.Request) remedy { return noRemedy }

func (tokenAuth) cure() string {
	return "the token is wrong, expired, revoked or for another host; set a valid one in GH_TOKEN, GITHUB_TOKEN or --token-file, or in the configuration file if that names one"
}

// appAuth signs a fresh JWT for each call, so none goes stale while a limit is waited out.
type appAuth struct {
	issuer string // the App's number or its client ID
	key    *rsa.PrivateKey
}

// Sign makes appAuth a ghinstallation.Signer. The library's own issuer can only be a number.
func (a appAuth) Sign(claims jwt.Claims) (string, error) {
	registered, ok := claims.(*jwt.RegisteredClaims)
	if !ok {
		return "", errors.New("the JWT's claims have no issuer to set")
	}
	registered.Issuer = a.issuer
	return jwt.NewWithClaims(jwt.SigningMethodRS256, registered).SignedString(a.key)
}

func (a appAuth) transport(next http.RoundTripper) (*ghinstallation.AppsTransport, error) {
	return ghinstallation.NewAppsTransportWithOptions(next, 0, ghinstallation.WithSigner(a))
}

func (a appAuth) wrap(_ context.Context, next http.RoundTripper) (http.RoundTripper, error) {
	return a.transport(next)
}

func (appAuth) rejected(*http.Request) remedy { return noRemedy }

func (appAuth) cure() string {
	return "check that --app-id and the private key belong together, and that this machine's clock is right to 30 seconds"
}
