package fakegithub

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Owner is a repository (acme/api), an organization (acme) or the App (no name). Change one inside Server.Set.
type Owner struct {
	ID          int64
	Name        string
	FormerNames []string // these redirect
	Forbidden   bool     // its hooks answer 404, as without the permission
	Hooks       []*Hook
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
	hook := &Hook{ID: s.lastID, Owner: o, URL: url, Secret: Secret, server: s, byID: map[int64]*attempt{}, requests: map[string]int{}}
	o.Hooks = append(o.Hooks, hook)
	return hook
}

func (s *Server) findOrAdd(name string) *Owner {
	owner := s.find(name)
	if owner == nil {
		s.lastID++
		owner = &Owner{ID: s.lastID, Name: name}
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

func (c call) hook() *Hook {
	owner := c.owner()
	if owner == nil {
		return nil
	}
	for _, hook := range owner.Hooks {
		if !owner.Forbidden && (owner.Name == "" || c.PathValue("hook") == strconv.FormatInt(hook.ID, 10)) {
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
}

func (h *Hook) config() configJSON {
	config := configJSON{URL: h.URL, ContentType: "json"}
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

func (c call) listHooks() {
	type hookJSON struct {
		ID     int64      `json:"id"`
		Active bool       `json:"active"`
		URL    string     `json:"url"`
		Config configJSON `json:"config"`
	}
	owner, kind := c.owner(), "orgs"
	switch {
	case owner == nil:
		return
	case owner.Forbidden:
		c.notFound()
		return
	case owner.isRepository():
		kind = "repos"
	}
	var hooks []hookJSON
	for _, h := range owner.Hooks {
		hooks = append(hooks, hookJSON{h.ID, !h.Disabled, fmt.Sprintf("%s/%s/%s/hooks/%d", c.server.URL, kind, owner.Name, h.ID), h.config()})
	}
	writeList(c, pageOf(c, hooks))
}

type repositoryJSON struct {
	ID       int64  `json:"id"`
	FullName string `json:"full_name"`
}

func (c call) listRepositories() {
	account := cmp.Or(c.PathValue("account"), c.credential.account)
	if c.server.find(account) == nil {
		c.notFound()
		return
	}
	var repositories []repositoryJSON
	for _, o := range c.server.owners {
		if o.isRepository() && strings.EqualFold(o.account(), account) {
			repositories = append(repositories, repositoryJSON{o.ID, o.Name})
		}
	}
	if c.PathValue("account") != "" {
		writeList(c, pageOf(c, repositories))
		return
	}
	writeList(c, struct {
		Total        int              `json:"total_count"`
		Repositories []repositoryJSON `json:"repositories"`
	}{len(repositories), pageOf(c, repositories)})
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
		c.ResponseWriter.Header().Set("Link", fmt.Sprintf(`<%s%s?per_page=%d&page=%d>; rel="next"`, c.server.URL, c.URL.Path, c.perPage(), max(page, 1)+1))
	}
	return append([]T{}, items[min(end-c.perPage(), len(items)):min(end, len(items))]...)
}
