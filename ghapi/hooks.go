package ghapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/text"
)

// Owner is what has hooks: a repository, an organization (no Repository), or the App (neither).
type Owner struct {
	Account    string `json:"account"`
	Repository string `json:"repository,omitempty"`
}

func (o Owner) String() string { return strings.TrimSuffix(o.Account+"/"+o.Repository, "/") }

// Path is that of the repository or the organization, below the API's URL.
func (o Owner) Path() string {
	if o.Repository == "" {
		return "orgs/" + url.PathEscape(o.Account)
	}
	return "repos/" + url.PathEscape(o.Account) + "/" + url.PathEscape(o.Repository)
}

var advisoryForkName = regexp.MustCompile(`(?i)-ghsa(-[23456789cfghjmpqrvwx]{4}){3}$`)

// IsAdvisoryFork reports whether a repository is named like a security advisory's temporary fork, which GitHub marks in no other way.
// Such a fork is listed with its organization's repositories, but it sends no webhooks and its routes answer 404.
func IsAdvisoryFork(repository string) bool { return advisoryForkName.MatchString(repository) }

// Permission says what a credential needs to read the owner's hooks or, with write, to redeliver.
func (o Owner) Permission(write bool) string {
	access := "read"
	if write {
		access = "write"
	}
	switch {
	case o.Account == "":
		return "the App needs a webhook, and the call its own --app-id and private key"
	case o.Repository == "":
		return "the credential needs the organization's Webhooks permission (" + access + "), or as a classic token the admin:org_hook scope"
	}
	return "the credential needs the repository's Webhooks permission (" + access + "), or as a classic token the repo scope"
}

// Hook is a webhook as GitHub describes it.
type Hook struct {
	Owner       Owner  `json:"owner"` // under its current name
	ID          int64  `json:"id"`    // zero for the App's hook
	URL         string `json:"url"`   // without credentials or query, and with a digest for each secret in its path
	ContentType string `json:"content_type"`
	Active      bool   `json:"active"`
	HasSecret   bool   `json:"has_secret"`
	// UpdatedAt is when its settings were last edited. It is zero for the App's hook.
	UpdatedAt time.Time `json:"updated_at,omitzero"`
}

// Path is the hook's, below the API's URL.
func (h Hook) Path() string {
	if h.Owner == (Owner{}) {
		return "app/hook"
	}
	return fmt.Sprintf("%s/hooks/%d", h.Owner.Path(), h.ID)
}

// List is one page of a list. When Unchanged, the ETag that was sent still holds and nothing else is set.
type List[T any] struct {
	Items     []T    `json:"items"`
	NextPage  int    `json:"next_page"`
	ETag      string `json:"-"`
	Unchanged bool   `json:"-"`
	// NotAdministered is set in a list of repositories that a user's token asked for.
	// It has those of Items where the user lacks the admin role, which hooks need.
	NotAdministered []T `json:"not_administered,omitempty"`
}

func newList[T any](got answer) List[T] {
	return List[T]{NextPage: got.nextPage, ETag: got.etag, Unchanged: got.unchanged}
}

// paged builds the URL itself: a Link header gives a page's number, and never where to send credentials.
func paged(path string, page int) string {
	if page > 1 {
		return fmt.Sprintf("%s?per_page=100&page=%d", path, page)
	}
	return path + "?per_page=100"
}

// ErrHiddenFromOAuthApp means that an organization showed no hooks to a credential from which GitHub hides nearly all.
var ErrHiddenFromOAuthApp = errors.New("gh's login sees only the organization hooks that gh made, as any OAuth app sees only its own: " +
	"set GH_TOKEN to a personal token with the organization's Webhooks permission or the admin:org_hook scope, or give --app-id")

// isOAuthApp also knows the token of gh's login where it was put into a variable.
func (c *Client) isOAuthApp() bool {
	token, _ := c.transport.auth.(tokenAuth)
	return c.isLoginOfGh || strings.HasPrefix(string(token), "gho_")
}

