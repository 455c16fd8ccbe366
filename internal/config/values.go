package config

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/base/typed"
	"github.com/hookmend/hookmend/internal/base/usage"
	"github.com/hookmend/hookmend/reconciler"
)

// durationValue is a flag for a length of time. With never set, it also takes that word.
type durationValue struct {
	to    *time.Duration
	never bool
}

// Duration returns a flag's value that takes a length of time, such as 90m or 2d.
func Duration(to *time.Duration) pflag.Value { return durationValue{to: to} }

// durationOrNever is Duration that also takes the word never.
func durationOrNever(to *time.Duration) pflag.Value { return durationValue{to: to, never: true} }

func (durationValue) Type() string { return "duration" }

func (d durationValue) String() string {
	switch *d.to {
	case 0:
		return ""
	case reconciler.Never:
		return "never"
	}
	return text.Span(*d.to)
}

func (d durationValue) Set(value string) (err error) {
	if d.never && (value == "never" || value == "forever") {
		*d.to = reconciler.Never
		return nil
	}
	*d.to, err = typed.Duration(value)
	return err
}

// timeValue is a flag for an instant. Unless future is set, it must have passed.
type timeValue struct {
	to     *time.Time
	future bool
}

// PastTime returns a flag's value that takes a time which has passed.
func PastTime(to *time.Time) pflag.Value { return timeValue{to: to} }

// AnyTime returns a flag's value that takes a time, past or future.
func AnyTime(to *time.Time) pflag.Value { return timeValue{to: to, future: true} }

func (timeValue) Type() string   { return "time" }
func (timeValue) String() string { return "" }

func (t timeValue) Set(value string) (err error) {
	now := time.Now()
	switch *t.to, err = typed.Time(value, now); {
	case err != nil:
		return err
	case t.to.After(now) && !t.future:
		return errors.New("that is in the future (" + t.to.Format("2006-01-02 15:04 MST") + "): give a time that has passed, such as 6h")
	case t.to.Unix() <= 0:
		*t.to = time.Unix(1, 0) // in the ledger, zero means never
	}
	return nil
}

// Rate is the value of --rate. Zero is unlimited.
type Rate float64

// Type implements pflag.Value.
func (*Rate) Type() string     { return "number" }
func (r *Rate) String() string { return strconv.FormatFloat(float64(*r), 'g', -1, 64) }

// Set implements pflag.Value.
func (r *Rate) Set(value string) error {
	if value == "unlimited" {
		*r = 0
		return nil
	}
	rate, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(rate) || rate < 0.001 {
		return errors.New("write requests a second, such as 1 or 0.5, or unlimited")
	}
	*r = Rate(min(rate, 1e6))
	return nil
}

// choice is a setting that takes one of a few words.
type choice struct {
	words  []string
	chosen string
}

// choiceOf returns a choice whose default is the first word.
func choiceOf(words ...string) choice { return choice{words: words, chosen: words[0]} }

func (c *choice) String() string { return c.chosen }
func (c *choice) Type() string   { return strings.Join(c.words, "|") }

func (c *choice) Set(value string) error {
	word := strings.ToLower(strings.TrimSpace(value))
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("write %s", strings.Join(c.words, " or "))
	}
	c.chosen = word
	return nil
}

// FailOn is the value of --fail-on: what makes the exit code 3.
type FailOn string

// The values of --fail-on.
const (
	FailOnGap     FailOn = "gap"
	FailOnPending FailOn = "pending"
	FailNever     FailOn = "never"
)

func (f *FailOn) String() string { return string(*f) }

// Type implements pflag.Value.
func (*FailOn) Type() string { return "gap|pending|never" }

// Set implements pflag.Value.
func (f *FailOn) Set(value string) error {
	if value == "gaps" {
		value = string(FailOnGap)
	}
	if chosen := FailOn(value); chosen != FailOnGap && chosen != FailOnPending && chosen != FailNever {
		return errors.New("write gap, pending or never")
	}
	*f = FailOn(value)
	return nil
}

// Fails reports whether this many open gaps and pending deliveries are a failure.
func (f FailOn) Fails(gaps, pending int) bool {
	return f != FailNever && gaps > 0 || f == FailOnPending && pending > 0
}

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

// parseOrganization reads an organization's name, or the URL of one of its pages.
func parseOrganization(flag, value string) (name, host string, err error) {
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
			return nil, usage.Errorf("--repo: the only pattern is 'OWNER/*'; for everything, use --owner")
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
	at, err := typed.Time(value, now)
	if length, lengthErr := typed.Duration(strings.TrimSpace(value)); lengthErr == nil {
		at = now.Add(length)
	}
	if err == nil && !at.After(now) {
		err = errors.New("that is not in the future; write a length of time, such as 90d, or a later date")
	}
	if err != nil {
		return at, usage.Errorf("--expires: %w", err)
	}
	return at, nil
}
