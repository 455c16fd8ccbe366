package doctor

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/base/text"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// sample is a hook with the head of its log.
type sample struct {
	reconciler.Found
	page ghapi.Page
	err  error
}

// examineHooks checks everything that needs GitHub, and returns the receiver's hooks.
func (f *Findings) examineHooks(ctx context.Context, l *ledger.Ledger, credentials *ghapi.Credentials, receiver *config.Receiver) ([]reconciler.Found, error) {
	options := receiver.Options
	found, listed, err := reconciler.Find(ctx, l, credentials, options.Scope)
	if err != nil {
		return nil, err
	}
	if options.Only != nil {
		found = slices.DeleteFunc(found, func(hook reconciler.Found) bool { return !options.Only(hook.Hook) })
	}
	if err := listed.Err(); err == nil {
		f.add("credentials", OK, "they list "+text.Count(len(found), "hook")+" on "+credentials.Own().API(), "")
	} else {
		for _, line := range view.ErrorLines(err) {
			f.add("credentials", Failure, line, "")
		}
	}
	for _, note := range listed.Notes {
		f.add("hook", Warning, note, "check the flags that choose hooks against Settings > Webhooks on GitHub")
	}
	samples := readHeads(ctx, found)
	for _, s := range samples {
		f.checkHook(s)
	}
	if err := f.checkClaims(ctx, l, found, receiver.Name()); err != nil {
		f.outcome("ledger", "", err)
	}
	f.checkReceipts(ctx, l, options, samples)
	f.checkAudit(ctx, credentials, receiver, found)
	f.checkClock(credentials)
	if len(found) > 0 {
		f.checkSchedule(samples, options, receiver.GitHub.Reserve, receiver.Every)
		f.checkAppTokens(credentials, samples, receiver.Every)
		f.add("redelivery", Note, "write permission is unproven, since doctor sends no redelivery; "+found[0].GitHub.Owner.Permission(true), "")
	}
	return found, nil
}

func readHeads(ctx context.Context, found []reconciler.Found) []sample {
	samples := make([]sample, len(found))
	var group errgroup.Group
	group.SetLimit(16)
	for i, hook := range found {
		group.Go(func() error {
			page, err := hook.Client.Attempts(ctx, hook.GitHub, "", "")
			samples[i] = sample{Found: hook, page: page, err: err}
			return nil
		})
	}
	_ = group.Wait() // errors are in the samples
	return samples
}

func (f *Findings) checkHook(s sample) {
	name, checks := s.Hook.String()+" -> "+s.Hook.URL, len(f.Checks)
	if s.err != nil {
		f.add("hook", Failure, name+": "+s.err.Error(), "")
	}
	if !s.GitHub.Active {
		f.add("hook", Failure, name+": it is not active, so GitHub neither sends nor logs events", "tick Active in the hook's settings")
	}
	if s.Hook.URL == "" {
		f.add("hook", Failure, name+": it has no URL", "set the Payload URL in the hook's settings")
	}
	if !s.GitHub.HasSecret {
		f.add("hook", Warning, name+": it has no secret, so anyone can forge its events, and serve refuses them", "set a Secret in the hook's settings, and give the receiver the same one")
	}
	if newest := s.page.Attempts; len(newest) > 0 && !newest[0].OK() {
		f.add("hook", Warning, name+": its newest attempt failed: "+newest[0].Status, fixForFailure(newest[0]))
	}
	if len(f.Checks) == checks {
		f.add("hook", OK, name+": active, secret set, log readable", "")
	}
}

func fixForFailure(attempt ghapi.Attempt) string {
	fix := "check the URL and the receiver"
	if attempt.Code == http.StatusUnauthorized {
		fix = "check that the receiver has the hook's secret, which for hookmend's inbox is webhook-secret"
	}
	return fix + "; reconcile then recovers what failed"
}

func (f *Findings) checkClock(credentials *ghapi.Credentials) {
	used := credentials.Own().Usage()
	skew, fix := used.Skew.Abs(), "turn on NTP on this machine"
	switch detail := fmt.Sprintf("this machine's clock is %s off GitHub's", text.Span(skew)); {
	case !used.Answered:
	case skew >= 30*time.Second:
		f.add("clock", Failure, detail+", so an App's JWT may be refused and expiry is misjudged", fix)
	case skew > 5*time.Second:
		f.add("clock", Warning, detail, fix)
	default:
		f.add("clock", OK, "no skew against GitHub beyond a few seconds", "")
	}
}
