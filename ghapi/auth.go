package ghapi

import (
	"bytes"
	"context"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/golang-jwt/jwt/v4"
	"github.com/google/go-github/v66/github"

	"github.com/hookmend/hookmend/internal/text"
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

const (
	// newTokenLag is how long GitHub may refuse a token that it has just issued.
	newTokenLag = 5 * time.Second
	// newTokenWait is the pause between tries in that time.
	newTokenWait = 500 * time.Millisecond
)

type installationToken struct {
	secret    string
	issuedAt  time.Time
	refreshAt time.Time   // shortly before it expires
	accepted  atomic.Bool // GitHub has answered it with something other than 401
}

// tokenSlot holds an installation's current token, if it has one.
type tokenSlot struct {
	mu    sync.Mutex
	token *installationToken
}

// installationAuth gets tokens through the App's own transport, which paces and retries those calls too.
type installationAuth struct {
	app  appAuth
	via  *transport
	id   int64
	slot *tokenSlot
}

func (i *installationAuth) wrap(ctx context.Context, next http.RoundTripper) (http.RoundTripper, error) {
	token, err := i.currentToken(ctx)
	if err != nil {
		return nil, fmt.Errorf("get a token for installation %d: %w", i.id, err)
	}
	return roundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := bearer{token: token.secret, next: next}.RoundTrip(req)
		if err == nil && resp.StatusCode != http.StatusUnauthorized {
			token.accepted.Store(true)
		}
		return resp, err
	}), nil
}

func (i *installationAuth) currentToken(ctx context.Context) (*installationToken, error) {
	i.slot.mu.Lock()
	defer i.slot.mu.Unlock()
	if i.slot.token != nil && time.Now().Before(i.slot.token.refreshAt) {
		return i.slot.token, nil
	}
	err := retryBadAnswers(ctx, func() (err error) {
		i.slot.token, err = i.newToken(ctx)
		return err
	})
	return i.slot.token, err
}

// newToken makes its own transports: installations that share an AppsTransport race.
func (i *installationAuth) newToken(ctx context.Context) (*installationToken, error) {
	apps, err := i.app.transport(roundTripFunc(i.requestToken))
	if err != nil {
		return nil, err
	}
	apps.BaseURL = i.via.origin.String()
	source := ghinstallation.NewFromAppsTransport(apps, i.id)
	source.InstallationTokenOptions = &github.InstallationTokenOptions{} // without these the body is null, which GitHub's description does not allow
	secret, err := source.Token(ctx)
	if err != nil {
		return nil, explainTokenError(err)
	}
	_, refreshAt, err := source.Expiry()
	// The expiry is by GitHub's clock.
	refreshAt = refreshAt.Add(-i.via.pacer.usage().Skew)
	return &installationToken{secret: secret, issuedAt: time.Now(), refreshAt: refreshAt}, err
}

// requestToken checks the answer before ghinstallation reads it, since a body of null would make it panic.
func (i *installationAuth) requestToken(req *http.Request) (*http.Response, error) {
	resp, err := i.via.RoundTrip(req)
	if err != nil || resp.StatusCode/100 != 2 {
		return resp, err
	}
	content, _ := io.ReadAll(resp.Body) // already in memory
	resp.Body = io.NopCloser(bytes.NewReader(content))
	var token tokenJSON
	if err := decode(content, &token); err != nil {
		return nil, err
	}
	if err := token.validate(); err != nil {
		return nil, err
	}
	return resp, nil
}

func explainTokenError(err error) error {
	failed, ok := errors.AsType[*ghinstallation.HTTPError](err)
	if !ok {
		return err
	}
	if failed.Response == nil {
		return text.WithoutURL(failed.RootCause)
	}
	body, _ := io.ReadAll(failed.Response.Body) // already in memory
	// Not an *Error, whose status would be taken for that of the call that needed the token.
	return errors.New(newError(failed.Response.StatusCode, parseErrorBody(body).Message,
		"check --installation-id, and that the installation is not suspended").Error())
}

func (i *installationAuth) rejected(req *http.Request) remedy {
	i.slot.mu.Lock()
	defer i.slot.mu.Unlock()
	token := i.slot.token
	if token == nil || req.Header.Get("Authorization") != "Bearer "+token.secret {
		return useNewToken // another call has already dropped the one that was rejected
	}
	if time.Since(token.issuedAt) < newTokenLag {
		return waitForToken
	}
	i.slot.token = nil
	if token.accepted.Load() {
		return useNewToken
	}
	return noRemedy
}

func (*installationAuth) cure() string {
	return "GitHub rejected a new installation token for five seconds; check that the App is still installed"
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

var pemBlock = regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----)(.*?)(-----END [A-Z ]*PRIVATE KEY-----)`)

// parsePrivateKey reads a key in the forms that variables hold it in: PEM, whose
// line breaks may have become spaces or a written \n, or the whole file in base64.
func parsePrivateKey(given []byte) (*rsa.PrivateKey, error) {
	pem := strings.Trim(strings.TrimSpace(string(given)), `"'`)
	decoded, err := base64.StdEncoding.DecodeString(withoutLineBreaks(pem))
	if err == nil {
		pem = string(decoded)
	}
	if parts := pemBlock.FindStringSubmatch(pem); parts != nil {
		pem = parts[1] + "\n" + withoutLineBreaks(parts[2]) + "\n" + parts[3]
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(pem))
	if err != nil {
		return nil, errors.New("the private key is not an unencrypted RSA key in PEM form: use the .pem file from the App's settings, as it is or in base64")
	}
	return key, nil
}

// withoutLineBreaks removes white space, and each written \r or \n.
func withoutLineBreaks(s string) string {
	s = strings.NewReplacer(`\r`, "", `\n`, "").Replace(s)
	return strings.Join(strings.Fields(s), "")
}
