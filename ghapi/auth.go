package ghapi

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/bradleyfalzon/ghinstallation/v2"

	"github.com/hookmend/hookmend/internal/text"
)

// authenticator is one kind of credential.
type authenticator interface {
	// over returns next with the credential added to each request.
	over(ctx context.Context, next http.RoundTripper) (http.RoundTripper, error)
	// renew drops the credential that a rejected request carried, and reports whether another can be had.
	renew(rejected *http.Request) bool
	// cure says what to try after a 401.
	cure() string
}

type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req.Header.Set("Authorization", "Bearer "+b.token) // req is the transport's own copy
	return b.next.RoundTrip(req)
}

type tokenAuth string

func (t tokenAuth) over(_ context.Context, next http.RoundTripper) (http.RoundTripper, error) {
	return bearer{string(t), next}, nil
}

func (tokenAuth) renew(*http.Request) bool { return false }

func (tokenAuth) cure() string {
	return "the token is wrong, expired, revoked or for another host; set a valid one in GH_TOKEN, GITHUB_TOKEN or --token-file"
}

// appAuth signs a fresh JWT for each call, so none goes stale while a limit is waited out.
type appAuth struct {
	id  int64
	key *rsa.PrivateKey
}

func (a appAuth) over(_ context.Context, next http.RoundTripper) (http.RoundTripper, error) {
	return ghinstallation.NewAppsTransportFromPrivateKey(next, a.id, a.key), nil
}

func (appAuth) renew(*http.Request) bool { return false }

func (appAuth) cure() string {
	return "check that --app-id and the private key belong together, and that this machine's clock is right to 30 seconds"
}

// installationAuth gets tokens through the App's own transport, which paces and retries those calls too.
type installationAuth struct {
	app appAuth
	via *transport
	id  int64

	mu     sync.Mutex
	tokens *ghinstallation.Transport
	token  string
}

func (i *installationAuth) over(ctx context.Context, next http.RoundTripper) (http.RoundTripper, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.tokens == nil {
		// Installations that share an AppsTransport race, so each has its own.
		apps := ghinstallation.NewAppsTransportFromPrivateKey(i.via, i.app.id, i.app.key)
		apps.BaseURL = i.via.origin.String()
		i.tokens = ghinstallation.NewFromAppsTransport(apps, i.id)
	}
	token, err := i.tokens.Token(ctx)
	if err != nil {
		return nil, fmt.Errorf("get a token for installation %d: %w", i.id, explainTokenError(err))
	}
	i.token = token
	return bearer{token, next}, nil
}

func explainTokenError(err error) error {
	failed, ok := errors.AsType[*ghinstallation.HTTPError](err)
	if !ok {
		return err
	} else if failed.Response == nil {
		return text.WithoutURL(failed.RootCause)
	}
	body, _ := io.ReadAll(failed.Response.Body) // already in memory
	// Not an *Error, whose status would be taken for that of the call that needed the token.
	return errors.New(newError(failed.Response.StatusCode, parseErrorBody(body).Message,
		"check --installation-id, and that the installation is not suspended").Error())
}

func (i *installationAuth) renew(rejected *http.Request) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if strings.TrimPrefix(rejected.Header.Get("Authorization"), "Bearer ") == i.token {
		i.tokens = nil
	}
	return true
}

func (*installationAuth) cure() string {
	return "GitHub rejected a new installation token; check that the App is still installed"
}
