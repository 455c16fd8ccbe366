package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// scopeSettings choose hooks.
type scopeSettings struct {
	repos, orgHooks, orgRepos, skipRepos, hookURLs []string
	hookIDs                                        []int64
	appHook, installedRepos, allHooks              bool
	// hosts are those of the repositories and organizations, once they have been parsed.
	hosts []namedHost
}

type namedHost struct {
	setting string
	host    usage.Host
}

func (c *scopeSettings) define(s *settings) {
	flags := s.with(traits{role: choosesHooks})
	flags.StringSliceVar(&c.repos, "repo", nil, "a repository's hooks, by `OWNER/NAME` or URL; repeatable")
	flags.StringSliceVar(&c.orgHooks, "org-hooks", nil, "the hooks of the organization `NAME`; repeatable")
	flags.BoolVar(&c.appHook, "app-hook", false, "the App's own hook")
	flags.StringSliceVar(&c.orgRepos, "org-repos", nil, "the hooks of every repository of the organization `NAME`; needs --hook-url")
	flags.BoolVar(&c.installedRepos, "installed-repos", false, "the hooks of every repository where the App is installed; needs --hook-url")
	flags.StringSliceVar(&c.skipRepos, "skip-repo", nil, "leave `OWNER/NAME` out of --org-repos and --installed-repos; repeatable")
	flags.Int64SliceVar(&c.hookIDs, "hook", nil, "only the hook with this `ID`; repeatable")
	flags.StringSliceVar(&c.hookURLs, "hook-url", nil, "only hooks that deliver to this `URL` or below it; repeatable")
	flags.BoolVar(&c.allHooks, "all-hooks", false, "every hook, where there are several")
	flags.Lookup("hook").DefValue = "" // pflag would show "[]"
}

// parse reads the names and URLs. It does not check that they make a whole scope.
func (c *scopeSettings) parse(s *settings) (reconciler.Scope, error) {
	scope := reconciler.Scope{InstalledRepos: c.installedRepos, HookIDs: c.hookIDs, AllHooks: c.allHooks}
	var firstErr error
	check := func(name string, host usage.Host, err error) {
		c.hosts = append(c.hosts, namedHost{setting: name, host: host})
		firstErr = cmp.Or(firstErr, s.invalid(name, err))
	}
	for _, value := range c.repos {
		owner, host, err := usage.ParseRepository("repo", value)
		check("repo", host, err)
		scope.Owners = append(scope.Owners, owner)
	}
	for _, value := range c.orgHooks {
		name, host, err := usage.ParseOrganization("org-hooks", value)
		check("org-hooks", host, err)
		scope.Owners = append(scope.Owners, ghapi.Owner{Account: name})
	}
	for _, value := range c.orgRepos {
		name, host, err := usage.ParseOrganization("org-repos", value)
		check("org-repos", host, err)
		scope.OrganizationRepos = append(scope.OrganizationRepos, name)
	}
	for _, value := range c.skipRepos {
		if len(scope.OrganizationRepos) == 1 && !strings.Contains(value, "/") {
			value = scope.OrganizationRepos[0] + "/" + strings.TrimSpace(value)
		}
		repository, host, err := usage.ParseRepository("skip-repo", value)
		check("skip-repo", host, err)
		scope.SkipRepos = append(scope.SkipRepos, repository)
	}
	for _, value := range c.hookURLs {
		u, err := usage.ParseURL("--hook-url", value)
		if err == nil && strings.Contains(u.Path, text.Masked) {
			err = usage.Errorf("--hook-url: write the real URL, or only the part before the %s that hides its secret", text.Masked)
		}
		firstErr = cmp.Or(firstErr, s.invalid("hook-url", err))
		scope.HookURLs = append(scope.HookURLs, u)
	}
	if c.appHook {
		scope.Owners = append(scope.Owners, ghapi.Owner{})
	}
	return scope, firstErr
}

func (c *scopeSettings) checkHosts(s *settings, github *GitHub) error {
	for _, named := range c.hosts {
		if err := github.CheckHost(named.host); err != nil {
			return s.invalid(named.setting, err)
		}
	}
	return nil
}

