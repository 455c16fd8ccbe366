package config

import (
	"cmp"
	"strings"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/reconciler"
)

// scopeSettings choose hooks.
type scopeSettings struct {
	repos, orgHooks, orgRepos, skipRepos, hookURLs []string
	hookIDs                                        []int64
	appHook, installedRepos, allHooks              bool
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
func (c *scopeSettings) parse(s *settings, apiURL string) (reconciler.Scope, error) {
	scope := reconciler.Scope{InstalledRepos: c.installedRepos, HookIDs: c.hookIDs, AllHooks: c.allHooks}
	var firstErr error
	// A URL on another host would send that host's token to github.com.
	check := func(name, host string, err error) {
		host = strings.TrimPrefix(host, "www.")
		if err == nil && host != "" && host != "github.com" && apiURL == ghapi.DotCom {
			firstErr = cmp.Or(firstErr, s.invalidf(name, "%s is not github.com: give its --api-url (https://HOST/api/v3, or https://api.NAME.ghe.com)", host))
		}
		firstErr = cmp.Or(firstErr, s.invalid(name, err))
	}
	for _, value := range c.repos {
		owner, host, err := ParseRepository("repo", value)
		check("repo", host, err)
		scope.Owners = append(scope.Owners, owner)
	}
	for _, value := range c.orgHooks {
		name, host, err := ParseOrganization("org-hooks", value)
		check("org-hooks", host, err)
		scope.Owners = append(scope.Owners, ghapi.Owner{Account: name})
	}
	for _, value := range c.orgRepos {
		name, host, err := ParseOrganization("org-repos", value)
		check("org-repos", host, err)
		scope.OrganizationRepos = append(scope.OrganizationRepos, name)
	}
	for _, value := range c.skipRepos {
		if len(scope.OrganizationRepos) == 1 && !strings.Contains(value, "/") {
			value = scope.OrganizationRepos[0] + "/" + strings.TrimSpace(value)
		}
		repository, host, err := ParseRepository("skip-repo", value)
		check("skip-repo", host, err)
		scope.SkipRepos = append(scope.SkipRepos, repository)
	}
	for _, value := range c.hookURLs {
		u, err := ParseURL("--hook-url", value)
		check("hook-url", "", err)
		scope.HookURLs = append(scope.HookURLs, u)
	}
	if c.appHook {
		scope.Owners = append(scope.Owners, ghapi.Owner{})
	}
	return scope, firstErr
}

// whole returns the scope that a run works on.
func (c *scopeSettings) whole(s *settings, github *GitHub) (reconciler.Scope, error) {
	scope, err := c.parse(s, github.APIURL)
	if err != nil {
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
