package ledger_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hookmend/hookmend/internal/subject"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// Survey asks the rule about every delivery, so it is the reference for the stored states and for what is counted from them.
func TestStoredStatesAndTotalsAgreeWithTheRule(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		l, err := ledger.Open(t.Context(), location)
		want.NoError(t, err)
		defer l.Close()
		r := randomLedger{T: t, ledger: l, location: location, dice: rand.New(rand.NewPCG(1, 0)), now: ledger.Now()}
		for id := range int64(24) {
			r.addHook(id + 1)
		}

		// Deliveries lie on whole hours, so the first two times put some of them on each side of every limit.
		r.compare(r.now)
		r.compare(r.now.Add(time.Millisecond))
		dismissal := ledger.Dismissal{Before: r.hoursAgo(50)}
		want.NoError(t, l.Dismiss(t.Context(), dismissal, r.now))
		r.compare(r.now.Add(30 * time.Hour))
		want.NoError(t, l.Undismiss(t.Context(), dismissal))
		r.compare(r.now.Add(31 * time.Hour))
		hooks, err := l.Hooks(t.Context())
		want.NoError(t, err)
		for _, hook := range hooks {
			want.NoError(t, l.RejudgeAfterPass(t.Context(), hook, r.now.Add(31*time.Hour)))
		}
		r.compare(r.now.Add(31 * time.Hour))
		r.compare(r.now.Add(100 * time.Hour))
	})
}

func (r *randomLedger) compare(now ledger.Time) {
	hooks, err := r.ledger.Hooks(r.Context())
	want.NoError(r, err)
	totals, err := r.ledger.Totals(r.Context(), hooks, now)
	want.NoError(r, err)
	for i, hook := range hooks {
		what := fmt.Sprintf("hook %d with %s, %s later", hook.ID, hook.Policy, now.Sub(r.now))
		var gapExpiry ledger.Time
		s, err := r.ledger.Survey(r.Context(), hook, now, func(e ledger.Entry) {
			want.Equal(r, what+": the state of "+e.GUID, e.StateAt(now), e.Summary())
			if e.GapKind() != "" && e.State != ledger.VerdictExpired && e.FirstRead && e.ExpiresAt >= now {
				gapExpiry = ledger.Earliest(gapExpiry, e.ExpiresAt)
			}
		})
		want.NoError(r, err)
		want.Equal(r, what, totals[i], ledger.Totals{
			Pending: s.Pending.Count, Gaps: s.Gaps(), Skipped: s.Skipped, Dismissed: s.Dismissed,
			EarliestExpiry: s.Pending.EarliestExpiry, GapExpiry: gapExpiry, DownSince: s.DownSince, SomeGetThrough: s.SomeGetThrough,
		})
	}
}

// randomLedger fills a ledger with hooks whose deliveries come in a few kinds and many ages.
type randomLedger struct {
	*testing.T
	ledger   *ledger.Ledger
	location string
	dice     *rand.Rand
	now      ledger.Time
	lastID   int64
}