// whole returns the scope that a run works on.
func (c *scopeSettings) whole(s *settings, github *GitHub) (reconciler.Scope, error) {
	scope, err := c.parse(s)
	if err != nil {
		return scope, err
	}
	var hosts []usage.Host
	for _, named := range c.hosts {
		hosts = append(hosts, named.host)
	}
	if err := github.followGHHost(s, hosts); err != nil {
		return scope, err
	}
	if err := c.checkHosts(s, github); err != nil {
		return scope, err
	}
	if err := scope.Validate(); err != nil {
		return scope, s.invalid("", err)
	}
	if (c.appHook || c.installedRepos) && !github.app.given() {
		return scope, s.invalidf("", "--app-hook and --installed-repos need --app-id and the App's private key; a token cannot see them")
	}
	return scope, nil
}

// narrow applies the flags that choose hooks to a receiver of the file, which has chosen them already.
// They can only leave hooks out. It reports whether the receiver is still worth a run.
func (src Sources) narrow(r *Receiver) (isKept bool, err error) {
	s := newSettings()
	var typed scopeSettings
	typed.define(s)
	if err := src.fill(s, nil, func(_ setting, from level) bool { return from == fromFlag }); err != nil || len(s.given) == 0 {
		return true, err
	}
	scope, err := typed.parse(s)
	err = cmp.Or(err, typed.checkHosts(s, &r.GitHub))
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

// maySelect is false only if the file alone shows that one of its receivers leaves a hook out. It makes no call.
func (src Sources) maySelect(receiver string, hook ledger.Hook) bool {
	s, fillErr := src.partOfReceiver(receiver, func(s setting) bool { return s.role == choosesHooks })
	scope, err := s.scope.parse(s.settings)
	switch {
	case fillErr != nil || err != nil: // such as a variable that only its own runs have
		return true
	case hook.Kind == ledger.AppHook:
		return s.scope.appHook
	}
	return keeps(scope, hook)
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

// Selects reports whether the settings alone show that a hook in the ledger is this receiver's. It makes no call.
// A scope that names only an owner takes one of that owner's hooks, and only a run can tell which.
func (r *Receiver) Selects(hook ledger.Hook) bool {
	if hook.Receiver != r.Name() {
		return false
	}
	if r.Name() != "" {
		return true
	}
	scope := r.Options.Scope
	isChosen := scope.AllHooks || len(scope.HookIDs)+len(scope.HookURLs) > 0
	if hook.Kind == ledger.AppHook {
		isChosen = r.GitHub.app.number == hook.GitHubID
	}
	return isChosen && r.GitHub.mayReach(hook) && keeps(scope, hook)
}

// mayReach keeps a credential from being used for another host's hook, or for the hook of an App that it is not.
func (g *GitHub) mayReach(hook ledger.Hook) bool {
	mayBeItsApp := g.app.number == hook.GitHubID || g.app.clientID != ""
	if hook.Kind == ledger.AppHook && !mayBeItsApp {
		return false
	}
	return strings.EqualFold(strings.TrimRight(g.APIURL, "/"), strings.TrimRight(hook.API, "/"))
}

// ReceiverOfHook returns the receiver that a suggested reconcile would describe: one hook, with the policy of its last pass.
// It returns nil for a named receiver's hook, which needs its file, and for a hook that the credential cannot reach.
func (g *GitHub) ReceiverOfHook(hook ledger.Hook) *Receiver {
	policy, err := ledger.PolicyOf(hook)
	if err != nil || hook.Receiver != "" || !g.mayReach(hook) {
		return nil
	}
	r := &Receiver{Options: reconciler.Defaults(), GitHub: *g}
	r.Options.Policy, r.Options.Pull.IsOn = policy, policy.Pulls()
	r.Options.Scope.Owners = []ghapi.Owner{hook.OnGitHub().Owner}
	if hook.Kind != ledger.AppHook {
		r.Options.Scope.HookIDs = []int64{hook.GitHubID}
	}
	return r
}
