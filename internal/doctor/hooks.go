package doctor

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/audit"
	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/text"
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
func (e *examination) examineHooks(ctx context.Context, credentials *ghapi.Credentials, receiver *config.Receiver) ([]reconciler.Found, error) {
	options, done, err := receiver.Open(e.Log)
	if err != nil {
		return nil, err
	}
	defer done()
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
	if expiry := credentials.TokenExpiry(); expiry.IsNear(time.Now()) {
		detail := fmt.Sprintf("the token expires in %s, at %s", text.Span(time.Until(expiry.At)), ledger.At(expiry.At))
		e.add("credentials", Warning, detail, "replace it before then, or use a GitHub App, whose key does not expire")
	}
	for _, note := range listed.Notes {
		e.add("hook", Warning, note, "check the flags that choose hooks against Settings > Webhooks on GitHub")
	}
	samples := readHeads(ctx, found)
	for _, s := range samples {
		e.checkHook(s, options.Pull.IsOn)
	}
	if err := e.checkClaims(ctx, receiver.Options.Receiver, found); err != nil {
		e.outcome("ledger", "", err)
	}
	if !options.Pull.IsOn || options.ReceiptSource != nil {
		e.checkReceipts(ctx, options, samples)
	}
	e.checkAudit(ctx, credentials, receiver, found)
	e.checkClock(credentials)
	if len(found) > 0 {
		e.checkSchedule(samples, options, receiver.GitHub.Reserve, receiver.Every)
		e.checkRereading(ctx, samples, options)
		e.checkAppTokens(credentials, samples, receiver.Every)
		unproven := "write permission is unproven, since doctor sends no redelivery; " + found[0].GitHub.Owner.Permission(true)
		if options.Direct {
			unproven = "--direct needs only read permission; --replay-to and the webhook secret are unproven, since doctor sends no event"
		}
		if options.Pull.IsOn {
			unproven = "--pull asks for none, and needs only read permission"
		}
		e.add("redelivery", Note, unproven, "")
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

func (e *examination) checkHook(s sample, isPulled bool) {
	name, checks := s.Hook.String()+" -> "+text.MaskURL(s.Hook.URL), len(e.Checks)
	if s.err != nil {
		e.add("hook", Failure, name+": "+s.err.Error(), "")
	}
	if !s.GitHub.Active {
		e.add("hook", Failure, name+": it is not active, so GitHub neither sends nor logs events", "tick Active in the hook's settings")
	}
	if s.Hook.URL == "" {
		e.add("hook", Failure, name+": it has no URL", "set the Payload URL in the hook's settings")
	}
	if isPulled {
		if len(e.Checks) == checks {
			e.add("hook", OK, name+": active, log readable; it is pulled, so its URL need not answer", "")
		}
		return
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

// checkClaims adds a failure for each hook that a named receiver would leave alone, because the ledger gives it to another.
func (e *examination) checkClaims(ctx context.Context, receiver reconciler.Receiver, found []reconciler.Found) error {
	if e.receiver == "" {
		return nil
	}
	known, err := e.ledger.Hooks(ctx)
	if err != nil {
		return err
	}
	earlier, err := e.ledger.ReceiverRuns(ctx)
	if err != nil {
		return err
	}
	for _, hook := range known {
		if hook.Receiver == "" || hook.Receiver == e.receiver || !isAmong(found, hook) || receiver.Inherits(hook, earlier) {
			continue
		}
		freeAt := hook.FreeAt()
		if ledger.Now() < freeAt {
			detail := fmt.Sprintf("%s: it belongs to receiver %s, so receiver %s would leave it alone", hook, hook.Receiver, e.receiver)
			e.add("hook", Failure, detail, hook.ClaimAdvice())
		}
	}
	return nil
}

func isAmong(found []reconciler.Found, hook ledger.Hook) bool {
	return slices.ContainsFunc(found, func(f reconciler.Found) bool {
		return f.Hook.GitHubID == hook.GitHubID && f.Hook.Kind == hook.Kind && f.Hook.API == hook.API
	})
}

// mostAuditsTried bounds the calls of doctor, since trying one hook takes about seven.
const mostAuditsTried = 20

// checkAudit tries to read what the audit would list for each hook.
func (e *examination) checkAudit(ctx context.Context, credentials *ghapi.Credentials, receiver *config.Receiver, found []reconciler.Found) {
	if receiver.Audit == nil {
		return
	}
	for _, hook := range found[:min(len(found), mostAuditsTried)] {
		name := hook.Hook.String()
		access, err := audit.Check(ctx, credentials, hook.Hook, receiver.Options.Filter, *receiver.Audit)
		for _, refusal := range access.Refusals {
			e.add("audit", Warning, name+": not audited: "+refusal, "grant that permission; until then the other kinds are still audited")
		}
		switch {
		case err != nil:
			e.add("audit", Failure, name+": "+err.Error(), "")
		case len(access.Events) > 0:
			covered := text.Count(access.Repositories, "repository")
			e.add("audit", OK, fmt.Sprintf("%s: it can audit %s; the hook covers %s", name, strings.Join(access.Events, ", "), covered), "")
		case len(access.Refusals) == 0:
			e.add("audit", Warning, name+": there is nothing to audit", "check that the hook covers a repository, and that it and the filters allow a kind that the audit covers")
		}
	}
	if untried := len(found) - mostAuditsTried; untried > 0 {
		e.add("audit", Note, text.Count(untried, "more hook")+" not tried; each pass's summary names what it cannot audit", "")
	}
	if receiver.Audit.Replayer != nil && receiver.Replay.Secret == "" {
		e.add("audit", Failure, "--rebuilt has no webhook secret, and the inbox takes only signed events", "set HOOKMEND_WEBHOOK_SECRET to the inbox's secret")
	}
}

// match counts recent 2xx deliveries, and those that have a receipt.
type match struct{ held, asked int }

func (m match) String() string {
	return fmt.Sprintf("%d of %d (%d%%)", m.held, m.asked, 100*m.held/max(m.asked, 1))
}

func (e *examination) checkReceipts(ctx context.Context, options reconciler.Options, samples []sample) {
	if source := options.ReceiptSource; source != nil {
		if _, err := source.Held(ctx, []string{"00000000-0000-0000-0000-000000000000"}); !e.outcome("receipts", "the query runs on "+source.String(), err) {
			return
		}
	}
	byEvent, checked := map[string]match{}, options.ReceiptSource != nil
	for _, s := range samples {
		source, from, err := options.ReceiptsFor(ctx, e.ledger, s.Hook)
		if source != nil {
			checked, err = true, matchReceipts(ctx, source, s, ledger.Range{From: from, To: ledger.At(time.Now().Add(-options.Grace))}, byEvent)
		}
		if err != nil {
			e.outcome("receipts", "", err)
			return
		}
	}
	if checked {
		e.judgeMatches(byEvent)
	} else {
		e.add("receipts", Note, "none, so a delivery that got a 2xx but was lost cannot be seen", "point --receipts at the receiver's table, or receive with hookmend serve")
	}
}

func matchReceipts(ctx context.Context, source reconciler.ReceiptSource, s sample, within ledger.Range, byEvent map[string]match) error {
	events := map[string]string{} // by GUID
	for _, a := range s.page.Attempts {
		if at := ledger.At(a.At); a.OK() && a.Event != "ping" && at >= within.From && at <= within.To {
			events[a.GUID] = a.Event
		}
	}
	if len(events) == 0 {
		return nil
	}
	held, err := source.Held(ctx, slices.Collect(maps.Keys(events)))
	for guid, event := range events {
		m := byEvent[event]
		if m.asked++; slices.ContainsFunc(held, func(h string) bool { return strings.EqualFold(strings.TrimSpace(h), guid) }) {
			m.held++
		}
		byEvent[event] = m
	}
	return err
}

func (e *examination) judgeMatches(byEvent map[string]match) {
	var total match
	for _, m := range byEvent {
		total = match{held: total.held + m.held, asked: total.asked + m.asked}
	}
	if total.asked == 0 {
		e.add("receipts", Note, "the log has no 2xx delivery older than --grace to match yet", "")
	} else if total.held == 0 {
		e.add("receipts", Failure, total.String()+" recent 2xx deliveries have a receipt, so it is most likely the wrong table",
			"check --receipts and --receipts-query: the column must hold X-GitHub-Delivery")
		return
	}
	for _, event := range slices.Sorted(maps.Keys(byEvent)) {
		switch m, detail := byEvent[event], event+": "+byEvent[event].String()+" have a receipt"; m.held {
		case m.asked:
			e.add("receipts", OK, detail, "")
		case 0:
			e.add("receipts", Warning, detail, "if the receiver does not store this event, add --skip-event "+event+", or each will be redelivered")
		default:
			e.add("receipts", Warning, detail, "reconcile redelivers the rest; check that receipts outlive the window")
		}
	}
}

// cost is one credential's calls, if GitHub never answers 304.
type cost struct{ eachPass, eachHour float64 }

// add counts a hook's first page and the re-read of --grace for each pass. Each hour brings its hook list,
// the hour's new rows, and the search for late rows in the last two hours.
func (c *cost) add(s sample, options reconciler.Options) {
	pagesAnHour := s.attemptsAnHour() / 100
	c.eachPass += 1 + pagesAnHour*options.Grace.Hours()
	c.eachHour += 1 + 3*pagesAnHour
}

// attemptsAnHour goes by the first page of the log.
func (s sample) attemptsAnHour() float64 {
	attempts := s.page.Attempts
	if len(attempts) <= 1 {
		return 0
	}
	return float64(len(attempts)) / max(time.Since(attempts[len(attempts)-1].At), time.Second).Hours()
}

// checkRereading names the hooks whose whole window passes do not read each day. For one that none has measured, it estimates.
func (e *examination) checkRereading(ctx context.Context, samples []sample, options reconciler.Options) {
	known, err := e.ledger.Hooks(ctx)
	if err != nil {
		return // checkClaims has told of it
	}
	const (
		result = "so a row that appears over six hours late is not found; passes search the last 14 hours every eight hours instead"
		fix    = "after a delay at GitHub, run reconcile --since with the time at which it began"
	)
	for _, s := range samples {
		var hook ledger.Hook
		if i := slices.IndexFunc(known, func(k ledger.Hook) bool {
			return k.API == s.Hook.API && k.Kind == s.Hook.Kind && k.GitHubID == s.Hook.GitHubID
		}); i >= 0 {
			hook = known[i]
		}
		reread, estimate := hook.Reading.Reread, int(s.attemptsAnHour()*options.LookBack().Hours())
		switch isMeasured := reread.StartedAt > 0; {
		case reread.IsTooLarge:
			e.add("schedule", Note, s.Hook.String()+": its log is too large to read whole each day on a tenth of the quota, "+result, fix)
		case !isMeasured && s.page.Next != "" && !reconciler.FitsDailyReread(estimate, s.Client.Usage()):
			e.add("schedule", Note, s.Hook.String()+": at its present rate, its log is too large to read whole each day on a tenth of the quota, "+result, fix)
		case reread.WholeAt > 0 && !reread.KeepsUp(hook.ReadAt):
			e.add("schedule", Note, s.Hook.String()+": its passes have had too little quota or time to read its whole log each day, "+result, fix)
		}
	}
}

// checkAppTokens tells of a cost that only an App has: an ETag holds for the token that got it, and no other.
func (e *examination) checkAppTokens(credentials *ghapi.Credentials, samples []sample, every time.Duration) {
	hooks := 0
	for _, s := range samples {
		if s.Client != credentials.Own() {
			hooks++
		}
	}
	cost := text.Count(hooks, "call") + " of quota"
	switch {
	case hooks == 0:
	case every > 0 && every < time.Hour:
		e.add("schedule", Note, "quiet hooks are free while an installation's token lasts; each hour's new token costs "+cost+" for their logs", "")
	default:
		e.add("schedule", Note, "each run gets a new installation token, so even quiet hooks cost "+cost+" a run",
			"--every, under an hour, keeps the token between passes")
	}
}

func (e *examination) checkSchedule(samples []sample, options reconciler.Options, reserve int, every time.Duration) {
	costs := map[*ghapi.Client]*cost{}
	for _, s := range samples {
		if costs[s.Client] == nil {
			costs[s.Client] = &cost{eachPass: float64(len(options.Scope.Owners))}
		}
		costs[s.Client].add(s, options)
	}
	var (
		worst       cost
		quota, used float64
		passes      = math.Inf(1) // an hour
	)
	for client, c := range costs {
		limit := float64(client.Usage().Limit)
		if usable := limit * float64(100-reserve) / 100; limit > 0 && (usable-c.eachHour)/c.eachPass < passes {
			worst, quota, used, passes = *c, limit, usable, (usable-c.eachHour)/c.eachPass
		}
	}
	const fix = "use a GitHub App, whose installations each have a quota; or split the hooks between credentials, or lower --reserve"
	basis := fmt.Sprintf("about %s a pass and %.0f more an hour, of %.0f usable in a quota of %.0f",
		text.Count(int(math.Round(worst.eachPass)), "call"), worst.eachHour, used, quota)
	switch {
	case quota == 0:
		e.add("schedule", OK, "GitHub states no hourly quota for this credential, so any schedule fits", "")
	case passes <= 1/options.Window.Hours():
		e.add("schedule", Failure, "the quota sustains no schedule: "+basis, fix)
	default:
		shortest := max(time.Duration(math.Ceil(60/passes))*time.Minute, time.Minute)
		e.add("schedule", OK, "the quota sustains a pass every "+text.Span(shortest)+", even if GitHub never answers 304: "+basis, "")
		if every > 0 && every.Hours() < 1/passes {
			e.add("schedule", Warning, "--every "+text.Span(every)+" fits only while GitHub answers quiet hooks with 304", "lengthen it; or "+fix)
		}
	}
}
