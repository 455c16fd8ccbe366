package ghapi

import (
	"strings"
	"time"
)

// These types hold only the fields that hookmend uses, so that an odd value in
// another one, such as a numeric insecure_ssl, cannot make a list unreadable.

type attemptJSON struct {
	ID           int64     `json:"id"`
	GUID         string    `json:"guid"`
	DeliveredAt  time.Time `json:"delivered_at"`
	Redelivery   bool      `json:"redelivery"`
	StatusCode   int       `json:"status_code"`
	Status       string    `json:"status"`
	Event        string    `json:"event"`
	Action       string    `json:"action"`
	RepositoryID int64     `json:"repository_id"`

	InstallationID int64 `json:"installation_id"`
}

func (a attemptJSON) validate() error {
	if a.ID == 0 || a.GUID == "" || a.DeliveredAt.IsZero() {
		return badAnswer("a row lacks its id, GUID or time")
	}
	return nil
}

type hookJSON struct {
	ID        int64          `json:"id"`
	URL       string         `json:"url"` // of the hook itself, in the API
	Active    bool           `json:"active"`
	Config    hookConfigJSON `json:"config"`
	UpdatedAt time.Time      `json:"updated_at"`
}

func (h hookJSON) validate() error {
	if h.ID == 0 {
		return badAnswer("a hook lacks its id")
	}
	return nil
}

type hookConfigJSON struct {
	URL         string `json:"url"`
	ContentType string `json:"content_type"`
	Secret      string `json:"secret"`
}

func (h hookConfigJSON) validate() error {
	if h == (hookConfigJSON{}) {
		return badAnswer("the hook has no settings")
	}
	return nil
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
	if !strings.Contains(r.FullName, "/") {
		return badAnswer("a repository lacks its name")
	}
	return nil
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
	if i.ID == 0 {
		return badAnswer("an installation lacks its id")
	}
	return nil
}

type appJSON struct {
	ID int64 `json:"id"`
}

func (a appJSON) validate() error {
	if a.ID == 0 {
		return badAnswer("the App lacks its id")
	}
	return nil
}

type tokenJSON struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (t tokenJSON) validate() error {
	if t.Token == "" || t.ExpiresAt.IsZero() {
		return badAnswer("it lacks the token or its expiry")
	}
	return nil
}
