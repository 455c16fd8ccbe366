package ghapi

import (
	"strings"
	"time"
)

// These types hold only the fields that hookmend uses, so that an odd value in
// another one, such as a numeric insecure_ssl, cannot make a list unreadable.

func (a Attempt) validate() error {
	return require(a.ID != 0 && a.GUID != "" && !a.At.IsZero(), "a row lacks its id, GUID or time")
}

type hookJSON struct {
	ID        int64          `json:"id"`
	URL       string         `json:"url"` // of the hook itself, in the API
	Active    bool           `json:"active"`
	Config    hookConfigJSON `json:"config"`
	UpdatedAt time.Time      `json:"updated_at"`
}

func (h hookJSON) validate() error {
	return require(h.ID != 0, "a hook lacks its id")
}

type hookConfigJSON struct {
	URL         string `json:"url"`
	ContentType string `json:"content_type"`
	Secret      string `json:"secret"`
}

func (h hookConfigJSON) validate() error {
	return require(h != (hookConfigJSON{}), "the hook has no settings")
}

type repositoryJSON struct {
	FullName    string `json:"full_name"`
	Permissions struct {
		Admin bool `json:"admin"`
		Pull  bool `json:"pull"`
	} `json:"permissions"`
}

// lacksAdminRole reports whether GitHub names a role in the repository, and it is less than admin.
func (r repositoryJSON) lacksAdminRole() bool { return r.Permissions.Pull && !r.Permissions.Admin }

func (r repositoryJSON) validate() error {
	return require(strings.Contains(r.FullName, "/"), "a repository lacks its name")
}

type installedRepositoriesJSON struct {
	Repositories rows[repositoryJSON] `json:"repositories"`
}

func (i installedRepositoriesJSON) validate() error { return i.Repositories.validate() }

type installationJSON struct {
	ID          int64  `json:"id"`
	SuspendedAt string `json:"suspended_at"`
}

func (i installationJSON) validate() error {
	return require(i.ID != 0, "an installation lacks its id")
}

type appJSON struct {
	ID int64 `json:"id"`
}

func (a appJSON) validate() error {
	return require(a.ID != 0, "the App lacks its id")
}

type tokenJSON struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (t tokenJSON) validate() error {
	return require(t.Token != "" && !t.ExpiresAt.IsZero(), "it lacks the token or its expiry")
}
