package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/outbox"
	"github.com/hookmend/hookmend/internal/usage"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

const listenKeeps = 24 * time.Hour

// Listen is the settings of listen: a receiver that pulls, one destination, and a ledger of their own.
type Listen struct {
	Receiver *Receiver
	Serve    *Serve
	Ledger   string
}

func (s setting) isForListen() bool {
	return s.role == choosesHooks || s.role == webhookSecret || s.isAboutGitHub() && s.Name != "rate" || s.Name == "event" || s.Name == "since"
}

// ListenFlags adds the flags that listen shares with reconcile.
func ListenFlags(flags *pflag.FlagSet) {
	addFlags(flags, newReceiverSettings().settings, setting.isForListen)
	flags.Lookup("event").Usage = "only this `EVENT[.ACTION]`; repeatable"
	flags.Lookup("since").Usage = `also what it has not sent yet from this time on: 90m, 6h, 2d, "2026-12-24 09:30" (local) or RFC 3339`
	flags.Lookup("webhook-secret-file").Usage = "`file` with the secret to sign with, in place of HOOKMEND_WEBHOOK_SECRET"
}

// Listen takes only credentials and secrets from variables. The others may be meant for a schedule.
func (src Sources) Listen(to string) (Listen, error) {
	s, _ := src.startReceiver(ForReconcile, "")
	err := src.fill(s.settings, nil, func(s setting, from level) bool {
		return s.isAboutGitHub() || s.role == webhookSecret || s.isForListen() && from == fromFlag
	})
	if err != nil {
		return Listen{}, err
	}
	if err := s.complete(); err != nil {
		return Listen{}, err
	}
	if to == "" {
		return Listen{}, usage.Errorf("say where to send: give --to URL, such as http://localhost:3000/github")
	}
	target, err := usage.ParseURL("--to", to)
	if err != nil {
		return Listen{}, err
	}
	secrets, err := s.secrets.read()
	if err != nil {
		return Listen{}, err
	}
	r := s.receiver
	r.GitHub.useLoginIfNoCredential()
	r.Every = defaultEvery
	o := &r.Options
	o.Pull = reconciler.Pull{IsOn: true, From: cmp.Or(o.Since, time.Now())}
	o.Since = time.Time{}
	// What is skipped just before it expires never becomes a gap.
	o.Filter.MaxAges = []ledger.MaxAge{{Age: o.Window - time.Minute}}
	o.Keep = listenKeeps

	app := newDestination("app")
	app.URL, app.Concurrency, app.RestartsOften = target.String(), 1, true
	app.Signing = outbox.Signing{Secrets: secrets}
	app.MayBeUnsigned = true
	return Listen{
		Receiver: r,
		Serve:    &Serve{Destinations: []Destination{app}, Keep: listenKeeps, KeepEvents: listenKeeps},
		Ledger:   filepath.Join(stateFolder(), "listen", nameOfChoice(r, app.URL)+".db"),
	}, nil
}

// nameOfChoice is the same for each way to write one choice of hooks and URL. It is a digest, since a URL may hold a secret.
func nameOfChoice(r *Receiver, to string) string {
	scope := r.Options.Scope
	words := []string{fmt.Sprint("all hooks ", scope.AllHooks), fmt.Sprint("installed ", scope.InstalledRepos)}
	words = appendEach(words, "api", []string{strings.TrimRight(r.GitHub.APIURL, "/")})
	if scope.InstalledRepos || slices.Contains(scope.Owners, ghapi.Owner{}) {
		words = append(words, "app "+r.GitHub.app.String())
	}
	words = appendEach(words, "owner", scope.Owners)
	words = appendEach(words, "repositories of", scope.OrganizationRepos)
	words = appendEach(words, "without", scope.SkipRepos)
	words = appendEach(words, "hook", scope.HookIDs)
	words = appendEach(words, "hook url", scope.HookURLs)
	slices.Sort(words)
	sum := sha256.Sum256([]byte(strings.Join(append(slices.Compact(words), to), "\n")))
	return fmt.Sprintf("%x", sum[:8])
}

func appendEach[T any](words []string, label string, values []T) []string {
	for _, value := range values {
		words = append(words, strings.ToLower(fmt.Sprint(label, " ", value)))
	}
	return words
}
