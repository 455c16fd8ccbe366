package source

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/ledger"
)

// object is a JSON object from GitHub's API. Its members are passed on as they are, whatever GitHub adds to them.
type object map[string]json.RawMessage

func (o object) get(path string) gjson.Result { return gjson.ParseBytes(o[path]) }

func set[T any](o object, name string, value T) {
	o[name], _ = json.Marshal(value) // the values here are plain data
}

// payload is the members of a webhook that depend on its kind.
type payload struct {
	members object
	sender  string // a login
}

// Unrebuildable is the error for a fact whose state has passed.
type Unrebuildable struct{ Obstacle ledger.Obstacle }

func (u Unrebuildable) Error() string { return "it cannot be rebuilt, because " + u.Obstacle.Reason() }

// Builder assembles payloads for one repository, from the state that GitHub shows now.
type Builder struct {
	Repository

	repository   object
	organization *organization
	users        map[string]user
}

// Rebuild returns the JSON of a fact's webhook.
func (b *Builder) Rebuild(ctx context.Context, f ledger.Fact) ([]byte, error) {
	source := Of(f.Event, f.Action)
	if source == nil {
		return nil, fmt.Errorf("this release cannot rebuild %s: upgrade hookmend", f.Name())
	}
	// This comes first, because it shows that a 404 below is about the thing itself, and not about our access.
	if err := b.readOwners(ctx); err != nil {
		return nil, err
	}
	built, err := source.rebuild(ctx, b, f)
	if isGone(err) {
		err = cmp.Or(source.Check(ctx, b.Repository), error(Unrebuildable{Obstacle: ledger.ObstacleForgotten}))
	}
	if IsRefusal(err) {
		return nil, fmt.Errorf("%w: the credential needs the %s permission (read)", err, source.Permission)
	}
	if err != nil {
		return nil, err
	}
	if err := b.addCommonMembers(ctx, built, f); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(built.members)
	return cloneToken.ReplaceAll(encoded, []byte(`"temp_clone_token":""`)), err
}

// cloneToken is a secret that the API puts in a private repository's description, wherever that appears.
// The pattern cannot match inside a string, where quotes are escaped.
var cloneToken = regexp.MustCompile(`"temp_clone_token":("[^"]*"|null)`)

func (b *Builder) addCommonMembers(ctx context.Context, built payload, f ledger.Fact) error {
	sender, err := b.user(ctx, built.sender)
	if err != nil {
		return err
	}
	members := built.members
	set(members, "sender", sender)
	if f.Action != "" {
		set(members, "action", f.Action)
	}
	if members["repository"] == nil {
		set(members, "repository", b.repository)
	}
	if b.organization != nil {
		set(members, "organization", b.organization)
	}
	if f.InstallationID != 0 {
		// No route gives an installation's node id. This is the form that GitHub's own payloads have.
		nodeID := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "023:IntegrationInstallation%d", f.InstallationID))
		set(members, "installation", installation{ID: f.InstallationID, NodeID: nodeID})
	}
	return nil
}

// onlyInAPI is what the API says of a repository, and a webhook does not. Some of it is about our own credential.
var onlyInAPI = []string{
	"permissions", "temp_clone_token", "security_and_analysis", "organization", "parent", "source", "template_repository",
	"network_count", "subscribers_count",
}

func (b *Builder) readOwners(ctx context.Context) error {
	if b.repository != nil {
		return nil
	}
	repository, err := read[object](ctx, b.Repository, "")
	if err != nil {
		return fmt.Errorf("read %s: %w", b.Name, err)
	}
	if repository.get("id").Int() != b.ID {
		return errors.New("the name " + b.Name + " now belongs to another repository")
	}
	for _, name := range onlyInAPI {
		delete(repository, name)
	}
	if owner := repository.get("owner"); owner.Get("type").Str == "Organization" {
		if _, err := Get(ctx, b.API, "orgs/"+url.PathEscape(owner.Get("login").Str), "", &b.organization); err != nil {
			return fmt.Errorf("read the organization of %s: %w", b.Name, err)
		}
	}
	b.repository = repository
	b.users = map[string]user{}
	return nil
}

// OwnerID is the id of the repository's owner. It is known once a payload has been rebuilt.
func (b *Builder) OwnerID() int64 { return b.repository.get("owner").Get("id").Int() }

// ghost is the account that GitHub shows in place of a deleted one.
const ghost = "ghost"

func (b *Builder) user(ctx context.Context, login string) (user, error) {
	login = cmp.Or(login, ghost)
	if known, isKnown := b.users[login]; isKnown {
		return known, nil
	}
	var found user
	_, err := Get(ctx, b.API, "users/"+url.PathEscape(login), "", &found)
	if isGone(err) && login != ghost {
		found, err = b.user(ctx, ghost)
	}
	if err == nil {
		b.users[login] = found
	}
	return found, err
}

type installation struct {
	ID     int64  `json:"id"`
	NodeID string `json:"node_id"`
}

// user is the part of a profile that a webhook has.
type user struct {
	Login             string `json:"login"`
	ID                int64  `json:"id"`
	NodeID            string `json:"node_id"`
	AvatarURL         string `json:"avatar_url"`
	GravatarID        string `json:"gravatar_id"`
	URL               string `json:"url"`
	HTMLURL           string `json:"html_url"`
	FollowersURL      string `json:"followers_url"`
	FollowingURL      string `json:"following_url"`
	GistsURL          string `json:"gists_url"`
	StarredURL        string `json:"starred_url"`
	SubscriptionsURL  string `json:"subscriptions_url"`
	OrganizationsURL  string `json:"organizations_url"`
	ReposURL          string `json:"repos_url"`
	EventsURL         string `json:"events_url"`
	ReceivedEventsURL string `json:"received_events_url"`
	Type              string `json:"type"`
	SiteAdmin         bool   `json:"site_admin"`
}

// organization is the part of an organization that a webhook has. The rest includes its billing address.
type organization struct {
	Login            string  `json:"login"`
	ID               int64   `json:"id"`
	NodeID           string  `json:"node_id"`
	URL              string  `json:"url"`
	ReposURL         string  `json:"repos_url"`
	EventsURL        string  `json:"events_url"`
	HooksURL         string  `json:"hooks_url"`
	IssuesURL        string  `json:"issues_url"`
	MembersURL       string  `json:"members_url"`
	PublicMembersURL string  `json:"public_members_url"`
	AvatarURL        string  `json:"avatar_url"`
	Description      *string `json:"description"`
}
