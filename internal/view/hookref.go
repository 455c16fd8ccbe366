package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger"
)

// HookRef names a hook in a result.
type HookRef struct {
	ID       int64           `json:"id,string"` // GitHub's; for an App's hook, the App's
	Kind     ledger.HookKind `json:"kind"`
	Name     string          `json:"name"`
	URL      string          `json:"url"` // masked, so two URLs can look alike: compare those of ledger.Hook
	API      string          `json:"api_url"`
	Receiver string          `json:"receiver,omitempty"` // empty for a hook that only flags select

	// The rest is for Suggest.
	configFile      string
	policy          string
	besideReceivers bool // its ledger has named receivers
}

// RefOf names a hook.
func RefOf(h ledger.Hook) HookRef {
	return HookRef{
		ID:         h.GitHubID,
		Kind:       h.Kind,
		Name:       h.Name,
		URL:        text.MaskURL(h.URL),
		API:        h.API,
		Receiver:   h.Receiver,
		configFile: h.ConfigFile,
		policy:     h.Policy,
	}
}

func (r HookRef) hook() ledger.Hook {
	return ledger.Hook{GitHubID: r.ID, Kind: r.Kind, Name: r.Name, Policy: r.policy}
}

func (r HookRef) String() string { return r.hook().String() }

// Label is String with the hook's receiver, if it has a named one.
func (r HookRef) Label() string {
	if r.Receiver == "" {
		return r.String()
	}
	return r.String() + " of receiver " + r.Receiver
}

// Suggest words a command about this hook that is safe to paste, without the leading "hookmend".
// args are shell words, already quoted. Every result and alert gets its commands about hooks from here.
//
// For a named receiver the command brings the file, and so the receiver's filters and receipts.
// For any other hook, reconcile repeats the stored policy, because a pass replaces that with its own.
func (r HookRef) Suggest(command string, args ...string) string {
	words := []string{command}
	changesDeliveries := command == "replay" || command == "dismiss"
	callsGitHub := command == "reconcile" || command == "doctor"
	switch {
	case r.Receiver != "" && command == "outbox": // it has no --receiver
		words = append(words, "--config", text.Quote(r.configFile))
	case r.Receiver != "":
		words = append(words, "--config", text.Quote(r.configFile), "--receiver", text.Quote(r.Receiver))
		if r.ID != 0 && (changesDeliveries || callsGitHub) {
			words = append(words, "--hook", fmt.Sprint(r.ID))
		}
	case command == "reconcile":
		words = slices.Concat(words, r.scopeFlags(), r.policyFlags())
	case command == "doctor":
		words = append(words, r.scopeFlags()...)
	case changesDeliveries && r.ID != 0 && (r.besideReceivers || slices.Contains(args, "--gaps")):
		// A named receiver's hook may have a delivery with the same GUID, and any hook may have gaps.
		words = append(words, "--hook", fmt.Sprint(r.ID))
	}
	return strings.Join(append(words, args...), " ")
}

// Group returns the hooks that one suggested command may cover together with this one, as a HookRef to call Suggest on.
// That is all hooks of its named receiver, or the zero HookRef for every hook of a ledger without named receivers.
// Beside named receivers, a hook without one is alone, since no flag selects all such hooks.
func (r HookRef) Group() HookRef {
	switch {
	case r.Receiver != "":
		return HookRef{Receiver: r.Receiver, configFile: r.configFile}
	case r.besideReceivers:
		return r
	}
	return HookRef{}
}

// scopeFlags select the hook without a file. They name the API, or another host's token would go to github.com.
func (r HookRef) scopeFlags() []string {
	id := fmt.Sprint(r.ID)
	flags := []string{"--repo", text.Quote(r.Name), "--hook", id}
	switch r.Kind {
	case ledger.AppHook:
		flags = []string{"--app-hook", "--app-id", id}
	case ledger.OrganizationHook:
		flags = []string{"--org-hooks", text.Quote(r.Name), "--hook", id}
	}
	if r.API != ghapi.DotCom {
		flags = append(flags, "--api-url", text.Quote(r.API))
	}
	return flags
}

// policyFlags give a pass the policy of the hook's last one. They leave out what is the default.
func (r HookRef) policyFlags() []string {
	policy, err := ledger.PolicyOf(r.hook())
	if err != nil {
		return []string{"--dry-run"} // nothing shows what is safe to send
	}
	var flags []string
	addList := func(flag string, values []string) {
		if len(values) > 0 {
			flags = append(flags, flag, text.Quote(strings.Join(values, ",")))
		}
	}
	addList("--event", policy.Filter.Events)
	addList("--skip-event", policy.Filter.SkipEvents)
	addList("--max-age", maxAgeValues(policy.Filter.MaxAges))
	addList("--final-status", policy.Filter.FinalStatuses)
	if when := policy.Filter.Superseded; when == subject.Skip || when == subject.Send { // a catch-up is left to the hook's own passes, which can sign it
		flags = append(flags, "--superseded", string(when))
	}

	addDuration := func(flag string, value, usual time.Duration) {
		if value != usual {
			flags = append(flags, flag, exactDuration(value))
		}
	}
	usual := ledger.DefaultPolicy()
	if strings.HasSuffix(r.API, "/api/v3") {
		usual.Window = 0 // Enterprise Server has a default of its own, so the window is always named
	}
	addDuration("--window", policy.Window, usual.Window)
	addDuration("--grace", policy.Grace, usual.Grace)
	addDuration("--backoff", policy.Backoff, usual.Backoff)
	addDuration("--down-after", policy.DownAfter, usual.DownAfter)
	if policy.MaxRedeliveries != usual.MaxRedeliveries {
		flags = append(flags, "--max-redeliveries", fmt.Sprint(policy.MaxRedeliveries))
	}
	return flags
}

func maxAgeValues(maxAges []ledger.MaxAge) []string {
	var values []string
	for _, maxAge := range maxAges {
		value := exactDuration(maxAge.Age)
		if maxAge.Event != "" {
			value = maxAge.Event + "=" + value
		}
		values = append(values, value)
	}
	return values
}

// exactDuration writes a duration as people do, such as 2d, unless that would round it.
func exactDuration(d time.Duration) string {
	short := text.Span(d)
	parsed, err := text.ParseDuration(short)
	if err != nil || parsed != d {
		return d.String()
	}
	return short
}