func oneOf[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func (r *randomLedger) hoursAgo(n int) ledger.Time { return r.now.Add(-time.Duration(n) * time.Hour) }

func (r *randomLedger) addHook(id int64) {
	policy := ledger.DefaultPolicy()
	policy.MaxRedeliveries = oneOf(r.dice, 1, 2, 10)
	policy.DownAfter = oneOf(r.dice, time.Hour, 40*time.Hour)
	policy.Filter.Events = oneOf(r.dice, nil, nil, []string{"issues", "ping"})
	policy.Filter.SkipEvents = oneOf(r.dice, nil, []string{"issues.closed"})
	policy.Filter.MaxAges = oneOf(r.dice, nil, []ledger.MaxAge{{Event: "issues", Age: 20 * time.Hour}}, []ledger.MaxAge{{Age: 80 * time.Hour}})
	policy.Filter.FinalStatuses = oneOf(r.dice, nil, []string{"403"}, []string{"502", "timeout"})
	encoded, err := json.Marshal(policy)
	want.NoError(r, err)
	hook, err := r.ledger.SaveHook(r.Context(), ledger.Hook{GitHubID: id})
	want.NoError(r, err)
	want.Equal(r, "the hook's id", hook.ID, id)
	hook.Policy = string(encoded)
	hook.Reading.Coverage = ledger.Range{From: r.hoursAgo(oneOf(r.dice, 90, 60)), To: r.hoursAgo(30)}
	if id%4 == 0 {
		gap := ledger.BlindGap{HookID: id, Range: ledger.Range{From: r.hoursAgo(200), To: r.hoursAgo(190)}, OpenedAt: r.now}
		want.NoError(r, r.ledger.SaveBlindGap(r.Context(), gap))
	}

	var findings []ledger.Finding
	for _, age := range []int{99, 45 + r.dice.IntN(40), 2 + r.dice.IntN(70)} {
		settled := ledger.Delivery{HookID: id, Event: "push", FirstRead: true, SettledAt: r.hoursAgo(age), SettledBy: ledger.ByLog}
		findings = append(findings, r.attempted(settled, age, 200))
	}
	for range 12 {
		kind := r.anyKindOfDelivery(id)
		for range 8 {
			findings = append(findings, r.attempted(kind, r.dice.IntN(100), oneOf(r.dice, 502, 502, 403, 504)))
		}
	}
	r.store(hook, findings)
	if id%7 == 0 {
		want.NoError(r, r.ledger.SetTrouble(r.Context(), &hook, ledger.Gone, "", r.hoursAgo(5)))
	}
}

func (r *randomLedger) anyKindOfDelivery(hookID int64) ledger.Delivery {
	d := ledger.Delivery{
		HookID:       hookID,
		Event:        oneOf(r.dice, "issues", "issues", "push", "ping"),
		Action:       oneOf(r.dice, "opened", "closed"),
		FirstRead:    oneOf(r.dice, true, true, true, false),
		Redeliveries: oneOf(r.dice, 0, 0, 1, 2),
		Gap:          oneOf(r.dice, "", "", "", "", ledger.Expired, ledger.Exhausted),
		DismissedAt:  oneOf(r.dice, 0, 0, 0, 0, 0, r.now),
		OKAt:         oneOf(r.dice, 0, 0, 0, r.now),
	}
	d.Missing = d.OKAt > 0 && r.dice.IntN(2) == 0
	return d
}

// attempted gives a delivery its first attempt, and a later attempt for each of its redeliveries.
func (r *randomLedger) attempted(d ledger.Delivery, age, firstCode int) ledger.Finding {
	if d.OKAt > 0 {
		firstCode = 200
	}
	statuses := map[int]string{200: "OK", 403: "Invalid HTTP Response: 403", 502: "Invalid HTTP Response: 502", 504: "timed out"}
	f := ledger.Finding{Delivery: d}
	f.FirstID, f.GUID = r.lastID+1, fmt.Sprint("guid-", r.lastID+1)
	f.FirstAt = r.hoursAgo(age)
	switch {
	case d.Missing:
		f.Cause = "no receipt"
	case firstCode != 200:
		f.Cause = statuses[firstCode]
	}
	for n, code := 0, firstCode; n <= d.Redeliveries; n, code = n+1, oneOf(r.dice, 502, 403, 504) {
		r.lastID++
		f.AttemptID, f.LastAt = r.lastID, r.hoursAgo(age*(3-n)/3)
		f.Attempts = append(f.Attempts, ledger.Attempt{ID: f.AttemptID, At: f.LastAt, Redelivery: n > 0, Code: code, Status: statuses[code]})
	}
	return f
}

// store makes the writes that passes and operators would have made.
func (r *randomLedger) store(hook ledger.Hook, findings []ledger.Finding) {
	ctx, lease := r.Context(), ledger.Lease{HookID: hook.ID, Holder: "test"}
	_, _, err := r.ledger.Acquire(ctx, lease, r.now)
	want.NoError(r, err)
	want.NoError(r, r.ledger.Record(ctx, lease, hook, findings))
	for _, f := range findings {
		stored, err := r.ledger.HookDeliveries(ctx, hook.ID, []string{f.GUID})
		want.NoError(r, err)
		d := stored[0]
		if d.SettledAt > 0 && r.dice.IntN(4) == 0 {
			want.NoError(r, r.ledger.Reopen(ctx, lease, []int64{d.ID}, ledger.CauseMissing))
		}
		if f.Gap != "" {
			want.NoError(r, r.ledger.OpenGaps(ctx, f.Gap, []int64{d.ID}, r.now))
		}
		if f.DismissedAt > 0 {
			want.NoError(r, r.ledger.Dismiss(ctx, ledger.Dismissal{Deliveries: []int64{d.ID}}, r.now))
		}
	}
	// Each redelivery was asked for, so that it can count toward --max-redeliveries.
	testdb.Exec(r, r.location, fmt.Sprintf(`UPDATE hookmend_deliveries SET requests = redeliveries WHERE hook_id = %d`, hook.ID), fmt.Sprintf(`
		INSERT INTO hookmend_requests (delivery_id, at, redeliveries, answer, message)
		SELECT d.id, a.at, a.id - d.first_id - 1, 'accepted', '' FROM hookmend_deliveries d JOIN hookmend_attempts a ON a.delivery_id = d.id
		WHERE d.hook_id = %d AND a.redelivery`, hook.ID))
	want.NoError(r, r.ledger.RejudgeAfterPass(ctx, hook, 0))
}

// withPolicy leases a new hook whose passes have a policy.
func withPolicy(t *testing.T, l *ledger.Ledger, githubID int64, policy ledger.Policy) (ledger.Hook, ledger.Lease) {
	hook, err := l.SaveHook(t.Context(), ledger.Hook{Kind: ledger.RepositoryHook, GitHubID: githubID})
	want.NoError(t, err)
	lease := ledger.Lease{HookID: hook.ID, Holder: "pass"}
	hook, _, err = l.Acquire(t.Context(), lease, now)
	want.NoError(t, err)
	encoded, err := json.Marshal(policy)
	want.NoError(t, err)
	hook.Policy = string(encoded)
	return hook, lease
}

func failedPush(hook ledger.Hook, guid string) ledger.Finding {
	return ledger.Finding{Delivery: ledger.Delivery{HookID: hook.ID, GUID: guid, Event: "push", FirstAt: now, FirstRead: true, LastAt: now, Cause: "500"}}
}

// wantState wants both the stored state and the rule to say so, and returns the delivery.
func wantState(t *testing.T, l *ledger.Ledger, hook ledger.Hook, guid string, state ledger.State) ledger.Delivery {
	t.Helper()
	deliveries, err := l.HookDeliveries(t.Context(), hook.ID, []string{guid})
	want.NoError(t, err)
	entries, err := l.Judge(t.Context(), []ledger.Hook{hook}, deliveries, now)
	want.NoError(t, err)
	want.Equal(t, "the stored state and the rule's", []ledger.State{entries[0].StateAt(now), entries[0].Summary()}, []ledger.State{state, state})
	return deliveries[0]
}

func TestALaterEventSupersedesOnlyWhileItIsKnownToHaveArrived(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, _ string) {
		ctx, policy := t.Context(), ledger.DefaultPolicy()
		policy.Filter.Superseded = subject.Skip
		hook, lease := withPolicy(t, l, 1, policy)
		want.NoError(t, l.Record(ctx, lease, hook, []ledger.Finding{failedPush(hook, "older"), failedPush(hook, "later")}))
		older, later := wantState(t, l, hook, "older", ledger.StatePending), wantState(t, l, hook, "later", ledger.StatePending)
		want.NoError(t, l.SettleByReplay(ctx, later, now))
		want.NoError(t, l.Withhold(ctx, []int64{older.ID}, later.GUID, now))
		wantState(t, l, hook, "older", ledger.StateSkipped)

		want.NoError(t, l.Reopen(ctx, lease, []int64{later.ID}, ledger.CauseMissing))
		wantState(t, l, hook, "older", ledger.StatePending)
	})
}

