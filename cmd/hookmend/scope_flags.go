package main

import (
	"cmp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/reconciler"
)

// scopeFlags choose hooks.
type scopeFlags struct {
	repos, orgHooks, orgRepos, hookURLs []string
	hookIDs                             []int64
	appHook, installedRepos, allHooks   bool
}

func (s *scopeFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&s.repos, "repo", nil, "a repository's hooks, by `OWNER/NAME` or URL; repeatable")
	flags.StringSliceVar(&s.orgHooks, "org-hooks", nil, "the hooks of the organization `NAME`; repeatable")
	flags.BoolVar(&s.appHook, "app-hook", false, "the App's own hook")
	flags.StringSliceVar(&s.orgRepos, "org-repos", nil, "the hooks of every repository of the organization `NAME`; needs --hook-url")
	flags.BoolVar(&s.installedRepos, "installed-repos", false, "the hooks of every repository where the App is installed; needs --hook-url")
	flags.Int64SliceVar(&s.hookIDs, "hook", nil, "only the hook with this `ID`; repeatable")
	flags.StringSliceVar(&s.hookURLs, "hook-url", nil, "only hooks that deliver to this `URL` or below it; repeatable")
	flags.BoolVar(&s.allHooks, "all-hooks", false, "every hook, where there are several")
	flags.Lookup("hook").DefValue = "" // pflag would show "[]"
}

func (s *scopeFlags) check(github *githubFlags) error {
	switch fleet := len(s.orgRepos) > 0 || s.installedRepos; {
	case len(s.repos)+len(s.orgHooks) == 0 && !s.appHook && !fleet:
		return usagef("say whose hooks: --repo OWNER/NAME, --org-hooks, --app-hook, --org-repos or --installed-repos")
	case fleet && len(s.hookURLs) == 0:
		return usagef("--org-repos and --installed-repos need --hook-url, to tell your hooks from other people's")
	case s.allHooks && len(s.hookIDs)+len(s.hookURLs) > 0:
		return usagef("give --all-hooks, or choose with --hook and --hook-url, not both")
	case (s.appHook || s.installedRepos) && github.appID == 0:
		return usagef("--app-hook and --installed-repos need --app-id and the App's private key; a token cannot see them")
	}
	return nil
}

func (s *scopeFlags) scope(github *githubFlags) (reconciler.Scope, error) {
	scope := reconciler.Scope{InstalledRepos: s.installedRepos, HookIDs: s.hookIDs, AllHooks: s.allHooks}
	err := s.check(github)
	// A URL on another host would send that host's token to github.com.
	accept := func(host string, parseErr error) {
		if host = strings.TrimPrefix(host, "www."); parseErr == nil && host != "" && host != "github.com" && github.apiURL == ghapi.DotCom {
			parseErr = usagef("%s is not github.com: give its --api-url (https://HOST/api/v3, or https://api.NAME.ghe.com)", host)
		}
		err = cmp.Or(err, parseErr)
	}
	for _, value := range s.repos {
		owner, host, err := parseRepository(value)
		accept(host, err)
		scope.Owners = append(scope.Owners, owner)
	}
	for _, value := range s.orgHooks {
		name, host, err := parseOrganization("org-hooks", value)
		accept(host, err)
		scope.Owners = append(scope.Owners, ghapi.Owner{Account: name})
	}
	for _, value := range s.orgRepos {
		name, host, err := parseOrganization("org-repos", value)
		accept(host, err)
		scope.OrganizationRepos = append(scope.OrganizationRepos, name)
	}
	for _, value := range s.hookURLs {
		u, err := parseURL("--hook-url", value)
		accept("", err)
		scope.HookURLs = append(scope.HookURLs, u)
	}
	if s.appHook {
		scope.Owners = append(scope.Owners, ghapi.Owner{})
	}
	return scope, err
}
