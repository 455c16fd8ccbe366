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

// narrow applies the flags that choose hooks to a receiver of the file, which has chosen them already.
// They can only leave hooks out. It reports whether the receiver is still worth a run.
func (src Sources) narrow(r *Receiver) (isKept bool, err error) {
	s := newSettings()
	var typed scopeSettings
	typed.define(s)
	if err := src.fill(s, nil, func(_ setting, from level) bool { return from == fromFlag }); err != nil || len(s.given) == 0 {
		return true, err
	}
	scope, err := typed.parse(s, r.GitHub.APIURL)
	r.Options.Only = func(hook ledger.Hook) bool { return keeps(scope, hook) }
	return !namesOwners(scope) || mayShareOwner(scope, r.Options.Scope), err
}

func namesOwners(scope reconciler.Scope) bool {
	return len(scope.Owners) > 0 || len(scope.OrganizationRepos) > 0 || scope.InstalledRepos
}

// keeps reports whether nothing in a scope leaves a hook out.
func keeps(scope reconciler.Scope, hook ledger.Hook) bool {
	owner := hook.OnGitHub().Owner
	if namesOwners(scope) && !mayInclude(scope, owner) || hasOwner(scope.SkipRepos, owner) {
		return false
	}
	if len(scope.HookIDs)+len(scope.HookURLs) == 0 || slices.Contains(scope.HookIDs, hook.GitHubID) {
		return true
	}
	return slices.ContainsFunc(scope.HookURLs, func(prefix *url.URL) bool { return text.IsUnderURL(hook.URL, prefix) })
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
