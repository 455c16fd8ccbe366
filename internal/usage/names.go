package usage

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/text"
)

var (
	// A host comes with a scheme, or with ssh's colon, or with a dot, which no account's name has.
	hostPrefix = regexp.MustCompile(`^(?:[a-z+]+://(?:[^/]*@)?([^/]+)/|(?:[^/@]+@)?([^/:@]+):/?|([^/]+\.[^/]+)/)`)
	nameShape  = regexp.MustCompile(`^[\w.-]*[\w-][\w.-]*$`)
	eventShape = regexp.MustCompile(`^[\w-]+(\.[\w.-]+)?$`)
)

// Host is where an address says that a repository is. Its Name is empty for a bare OWNER/NAME, and over ssh may be an alias.
type Host struct {
	Name    string
	OverSSH bool
}

// splitHost returns the parts of a path on GitHub, and the host if it had one.
func splitHost(value string) (host Host, parts []string, hadHost bool) {
	value = strings.TrimSpace(value)
	if m := hostPrefix.FindStringSubmatch(strings.ToLower(value)); m != nil && len(m[0]) <= len(value) {
		host = Host{Name: m[1] + m[2] + m[3], OverSSH: m[2] != "" || strings.Contains(m[0], "ssh://")}
		value, hadHost = value[len(m[0]):], true
		value, _, _ = strings.Cut(strings.ReplaceAll(value, "#", "?"), "?")
	}
	return host, strings.Split(strings.Trim(value, "/"), "/"), hadHost
}

// ParseRepository reads OWNER/NAME, a clone URL, or the URL of any of the repository's pages.
func ParseRepository(flag, value string) (owner ghapi.Owner, host Host, err error) {
	host, parts, hadHost := splitHost(value)
	if len(parts) == 2 || hadHost && len(parts) > 2 {
		owner = ghapi.Owner{Account: parts[0], Repository: strings.TrimSuffix(parts[1], ".git")}
	}
	if !nameShape.MatchString(owner.Account) || !nameShape.MatchString(owner.Repository) {
		return owner, Host{}, Errorf("--%s %s: write OWNER/NAME, or the repository's https or ssh URL", flag, text.Typed(value))
	}
	return owner, host, nil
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

// ParseOrganization reads an organization's name, or the URL of one of its pages.
func ParseOrganization(flag, value string) (name string, host Host, err error) {
	host, parts, hadHost := splitHost(strings.TrimPrefix(value, "@"))
	if hadHost && len(parts) > 1 && (parts[0] == "orgs" || parts[0] == "organizations") {
		parts = parts[1:2]
	}
	if len(parts) != 1 || !nameShape.MatchString(parts[0]) {
		return "", Host{}, Errorf("--%s %s: write the organization's name", flag, text.Typed(value))
	}
	return parts[0], host, nil
}

// ParseURL reads a web address. Its error does not quote one, which may hold a secret.
func ParseURL(name, value string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(value))
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, Errorf("%s: write a whole URL, starting with https:// or http://", name)
	}
	return u, nil
}

// ParseEvents reads names written EVENT or EVENT.ACTION.
func ParseEvents(flag string, values []string) (events []string, err error) {
	for _, value := range values {
		event := strings.ToLower(strings.TrimSpace(value))
		if event == "" {
			continue
		} else if !IsEventName(event) {
			return nil, Errorf("--%s %q: write EVENT or EVENT.ACTION, such as push or pull_request.opened", flag, value)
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

// ParseGrants reads what a token may see: repositories as for ParseRepositories, and OWNER/* for all of one account's.
func ParseGrants(values []string) ([]string, error) {
	var grants []string
	for _, value := range values {
		_, parts, _ := splitHost(value)
		if len(parts) == 2 && parts[1] == "*" && nameShape.MatchString(parts[0]) {
			grants = append(grants, parts[0]+"/*")
			continue
		}
		if strings.Contains(value, "*") {
			return nil, Errorf("--repo: the only pattern is 'OWNER/*'; for everything, use --owner")
		}
		repositories, err := ParseRepositories([]string{value})
		if err != nil {
			return nil, err
		}
		grants = append(grants, repositories...)
	}
	return grants, nil
}

// ParseExpiry reads a length of time from now, or a date that has yet to come.
func ParseExpiry(value string, now time.Time) (time.Time, error) {
	at, err := text.ParseTime(value, now)
	if length, lengthErr := text.ParseDuration(strings.TrimSpace(value)); lengthErr == nil {
		at = now.Add(length)
	}
	if err == nil && !at.After(now) {
		err = errors.New("that is not in the future; write a length of time, such as 90d, or a later date")
	}
	if err != nil {
		return at, Errorf("--expires: %w", err)
	}
	return at, nil
}

// IsEventName reports whether a name in lower case has the form EVENT or EVENT.ACTION.
func IsEventName(name string) bool { return eventShape.MatchString(name) }
