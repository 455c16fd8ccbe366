package reconciler

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// Scope says which hooks a run works on.
type Scope struct {
	// Owners are repositories, organizations and the App (the zero Owner), each for its own hooks.
	Owners []ghapi.Owner
	// OrganizationRepos and InstalledRepos find repositories, and need HookURLs to tell our hooks from other people's.
	OrganizationRepos []string
	InstalledRepos    bool

	// With none of these, an owner must have just one hook.
	HookIDs  []int64
	HookURLs []*url.URL
	AllHooks bool
}

// ChoiceError means that an owner has several hooks, and the scope chooses none. They may be other people's.
type ChoiceError struct {
	Owner ghapi.Owner
	Hooks []ghapi.Hook
}

func (e *ChoiceError) Error() string {
	lines := []string{fmt.Sprintf("%s has %d hooks: choose with --hook ID, --hook-url URL or --all-hooks", e.Owner, len(e.Hooks))}
	for _, h := range e.Hooks {
		lines = append(lines, fmt.Sprintf("  --hook %d  %s", h.ID, text.Mask(h.URL)))
	}
	return strings.Join(lines, "\n")
}

func (s Scope) chooses() bool { return len(s.HookIDs)+len(s.HookURLs) > 0 }

// selects reports whether a hook of an owner in scope is ours. The App has only the one.
func (s Scope) selects(h ledger.Hook) bool {
	return !s.chooses() || h.Kind == ledger.AppHook || slices.Contains(s.HookIDs, h.GitHubID) ||
		slices.ContainsFunc(s.HookURLs, func(prefix *url.URL) bool { return under(prefix, h.URL) })
}

// under matches whole path segments, so /github does not take in somebody's /github-bot.
func under(prefix *url.URL, hookURL string) bool {
	u, err := url.Parse(hookURL)
	return err == nil && origin(u) == origin(prefix) && strings.HasPrefix(u.Path+"/", strings.TrimRight(prefix.Path, "/")+"/")
}

func origin(u *url.URL) string {
	usual := "443"
	if u.Scheme == "http" {
		usual = "80"
	}
	return u.Scheme + "://" + strings.ToLower(u.Hostname()) + ":" + cmp.Or(u.Port(), usual)
}

// target is one entry of a scope.
type target struct {
	owner ghapi.Owner
	fleet bool // the owner's repositories: an organization's, or those of the App's installations
	appID int64
}

func (s Scope) targets(appID int64) (targets []target) {
	for _, owner := range s.Owners {
		targets = append(targets, target{owner: owner, appID: appID})
	}
	for _, organization := range s.OrganizationRepos {
		targets = append(targets, target{owner: ghapi.Owner{Account: organization}, fleet: true})
	}
	if s.InstalledRepos {
		targets = append(targets, target{fleet: true, appID: appID})
	}
	return targets
}

func (t target) String() string {
	name := cmp.Or(strings.ToLower(t.owner.String()), fmt.Sprintf("App %d", t.appID))
	if t.fleet {
		return "the repositories of " + name
	}
	return name
}

// includes reports whether a known hook is one that the target should lead to.
func (t target) includes(h ledger.Hook) bool {
	if h.FoundBy == t.String() {
		return true
	} else if t.fleet {
		account, _, _ := strings.Cut(h.Name, "/")
		return h.Kind == ledger.RepositoryHook && strings.EqualFold(account, t.owner.Account)
	}
	return h.Kind != ledger.AppHook && strings.EqualFold(h.Name, t.owner.String())
}

func sameHook(a, b ledger.Hook) bool {
	return a.API == b.API && a.Kind == b.Kind && a.GitHubID == b.GitHubID
}
