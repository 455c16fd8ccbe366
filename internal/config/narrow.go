package config

import (
	"net/url"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// narrowing is the flags that choose hooks, when a file has chosen them already. It can only leave hooks out.
type narrowing reconciler.Scope

// narrowingFlags returns nil if no such flag was typed.
func (src Sources) narrowingFlags(apiURL string) (*narrowing, error) {
	s := newSettings()
	var typed scopeSettings
	typed.define(s)
	if err := src.fill(s, nil, func(_ string, _ traits, from level) bool { return from == fromFlag }); err != nil {
		return nil, err
	}
	if len(s.given) == 0 {
		return nil, nil
	}
	scope, err := typed.parse(s, apiURL)
	return (*narrowing)(&scope), err
}

func (n *narrowing) namesOwners() bool {
	return len(n.Owners) > 0 || len(n.OrganizationRepos) > 0 || n.InstalledRepos
}

// keeps reports whether one of a receiver's hooks is wanted.
func (n *narrowing) keeps(hook ledger.Hook) bool {
	owner := hook.OnGitHub().Owner
	if n.namesOwners() && !mayInclude(reconciler.Scope(*n), owner) || hasOwner(n.SkipRepos, owner) {
		return false
	}
	if len(n.HookIDs)+len(n.HookURLs) == 0 || slices.Contains(n.HookIDs, hook.GitHubID) {
		return true
	}
	return slices.ContainsFunc(n.HookURLs, func(prefix *url.URL) bool { return text.IsUnderURL(hook.URL, prefix) })
}

// mayKeepAny reports whether a receiver with this scope is worth a run.
func (n *narrowing) mayKeepAny(scope reconciler.Scope) bool {
	return !n.namesOwners() || mayShareOwner(reconciler.Scope(*n), scope)
}

func hasOwner(owners []ghapi.Owner, owner ghapi.Owner) bool {
	return slices.ContainsFunc(owners, func(o ghapi.Owner) bool { return strings.EqualFold(o.String(), owner.String()) })
}

func hasOrganization(scope reconciler.Scope, account string) bool {
	return scope.InstalledRepos || slices.ContainsFunc(scope.OrganizationRepos, func(name string) bool { return strings.EqualFold(name, account) })
}

// mayInclude reports whether a scope can lead to an owner's hooks. Where an App is installed, only GitHub knows.
func mayInclude(scope reconciler.Scope, owner ghapi.Owner) bool {
	inFleet := owner.Repository != "" && hasOrganization(scope, owner.Account) && !hasOwner(scope.SkipRepos, owner)
	return inFleet || hasOwner(scope.Owners, owner)
}

func mayShareOwner(a, b reconciler.Scope) bool {
	reaches := func(from, to reconciler.Scope) bool {
		return slices.ContainsFunc(from.Owners, func(owner ghapi.Owner) bool { return mayInclude(to, owner) }) ||
			slices.ContainsFunc(from.OrganizationRepos, func(name string) bool { return hasOrganization(to, name) })
	}
	return reaches(a, b) || reaches(b, a) || a.InstalledRepos && b.InstalledRepos
}

// MayShareHook reports whether two receivers could select the same hook. If so, only GitHub can tell whether they do.
func MayShareHook(a, b *Receiver) bool {
	first, second := a.Options.Scope, b.Options.Scope
	if !mayShareOwner(first, second) {
		return false
	}
	onlyByURL := func(s reconciler.Scope) bool {
		return len(s.HookURLs) > 0 && len(s.HookIDs) == 0 && !slices.Contains(s.Owners, ghapi.Owner{})
	}
	if !onlyByURL(first) || !onlyByURL(second) {
		return true
	}
	for _, one := range first.HookURLs {
		for _, other := range second.HookURLs {
			if text.IsUnderURL(one.String(), other) || text.IsUnderURL(other.String(), one) {
				return true
			}
		}
	}
	return false
}
