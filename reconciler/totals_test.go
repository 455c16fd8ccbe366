package reconciler_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/base/sqldb"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
	"github.com/hookmend/hookmend/reconciler"
)

// Survey judges every delivery, so it is the reference for what SurveyTotals counts in groups.
func TestSurveyTotalsAgreeWithSurvey(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		l, err := ledger.Open(t.Context(), location)
		want.NoError(t, err)
		defer l.Close()
		ledgerOf := randomLedger{T: t, ledger: l, dice: rand.New(rand.NewPCG(1, 0)), now: ledger.Now()}
		var hooks []ledger.Hook
		for id := range int64(24) {
			hooks = append(hooks, ledgerOf.addHook(id+1))
		}

		compare := func(now ledger.Time) {
			totals, err := reconciler.SurveyTotals(t.Context(), l, hooks, now)
			want.NoError(t, err)
			for i, hook := range hooks {
				var gapExpiry ledger.Time
				s, err := reconciler.Survey(t.Context(), l, hook, now, func(e reconciler.Entry) {
					if e.GapKind() != "" && e.State != reconciler.Expired && e.Destination == "" {
						gapExpiry = ledger.Earliest(gapExpiry, e.ExpiresAt)
					}
				})
				want.NoError(t, err)
				want.Equal(t, fmt.Sprintf("hook %d with %s, %s later", hook.ID, hook.Policy, now.Sub(ledgerOf.now)), totals[i], reconciler.Totals{
					Pending: s.Pending.Count, Gaps: s.Gaps(), EarliestExpiry: s.Pending.EarliestExpiry, GapExpiry: gapExpiry, DownSince: s.DownSince,
				})
			}
		}
		// Deliveries lie on whole hours, so the first two times put some of them on each side of every limit.
		compare(ledgerOf.now)
		compare(ledgerOf.now.Add(time.Millisecond))
		want.NoError(t, l.Dismiss(t.Context(), ledger.Dismissal{Before: ledgerOf.hoursAgo(50)}, ledgerOf.now))
		compare(ledgerOf.now.Add(30 * time.Hour))
	})
}

// randomLedger fills a ledger with hooks whose deliveries come in a few kinds and many ages.
type randomLedger struct {
	*testing.T
	ledger *ledger.Ledger
	dice   *rand.Rand
	now    ledger.Time
	lastID int64
}

func oneOf[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func (r *randomLedger) hoursAgo(n int) ledger.Time { return r.now.Add(-time.Duration(n) * time.Hour) }

func (r *randomLedger) addHook(id int64) ledger.Hook {
	policy := reconciler.Defaults().Policy
	policy.MaxRedeliveries = oneOf(r.dice, 1, 2, 10)
	policy.DownAfter = oneOf(r.dice, time.Hour, 40*time.Hour)
	policy.Filter.Events = oneOf(r.dice, nil, nil, []string{"issues", "ping"})
	policy.Filter.SkipEvents = oneOf(r.dice, nil, []string{"issues.closed"})
	policy.Filter.MaxAges = oneOf(r.dice, nil, []reconciler.MaxAge{{Event: "issues", Age: 20 * time.Hour}}, []reconciler.MaxAge{{Age: 80 * time.Hour}})
	policy.Filter.FinalStatuses = oneOf(r.dice, nil, []string{"403"}, []string{"502", "timeout"})
	encoded, err := json.Marshal(policy)
	want.NoError(r, err)
	hook, err := r.ledger.SaveHook(r.Context(), ledger.Hook{GitHubID: id})
	want.NoError(r, err)
	want.Equal(r, "the hook's id", hook.ID, id)
	hook.Policy = string(encoded)
	if id%7 == 0 {
		hook.Trouble, hook.GoneAt = ledger.Gone, r.hoursAgo(5)
	}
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
	r.store(findings)
	return hook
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
		ReopenedAt:   oneOf(r.dice, 0, 0, 0, r.hoursAgo(100)),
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
	f.ID, f.FirstID, f.GUID = r.lastID+1, r.lastID+1, fmt.Sprint("guid-", r.lastID+1)
	f.FirstAt, f.Requests = r.hoursAgo(age), d.Redeliveries
	switch {
	case d.ReopenedAt > 0:
		f.Cause = "its receipt was lost"
	case d.Missing:
		f.Cause = "no receipt"
	case firstCode != 200:
		f.Cause = statuses[firstCode]
	}
	for n, code := 0, firstCode; n <= d.Redeliveries; n, code = n+1, oneOf(r.dice, 502, 403, 504) {
		r.lastID++
		f.AttemptID, f.LastAt = r.lastID, r.hoursAgo(age*(3-n)/3)
		f.Attempts = append(f.Attempts, ledger.Attempt{DeliveryID: f.ID, ID: f.AttemptID, At: f.LastAt, Redelivery: n > 0, Code: code, Status: statuses[code]})
	}
	return f
}

func (r *randomLedger) store(findings []ledger.Finding) {
	q := sqldb.Of(r.ledger).Single(r.Context())
	var attempts []ledger.Attempt
	for batch := range slices.Chunk(findings, 25) {
		want.NoError(r, sqldb.Insert(q, `
			INSERT INTO hookmend_deliveries (id, hook_id, guid, event, action, repository_id, attempt_id, first_id, first_at, first_read,
				last_at, ok_at, redeliveries, cause, missing, settled_at, proof, reopened_at, requests, gap, dismissed_at)
			VALUES (:id, :hook_id, :guid, :event, :action, :repository_id, :attempt_id, :first_id, :first_at, :first_read,
				:last_at, :ok_at, :redeliveries, :cause, :missing, :settled_at, :proof, :reopened_at, :requests, :gap, :dismissed_at)`, batch))
	}
	for _, f := range findings {
		attempts = append(attempts, f.Attempts...)
	}
	want.NoError(r, sqldb.Insert(q, `
		INSERT INTO hookmend_attempts (delivery_id, id, at, redelivery, code, status)
		VALUES (:delivery_id, :id, :at, :redelivery, :code, :status)`, attempts))
	// Each redelivery was asked for, so that it can count toward --max-redeliveries.
	want.NoError(r, q.Exec(`
		INSERT INTO hookmend_requests (delivery_id, at, redeliveries, answer, message)
		SELECT d.id, a.at, a.id - d.first_id - 1, ?, '' FROM hookmend_deliveries d JOIN hookmend_attempts a ON a.delivery_id = d.id
		WHERE d.hook_id = ? AND a.redelivery`, ledger.Accepted, findings[0].HookID))
}