// Hooks lists an owner's hooks.
func (c *Client) Hooks(ctx context.Context, owner Owner, page int, etag string) (List[Hook], error) {
	if owner == (Owner{}) {
		config, got, err := read[hookConfigJSON](ctx, c, query{path: "app/hook/config", etag: etag, permission: owner.Permission(false)})
		list := newList[Hook](got)
		list.Items = []Hook{newHook(owner, hookJSON{Active: true, Config: config})}
		return list, text.PrefixError("read the App's hook", err)
	}
	q := query{path: paged(owner.Path()+"/hooks", page), etag: etag, permission: "check the name; " + owner.Permission(false)}
	found, got, err := read[rows[hookJSON]](ctx, c, q)
	list := newList[Hook](got)
	refused, isRefusal := errors.AsType[*Error](err)
	seesNone := err == nil && len(found) == 0 && !got.unchanged && page <= 1 || isRefusal && refused.Status == http.StatusNotFound
	if seesNone && owner.Repository == "" && c.isOAuthApp() {
		return list, ErrHiddenFromOAuthApp // An empty list would have the organization's hooks taken for deleted.
	}
	for _, hook := range found {
		list.Items = append(list.Items, newHook(currentOwner(owner, hook.URL), hook))
	}
	return list, text.PrefixError("list hooks", err)
}

func newHook(owner Owner, hook hookJSON) Hook {
	return Hook{
		Owner:       owner,
		ID:          hook.ID,
		Active:      hook.Active,
		URL:         text.DigestURL(hook.Config.URL),
		ContentType: text.Clean(hook.Config.ContentType),
		HasSecret:   hook.Config.Secret != "",
		UpdatedAt:   hook.UpdatedAt,
	}
}

var hookURL = regexp.MustCompile(`/(?:repos/([\w.-]+)/([\w.-]+)|orgs/([\w.-]+))/hooks/\d+$`)

// currentOwner reads the owner's name from a hook's own URL, which follows renames and has the right case.
func currentOwner(asked Owner, self string) Owner {
	if m := hookURL.FindStringSubmatch(self); m != nil {
		return Owner{Account: m[1] + m[3], Repository: m[2]}
	}
	return asked
}

// Repositories lists an organization's repositories or, with no organization, the installation's.
func (c *Client) Repositories(ctx context.Context, organization string, page int, etag string) (List[Owner], error) {
	found, got, err := c.repositoryPage(ctx, organization, page, etag)
	list := newList[Owner](got)
	for _, repository := range found {
		account, name, _ := strings.Cut(text.Clean(repository.FullName), "/")
		owner := Owner{Account: account, Repository: name}
		list.Items = append(list.Items, owner)
		if c.actsForUser() && repository.lacksAdminRole() {
			list.NotAdministered = append(list.NotAdministered, owner)
		}
	}
	return list, text.PrefixError("list repositories", err)
}

// actsForUser is false for an App, and for an installation's token, which starts with ghs_. Those need no role.
func (c *Client) actsForUser() bool {
	token, isToken := c.transport.auth.(tokenAuth)
	return isToken && !strings.HasPrefix(string(token), "ghs_")
}

func (c *Client) repositoryPage(ctx context.Context, organization string, page int, etag string) (rows[repositoryJSON], answer, error) {
	q := query{etag: etag, permission: "check the name; the credential needs the Metadata permission (read)"}
	if organization != "" {
		q.path = paged(Owner{Account: organization}.Path()+"/repos", page)
		return read[rows[repositoryJSON]](ctx, c, q)
	}
	q.path = paged("installation/repositories", page)
	installed, got, err := read[installedRepositoriesJSON](ctx, c, q)
	return installed.Repositories, got, err
}

// RepositoryName returns the OWNER/NAME of the repository with an id. It makes one call, which the App's own Client may not make.
func (c *Client) RepositoryName(ctx context.Context, id int64) (string, error) {
	const permission = "the credential needs the Metadata permission (read)"
	var repository repositoryJSON
	_, err := fetch(withoutRetries(ctx), c, query{path: fmt.Sprintf("repositories/%d", id), permission: permission}, &repository)
	if err == nil {
		err = repository.validate()
	}
	if err != nil {
		return "", text.PrefixError("look up the repository", err)
	}
	return text.Clean(repository.FullName), nil
}
