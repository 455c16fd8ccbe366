package ghapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/golang-jwt/jwt/v4"
	"github.com/google/go-github/v66/github"
)

// Credentials hands out the Client for each hook: always the same one for a token,
// and for an App the App's own or an installation's.
type Credentials struct {
	config Config
	own    *Client // the token's, or the App's JWT
	app    appAuth
	only   int64 // the installation to use for everything, if one was named

	mu            sync.Mutex
	installations map[int64]*Client
	owners        map[string]int64
}

// Token returns the credentials of a personal or installation token.
func Token(config Config, token string) (*Credentials, error) {
	client, err := newClient(config, tokenAuth(token))
	return &Credentials{own: client}, err
}

// App returns the credentials of a GitHub App. With an installationID of zero, installations are looked up.
func App(config Config, appID, installationID int64, privateKeyPEM []byte) (*Credentials, error) {
	key, err := jwt.ParseRSAPrivateKeyFromPEM(privateKeyPEM)
	if err != nil {
		return nil, errors.New("the private key is not an unencrypted RSA key in PEM form: use the .pem file from the App's settings")
	}
	c := &Credentials{
		config: config, app: appAuth{appID, key}, only: installationID,
		installations: map[int64]*Client{}, owners: map[string]int64{},
	}
	c.own, err = newClient(config, c.app)
	return c, err
}

// AppID is the App's id, or zero for a token.
func (c *Credentials) AppID() int64 { return c.app.id }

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
	if c.app.id == 0 || owner == (Owner{}) {
		return c.own, nil
	} else if c.only != 0 {
		return c.Installation(c.only)
	}
	account := strings.ToLower(owner.Account)
	c.mu.Lock()
	id, known := c.owners[account]
	c.mu.Unlock()
	if !known {
		var found github.Installation
		if _, err := get(ctx, c.own, owner.path()+"/installation", "", "check the name, and install the App there", &found); err != nil {
			return nil, fmt.Errorf("find the App's installation: %w", err)
		}
		id = found.GetID()
		c.mu.Lock()
		c.owners[account] = id
		c.mu.Unlock()
	}
	return c.Installation(id)
}

// Installation returns the Client of one of the App's installations.
func (c *Credentials) Installation(id int64) (client *Client, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if client = c.installations[id]; client == nil {
		client, err = newClient(c.config, &installationAuth{app: c.app, via: c.own.transport, id: id})
		c.installations[id] = client
	}
	return client, err
}

// Installations lists the ids of the App's installations that are not suspended, or the one that was named.
func (c *Credentials) Installations(ctx context.Context, page int, etag string) (List[int64], error) {
	if c.only != 0 {
		return List[int64]{Items: []int64{c.only}}, nil
	}
	var found []*github.Installation
	got, err := get(ctx, c.own, paged("app/installations", page), etag, "check --app-id", &found)
	list := newList[int64](got)
	for _, installation := range found {
		if installation.SuspendedAt == nil {
			list.Items = append(list.Items, installation.GetID())
		}
	}
	return list, describe("list installations", err)
}
