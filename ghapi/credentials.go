package ghapi

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hookmend/hookmend/internal/text"
)

// Credentials hands out the Client for each hook: always the same one for a token,
// and for an App the App's own or an installation's.
type Credentials struct {
	config  Config
	account accountKey // the App's own
	own     *Client    // the token's, or the App's JWT
	app     *appAuth   // nil if own is the only Client
	appID   atomic.Int64
	only    int64 // the installation to use for everything, if one was named

	mu            sync.Mutex
	installations map[int64]*Client
	owners        map[string]int64
}

// Token returns the credentials of a personal or installation token.
func Token(config Config, token string) (*Credentials, error) {
	client, err := newClient(config, tokenAuth(token), config.Session.account(accountKey{api: config.APIURL, secret: sha256.Sum256([]byte(token))}))
	return &Credentials{own: client}, err
}

// App returns the credentials of a GitHub App. With an installationID of zero, installations are looked up.
// The key may also be the PEM file in base64.
func App(config Config, appID, installationID int64, privateKeyPEM []byte) (*Credentials, error) {
	c, err := AppWithClientID(config, strconv.FormatInt(appID, 10), installationID, privateKeyPEM)
	if err != nil {
		return nil, err
	}
	c.appID.Store(appID)
	return c, nil
}

// AppWithClientID is App for one that is named by its client ID. Its AppID is zero until Identify has been called.
func AppWithClientID(config Config, clientID string, installationID int64, privateKeyPEM []byte) (*Credentials, error) {
	key, err := parsePrivateKey(privateKeyPEM)
	if err != nil {
		return nil, err
	}
	app := &appAuth{issuer: clientID, key: key}
	account := accountKey{api: config.APIURL, secret: sha256.Sum256(privateKeyPEM), app: clientID}
	own, err := newClient(config, app, config.Session.account(account))
	if err != nil {
		return nil, err
	}
	return &Credentials{
		config:        config,
		account:       account,
		own:           own,
		app:           app,
		only:          installationID,
		installations: map[int64]*Client{},
		owners:        map[string]int64{},
	}, nil
}

// Unavailable stands in for credentials that could not be loaded. Every call fails with cause and
// sends nothing, so a run marks its hooks as unreadable, just as it does when GitHub rejects a token.
// appID is zero for a token.
func Unavailable(config Config, appID int64, cause error) (*Credentials, error) {
	c, err := Token(config, "")
	if err != nil {
		return nil, err
	}
	c.appID.Store(appID)
	_ = c.own.transport.pacer.stop(cause) // it returns cause
	return c, nil
}

// Identify asks GitHub for the number of an App that was named by its client ID. Other credentials need no call.
func (c *Credentials) Identify(ctx context.Context) error {
	if c.app == nil || c.AppID() != 0 {
		return nil
	}
	app, _, err := read[appJSON](ctx, c.own, query{path: "app", permission: "check --app-id"})
	c.appID.Store(app.ID)
	return text.PrefixError("look up the App by its client ID", err)
}

// AppID is the App's id, or zero for a token.
func (c *Credentials) AppID() int64 { return c.appID.Load() }

// InstallationID is the installation that was named, or zero.
func (c *Credentials) InstallationID() int64 { return c.only }

// Own returns the Client of the token, or of the App itself.
func (c *Credentials) Own() *Client { return c.own }

// Clients returns every Client handed out so far.
func (c *Credentials) Clients() []*Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.AppendSeq([]*Client{c.own}, maps.Values(c.installations))
}

// For returns the Client that may work on the hooks of owner.
func (c *Credentials) For(ctx context.Context, owner Owner) (*Client, error) {
	if c.app == nil || owner == (Owner{}) {
		return c.own, nil
	}
	if c.only != 0 {
		return c.Installation(c.only)
	}
	account := strings.ToLower(owner.Account)
	c.mu.Lock()
	id, known := c.owners[account]
	c.mu.Unlock()
	if !known {
		q := query{path: owner.Path() + "/installation", permission: "check the name, and install the App there"}
		found, _, err := read[installationJSON](ctx, c.own, q)
		if err != nil {
			return nil, fmt.Errorf("find the App's installation: %w", err)
		}
		id = found.ID
		c.mu.Lock()
		c.owners[account] = id
		c.mu.Unlock()
	}
	return c.Installation(id)
}

// Installation returns the Client of one of the App's installations. A token has only its own.
func (c *Credentials) Installation(id int64) (client *Client, err error) {
	if c.app == nil {
		return c.own, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.installations[id] == nil {
		key := c.account
		key.installation = id
		account := c.config.Session.account(key)
		auth := &installationAuth{app: *c.app, via: c.own.transport, id: id, slot: &account.token}
		c.installations[id], err = newClient(c.config, auth, account)
	}
	return c.installations[id], err
}

// Installations lists the ids of the App's installations that are not suspended, or the one that was named.
func (c *Credentials) Installations(ctx context.Context, page int, etag string) (List[int64], error) {
	if c.only != 0 {
		return List[int64]{Items: []int64{c.only}}, nil
	}
	q := query{path: paged("app/installations", page), etag: etag, permission: "check --app-id"}
	found, got, err := read[rows[installationJSON]](ctx, c.own, q)
	list := newList[int64](got)
	for _, installation := range found {
		if installation.SuspendedAt == "" {
			list.Items = append(list.Items, installation.ID)
		}
	}
	return list, text.PrefixError("list installations", err)
}

// Calls is how many calls all of its Clients have made.
func (c *Credentials) Calls() (calls int) {
	for _, client := range c.Clients() {
		calls += client.Usage().Calls
	}
	return calls
}

// Session is what a process that makes many runs keeps between them. The zero value is ready to use, and any credentials can share it.
//
// It keeps each installation's token until it expires. An ETag holds only for the token that got it,
// so with a new token every quiet hook costs quota. It also keeps what each credential has lately spent,
// so that runs which overlap or follow each other closely stay within GitHub's limits together.
type Session struct {
	mu       sync.Mutex
	accounts map[accountKey]*account
}

// accountKey names what GitHub sets limits for: a user, an App, or one of its installations.
type accountKey struct {
	api          string
	secret       [sha256.Size]byte // the digest of the token, or of the App's key
	app          string            // empty for a token
	installation int64
}

func (k accountKey) caller() string {
	switch {
	case k.app == "":
		return "token"
	case k.installation == 0:
		return "app " + k.app
	}
	return fmt.Sprint("installation ", k.installation)
}

type account struct {
	caller string
	token  tokenSlot
	limits limits
}

func (s *Session) account(key accountKey) *account {
	if s == nil {
		return &account{caller: key.caller()}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accounts == nil {
		s.accounts = map[accountKey]*account{}
	}
	if s.accounts[key] == nil {
		s.accounts[key] = &account{caller: key.caller()}
	}
	return s.accounts[key]
}
