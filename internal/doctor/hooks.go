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
	"github.com/hookmend/hookmend/internal/daemon"
	"github.com/hookmend/hookmend/internal/view"
	"github.com/hookmend/hookmend/reconciler"
)

// sample is a hook with the head of its log.
type sample struct {
	reconciler.Found
	page ghapi.Page
	err  error
}

// examineHooks checks everything that needs GitHub, and returns the receiver's hooks.
func (e *examination) examineHooks(ctx context.Context, credentials *ghapi.Credentials, receiver *config.Receiver) ([]reconciler.Found, error) {
	opened, err := daemon.Open(receiver, e.Log)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	options := opened.Options
	found, listed, err := reconciler.Find(ctx, e.ledger, credentials, options.Scope)
	if err != nil {
		return nil, err
	}
	if options.Only != nil {
		found = slices.DeleteFunc(found, func(hook reconciler.Found) bool { return !options.Only(hook.Hook) })
	}
	if err := listed.Err(); err == nil {
		e.add("credentials", OK, "they list "+text.Count(len(found), "hook")+" on "+credentials.Own().API(), "")
	} else {
		for _, line := range view.ErrorLines(err) {
			e.add("credentials", Failure, line, "")
		}
	}
	for _, note := range listed.Notes {
		e.add("hook", Warning, note, "check the flags that choose hooks against Settings > Webhooks on GitHub")
	}
	samples := readHeads(ctx, found)
	for _, s := range samples {
		e.checkHook(s)
	}
	if err := e.checkClaims(ctx, found); err != nil {
		e.outcome("ledger", "", err)
	}
	e.checkReceipts(ctx, options, samples)
	e.checkAudit(ctx, credentials, receiver, found)
	e.checkClock(credentials)
	if len(found) > 0 {
		e.checkSchedule(samples, options, receiver.GitHub.Reserve, receiver.Every)
		e.checkAppTokens(credentials, samples, receiver.Every)
		e.add("redelivery", Note, "write permission is unproven, since doctor sends no redelivery; "+found[0].GitHub.Owner.Permission(true), "")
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

func (e *examination) checkHook(s sample) {
	name, checks := s.Hook.String()+" -> "+s.Hook.URL, len(e.Checks)
	if s.err != nil {
		e.add("hook", Failure, name+": "+s.err.Error(), "")
	}
	if !s.GitHub.Active {
		e.add("hook", Failure, name+": it is not active, so GitHub neither sends nor logs events", "tick Active in the hook's settings")
	}
	if s.Hook.URL == "" {
		e.add("hook", Failure, name+": it has no URL", "set the Payload URL in the hook's settings")
	}
	if !s.GitHub.HasSecret {
		e.add("hook", Warning, name+": it has no secret, so anyone can forge its events, and serve refuses them", "set a Secret in the hook's settings, and give the receiver the same one")
	}
	if newest := s.page.Attempts; len(newest) > 0 && !newest[0].OK() {
		e.add("hook", Warning, name+": its newest attempt failed: "+newest[0].Status, fixForFailure(newest[0]))
	}
	if len(e.Checks) == checks {
		e.add("hook", OK, name+": active, secret set, log readable", "")
	}
}

func fixForFailure(attempt ghapi.Attempt) string {
	fix := "check the URL and the receiver"
	if attempt.Code == http.StatusUnauthorized {
		fix = "check that the receiver has the hook's secret, which for hookmend's inbox is webhook-secret"
	}
	return fix + "; reconcile then recovers what failed"
}

func (e *examination) checkClock(credentials *ghapi.Credentials) {
	used := credentials.Own().Usage()
	skew, fix := used.Skew.Abs(), "turn on NTP on this machine"
	switch detail := fmt.Sprintf("this machine's clock is %s off GitHub's", text.Span(skew)); {
	case !used.Answered:
	case skew >= 30*time.Second:
		e.add("clock", Failure, detail+", so an App's JWT may be refused and expiry is misjudged", fix)
	case skew > 5*time.Second:
		e.add("clock", Warning, detail, fix)
	default:
		e.add("clock", OK, "no skew against GitHub beyond a few seconds", "")
	}
}
