package fakegithub

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Owner is a repository (acme/api), an organization (acme) or the App (no name). Change one inside Server.Set.
type Owner struct {
	ID          int64
	Name        string
	FormerNames []string     // these redirect
	Forbidden   bool         // its hooks answer 404, as without the permission
	NotAdmin    bool         // the user of a token lacks the admin role: the list says so, and its hooks answer 404
	Withheld    []Permission // no credential has these in this repository
	IsPublic    bool
	Hooks       []*Hook

	server   *Server
	state    *Repository
	rendered map[string]string
}

func (o *Owner) account() string {
	account, _, _ := strings.Cut(o.Name, "/")
	return account
}

func (o *Owner) isRepository() bool { return strings.Contains(o.Name, "/") }

// AddHook adds a hook, and its owner if that is new.
func (s *Server) AddHook(owner, url string) *Hook {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.findOrAdd(owner)
	s.findOrAdd(o.account())
	s.lastID++
	hook := &Hook{
		ID: s.lastID, Owner: o, URL: url, Secret: Secret, server: s, events: []string{"*"},
		updatedAt: s.timeOfChange(), byID: map[int64]*attempt{}, requests: map[string]int{},
	}
	o.Hooks = append(o.Hooks, hook)
	return hook
}

func (s *Server) findOrAdd(name string) *Owner {
	owner := s.find(name)
	if owner == nil {
		s.lastID++
		owner = &Owner{ID: s.lastID, Name: name, server: s, rendered: map[string]string{}}
		s.owners = append(s.owners, owner)
	}
	return owner
}

func (s *Server) find(name string) *Owner {
	if i := slices.IndexFunc(s.owners, func(o *Owner) bool { return strings.EqualFold(o.Name, name) }); i >= 0 {
		return s.owners[i]
	}
	return nil
}

// owner returns what the path names. Otherwise it has answered, with a redirect or a 404.
func (c call) owner() *Owner {
	name := strings.TrimSuffix(c.PathValue("account")+"/"+c.PathValue("repository"), "/")
	for _, o := range c.server.owners {
		switch id := c.PathValue("id"); {
		case c.credential.account != "" && c.credential.account != o.account():
		case id == strconv.FormatInt(o.ID, 10), id == "" && strings.EqualFold(o.Name, name):
			return o
		case slices.Contains(o.FormerNames, strings.ToLower(name)):
			status, moved := http.StatusMovedPermanently, *c.URL
			if c.Method == http.MethodPost {
				status = http.StatusTemporaryRedirect
			}
			moved.Path = strings.Replace(moved.Path, "/repos/"+name, fmt.Sprintf("/repositories/%d", o.ID), 1)
			c.ResponseWriter.Header().Set("Location", c.server.URL+moved.String())
			Refuse(c.ResponseWriter, status, "Moved Permanently")
			return nil
		}
	}
	c.notFound()
	return nil
}

// mayUseHooks reports whether the credential may see an owner's hooks. An installation needs no role.
func (c call) mayUseHooks(owner *Owner) bool {
	return !owner.Forbidden && (!owner.NotAdmin || c.credential.account != "")
}

func (c call) hook() *Hook {
	owner := c.owner()
	if owner == nil {
		return nil
	}
	for _, hook := range owner.Hooks {
		if c.mayUseHooks(owner) && (owner.Name == "" || c.PathValue("hook") == strconv.FormatInt(hook.ID, 10)) {
			return hook
		}
	}
	c.notFound()
	return nil
}

type configJSON struct {
	URL         string `json:"url"`
	ContentType string `json:"content_type"`
	Secret      string `json:"secret,omitempty"`
	// InsecureSSL is a string or a number, as the hook's creator gave it.
	InsecureSSL json.RawMessage `json:"insecure_ssl"`
}

func (h *Hook) config() configJSON {
	config := configJSON{URL: h.URL, ContentType: "json", InsecureSSL: json.RawMessage(`"0"`)}
	if h.NumericSSL {
		config.InsecureSSL = json.RawMessage(`0`)
	}
	if h.Form {
		config.ContentType = "form"
	}
	if h.Secret != "" {
		config.Secret = "********"
	}
	return config
}

func (c call) getConfig() {
	if hook := c.hook(); hook != nil {
		writeList(c, hook.config())
	}
}

func (h *Hook) render() json.RawMessage {
	type shownHook struct {
		Hook         *Hook
		Type, Config string
		Events       []string
		UpdatedAt    time.Time
	}
	shown := shownHook{Hook: h, Type: "Organization", Config: string(encode(h.config())), Events: h.events, UpdatedAt: h.updatedAt}
	if h.Owner.isRepository() {
		shown.Type = "Repository"
	}
	return render("hook", shown)
}

func (c call) getHook() {
	if hook := c.hook(); hook != nil {
		writeList(c, hook.render())
	}
}

func (c call) listHooks() {
	owner := c.owner()
	if owner == nil {
		return
	}
	if !c.mayUseHooks(owner) {
		c.notFound()
		return
	}
	hooks := []json.RawMessage{}
	for _, hook := range pageOf(c, owner.Hooks) {
		hooks = append(hooks, hook.render())
	}
	writeList(c, hooks)
}

func (c call) getRepository() {
	if owner := c.owner(); owner != nil {
		writeList(c, render("full repository", owner))
	}
}

func (c call) getOrganization() {
	if owner := c.owner(); owner != nil {
		writeList(c, render("organization", owner))
	}
}

func (c call) getUser() { writeList(c, render("profile", c.server.account(c.PathValue("login")))) }

func (c call) listRepositories() {
	// The permissions are a user's role. An installation has none, whatever it may do.
	type listed struct {
		Owner           *Owner
		IsUser, IsAdmin bool
	}
	account := cmp.Or(c.PathValue("account"), c.credential.account)
	if c.server.find(account) == nil {
		c.notFound()
		return
	}
	var repositories []listed
	for _, o := range c.server.owners {
		if o.isRepository() && strings.EqualFold(o.account(), account) {
			isUser := c.credential.account == ""
			repositories = append(repositories, listed{Owner: o, IsUser: isUser, IsAdmin: isUser && !o.NotAdmin})
		}
	}
	page := renderAll("listed repository", pageOf(c, repositories))
	if c.PathValue("account") != "" {
		writeList(c, page)
		return
	}
	writeList(c, struct {
		Total        int               `json:"total_count"`
		Repositories []json.RawMessage `json:"repositories"`
	}{Total: len(repositories), Repositories: page})
}

func (c call) perPage() int {
	n, _ := strconv.Atoi(c.FormValue("per_page"))
	return min(cmp.Or(max(n, 0), 30), 100)
}

// pageOf cuts a list by page number, and links to the next.
func pageOf[T any](c call, items []T) []T {
	page, _ := strconv.Atoi(c.FormValue("page"))
	end := max(page, 1) * c.perPage()
	if end < len(items) {
		c.linkToNext("page", strconv.Itoa(max(page, 1)+1))
	}
	return append([]T{}, items[min(end-c.perPage(), len(items)):min(end, len(items))]...)
}
