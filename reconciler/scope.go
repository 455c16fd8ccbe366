package reconciler

import (
	"cmp"
	"errors"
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
	// SkipRepos are left out of the repositories that those two find.
	SkipRepos []ghapi.Owner

	// With none of these, an owner must have just one hook, or one that earlier runs have worked on.
	HookIDs  []int64
	HookURLs []*url.URL
	AllHooks bool
}

// Validate refuses a scope that is empty, contradicts itself, or could take in other people's hooks. Run and Find call it.
func (s Scope) Validate() error {
	fleet := len(s.OrganizationRepos) > 0 || s.InstalledRepos
	switch {
	case len(s.Owners) == 0 && !fleet:
		return errors.New("say whose hooks: --repo OWNER/NAME, --org-hooks, --app-hook, --org-repos or --installed-repos")
	case fleet && len(s.HookURLs) == 0:
		return errors.New("--org-repos and --installed-repos need --hook-url, to tell your hooks from other people's")
	case s.AllHooks && s.chooses():
		return errors.New("give --all-hooks, or choose with --hook and --hook-url, not both")
	case len(s.SkipRepos) > 0 && !fleet:
		return errors.New("--skip-repo needs --org-repos or --installed-repos")
	case slices.ContainsFunc(s.Owners, s.skips):
		return errors.New("--repo and --skip-repo name the same repository")
	}
	return s.validateEntries()
}

func (s Scope) validateEntries() error {
	if slices.Contains(s.OrganizationRepos, "") {
		return errors.New("Scope.OrganizationRepos has an empty name")
	}
	for _, owner := range s.Owners {
		if owner.Account == "" && owner.Repository != "" {
			return fmt.Errorf("Scope.Owners has the repository %q without its account", owner.Repository)
		}
	}
	for _, repository := range s.SkipRepos {
		if repository.Account == "" || repository.Repository == "" {
			return fmt.Errorf("Scope.SkipRepos has %q, which lacks its account or repository", repository)
		}
	}
	for _, u := range s.HookURLs {
		if u == nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
			return errors.New("each of Scope.HookURLs must be a whole URL, starting with https:// or http://")
		}
	}
	return nil
}

// needsApp reports whether the scope has hooks that a token cannot see.
func (s Scope) needsApp() bool { return s.InstalledRepos || slices.Contains(s.Owners, ghapi.Owner{}) }

func (s Scope) skips(repository ghapi.Owner) bool { return s.skipsName(repository.String()) }

func (s Scope) skipsName(name string) bool {
	return slices.ContainsFunc(s.SkipRepos, func(skipped ghapi.Owner) bool { return strings.EqualFold(skipped.String(), name) })
}

// ChoiceError means that an owner has several hooks, the scope chooses none, and earlier runs do not
// show which is meant. They may be other people's.
type ChoiceError struct {
	Owner ghapi.Owner
	Hooks []ghapi.Hook
}

func (e *ChoiceError) Error() string {
	lines := []string{fmt.Sprintf("%s has %d hooks: choose with --hook ID, --hook-url URL or --all-hooks", e.Owner, len(e.Hooks))}
	for _, h := range e.Hooks {
		lines = append(lines, fmt.Sprintf("  --hook %d  %s", h.ID, text.MaskURL(h.URL)))
	}
	return strings.Join(lines, "\n")
}

func (s Scope) chooses() bool { return len(s.HookIDs)+len(s.HookURLs) > 0 }

// selects reports whether a hook of an owner in scope is ours. The App has only the one.
func (s Scope) selects(h ledger.Hook) bool {
	return !s.chooses() || h.Kind == ledger.AppHook || slices.Contains(s.HookIDs, h.GitHubID) ||
		slices.ContainsFunc(s.HookURLs, func(prefix *url.URL) bool { return text.IsUnderURL(h.URL, prefix) })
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
	app := "the App"
	if t.appID != 0 {
		app = fmt.Sprintf("App %d", t.appID)
	}
	name := cmp.Or(strings.ToLower(t.owner.String()), app)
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
