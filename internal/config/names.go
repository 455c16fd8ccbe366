package config

import (
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/usage"
)

var (
	// A host comes with a scheme, or with ssh's colon, or with a dot, which no account's name has.
	hostPrefix = regexp.MustCompile(`^(?:[a-z+]+://(?:[^/]*@)?([^/]+)/|(?:[^/@]+@)?[^/:@]+:/?|([^/]+\.[^/]+)/)`)
	nameShape  = regexp.MustCompile(`^[\w.-]*[\w-][\w.-]*$`)
	eventShape = regexp.MustCompile(`^[\w-]+(\.[\w.-]+)?$`)
)

// splitHost returns the parts of a path on GitHub, and the host of a web URL if it had one.
func splitHost(value string) (host string, parts []string, hadHost bool) {
	value = strings.TrimSpace(value)
	if m := hostPrefix.FindStringSubmatch(strings.ToLower(value)); m != nil && len(m[0]) <= len(value) {
		if !strings.Contains(m[0], "ssh://") { // an ssh host may be an alias
			host = m[1] + m[2]
		}
		value, hadHost = value[len(m[0]):], true
		value, _, _ = strings.Cut(strings.ReplaceAll(value, "#", "?"), "?")
	}
	return host, strings.Split(strings.Trim(value, "/"), "/"), hadHost
}

// ParseRepository reads OWNER/NAME, a clone URL, or the URL of any of the repository's pages.
func ParseRepository(flag, value string) (owner ghapi.Owner, host string, err error) {
	host, parts, hadHost := splitHost(value)
	if len(parts) == 2 || hadHost && len(parts) > 2 {
		owner = ghapi.Owner{Account: parts[0], Repository: strings.TrimSuffix(parts[1], ".git")}
	}
	if !nameShape.MatchString(owner.Account) || !nameShape.MatchString(owner.Repository) {
		return owner, "", usage.Errorf("--%s %q: write OWNER/NAME, or the repository's https or ssh URL", flag, text.Redact(value))
	}
	return owner, host, nil
}

// ParseOrganization reads an organization's name, or the URL of one of its pages.
func ParseOrganization(flag, value string) (name, host string, err error) {
	host, parts, hadHost := splitHost(strings.TrimPrefix(value, "@"))
	if hadHost && len(parts) > 1 && (parts[0] == "orgs" || parts[0] == "organizations") {
		parts = parts[1:2]
	}
	if len(parts) != 1 || !nameShape.MatchString(parts[0]) {
		return "", "", usage.Errorf("--%s %q: write the organization's name", flag, text.Redact(value))
	}
	return parts[0], host, nil
}

// ParseURL reads a web address. Its error does not quote one, which may hold a secret.
func ParseURL(name, value string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(value))
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, usage.Errorf("%s: write a whole URL, starting with https:// or http://", name)
	}
	return u, nil
}

// ParseEvents reads names written EVENT or EVENT.ACTION.
func ParseEvents(flag string, values []string) (events []string, err error) {
	for _, value := range values {
		event := strings.ToLower(strings.TrimSpace(value))
		if event == "" {
			continue
		} else if !eventShape.MatchString(event) {
			return nil, usage.Errorf("--%s %q: write EVENT or EVENT.ACTION, such as push or pull_request.opened", flag, value)
		}
		events = append(events, event)
	}
	return events, nil
}

// ParseIDs reads GUIDs and blind gaps' ids as people paste them.
func ParseIDs(values []string) (ids []string) {
	for _, value := range values {
		ids = append(ids, strings.FieldsFunc(strings.ToLower(value), func(r rune) bool { return strings.ContainsRune(" \t\r\n,{}\"", r) })...)
	}
	return ids
}

// ParseRepositories returns each as OWNER/NAME.
func ParseRepositories(values []string) (names []string, err error) {
	for _, value := range values {
		owner, _, err := ParseRepository("repo", value)
		if err != nil {
			return nil, err
		}
		names = append(names, owner.String())
	}
	return names, nil
}

// NonEmpty is a flag that refuses an empty value. An unset shell variable would otherwise turn a filter off.
func NonEmpty(to *string) pflag.Value { return nonEmptyValue{to: to} }

type nonEmptyValue struct{ to *string }

func (nonEmptyValue) Type() string     { return "string" }
func (v nonEmptyValue) String() string { return *v.to }

func (v nonEmptyValue) Set(value string) error {
	*v.to = strings.TrimSpace(value)
	if *v.to == "" {
		return errors.New("give it a value, or leave it out")
	}
	return nil
}