func TestTheNextPassFinishesRejudgingThatACrashCutShort(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		hook, lease := withPolicy(t, l, 1, ledger.DefaultPolicy())
		want.NoError(t, l.Record(t.Context(), lease, hook, []ledger.Finding{failedPush(hook, "old")}))
		testdb.Exec(t, location,
			fmt.Sprintf(`INSERT INTO hookmend_dismissals (before_at, dismissed_at, note) VALUES (%d, 1, '')`, now+1),
			`UPDATE hookmend_hooks SET outdated_states = 1`)
		hooks, err := l.Hooks(t.Context())
		want.NoError(t, err)
		want.NoError(t, l.RejudgeAfterPass(t.Context(), hooks[0], now))
		wantState(t, l, hook, "old", ledger.StateDismissed)
		want.Equal(t, "marks", testdb.Count(t, location, `SELECT outdated_states FROM hookmend_hooks`), 0)
	})
}

// together runs two writes at about the same time. Each round starts the second a little later.
func together(t *testing.T, round int, first, second func() error) {
	var group errgroup.Group
	group.Go(first)
	time.Sleep(time.Duration(round%10) * 400 * time.Microsecond)
	group.Go(second)
	want.NoError(t, group.Wait())
}

func TestAPassAndARelayRejudgeTheSameDeliveriesWithoutADeadlock(t *testing.T) {
	ctx, l, policy := t.Context(), open(t, testdb.Postgres(t)), ledger.DefaultPolicy()
	policy.Destination = "app"
	hook, lease := withPolicy(t, l, 1, policy)
	for round := range 30 {
		var (
			arrivals []ledger.Arrival
			findings []ledger.Finding
			guids    []string
			sent     []ledger.Outcome
		)
		for i := range 100 {
			guid := fmt.Sprintf("%x-%d", i*7919%1009, round)
			arrivals, findings, guids = append(arrivals, arrival(guid, "app")), append(findings, failedPush(hook, guid)), append(guids, guid)
		}
		want.NoError(t, l.Receive(ctx, arrivals))
		want.NoError(t, l.Record(ctx, lease, hook, findings))
		stored, err := l.HookDeliveries(ctx, hook.ID, guids)
		want.NoError(t, err)
		slices.SortFunc(stored, func(a, b ledger.Delivery) int { return cmp.Compare(b.ID, a.ID) })
		for i, d := range stored {
			d.SettledAt, d.SettledBy = now, ledger.ByReceipt
			findings[i].Delivery = d
		}
		for _, row := range exchange(t, l, len(guids), now) {
			sent = append(sent, outcome(row, ledger.Sent))
		}
		together(t, round, func() error { return l.Record(ctx, lease, hook, findings) }, func() error {
			_, err := l.NewClaimer(ledger.DestinationRules{Name: "app"}).Exchange(ctx, ledger.Exchange{Finished: sent}, func() ledger.Time { return now })
			return err
		})
	}
}

func TestADismissalAndARenewalOfLeasesDoNotDeadlock(t *testing.T) {
	ctx, l := t.Context(), open(t, testdb.Postgres(t))
	var hooks []ledger.Hook
	for id := range int64(200) {
		hook, _ := withPolicy(t, l, id+1, ledger.DefaultPolicy())
		hooks = append(hooks, hook)
	}
	for _, hook := range slices.Backward(hooks) { // which leaves the rows in the table in that order
		want.NoError(t, l.NoteURLChange(ctx, hook.ID, now))
	}
	for round := range 60 {
		together(t, round,
			func() error { return l.Dismiss(ctx, ledger.Dismissal{Before: ledger.Time(round + 1)}, now) },
			func() error { return l.Renew(ctx, "pass", now) })
	}
}
