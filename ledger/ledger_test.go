package ledger_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

const now = ledger.Time(1_800_000_000_000)

func everywhere(t *testing.T, test func(t *testing.T, location string)) {
	testdb.Each(t, test)
	t.Run("pgbouncer", func(t *testing.T) { test(t, testdb.PgBouncer(t)) })
}

// suite runs a test on an open ledger of each kind.
func suite(t *testing.T, test func(t *testing.T, l *ledger.Ledger, location string)) {
	everywhere(t, func(t *testing.T, location string) { test(t, open(t, location), location) })
}

func open(t *testing.T, location string) *ledger.Ledger {
	t.Helper()
	l, err := ledger.Open(t.Context(), location)
	want.NoError(t, err)
	t.Cleanup(func() { want.NoError(t, l.Close()) })
	return l
}

func TestManyOpenANewLedgerTogether(t *testing.T) {
	everywhere(t, func(t *testing.T, location string) {
		var opening sync.WaitGroup
		for range 8 {
			opening.Go(func() {
				l, err := ledger.Open(t.Context(), location)
				if want.Equal(t, "error", err, nil); err == nil {
					want.Equal(t, "close", l.Close(), nil)
				}
			})
		}
		opening.Wait()
		want.Equal(t, "rows", testdb.Count(t, location, "SELECT count(*) FROM hookmend_receivers"), 1)
	})
}

func TestALedgerLivesBesideAnApplication(t *testing.T) {
	location := testdb.SQLite(t)
	testdb.Exec(t, location, "CREATE TABLE events (n INTEGER)", "INSERT INTO events VALUES (1)")
	open(t, location)
	want.Equal(t, "its rows", testdb.Count(t, location, "SELECT count(*) FROM events"), 1)
	want.Equal(t, "names without the prefix", testdb.Count(t, location,
		"SELECT count(*) FROM sqlite_schema WHERE name NOT LIKE 'hookmend_%' AND name NOT LIKE 'sqlite_%'"), 1)
}

func TestANewerLedgerIsRefusedByName(t *testing.T) {
	suite(t, func(t *testing.T, _ *ledger.Ledger, location string) {
		testdb.Exec(t, location, "INSERT INTO hookmend_migrations (version_id, is_applied) VALUES (999, TRUE)")
		_, err := ledger.Open(t.Context(), location)
		want.Error(t, err, "a newer hookmend wrote it (format 999")
	})
}

func TestAFileThatIsNotALedgerIsLeftAlone(t *testing.T) {
	const notes = "These are somebody's notes, and long enough to be taken for a header.\n"
	path := filepath.Join(t.TempDir(), "notes #1?.txt")
	want.NoError(t, os.WriteFile(path, []byte(notes), 0o600))
	_, err := ledger.Open(t.Context(), path)
	want.Error(t, err, "not a ledger")
	after, err := os.ReadFile(path)
	want.NoError(t, err)
	want.Equal(t, "the file", string(after), notes)
}

func leasedHook(t *testing.T, l *ledger.Ledger) (ledger.Hook, ledger.Lease) {
	t.Helper()
	hook, err := l.SaveHook(t.Context(), ledger.Hook{API: "github", Kind: ledger.RepositoryHook, GitHubID: 1, Name: "acme/api"})
	want.NoError(t, err)
	lease := ledger.Lease{HookID: hook.ID, Holder: "first"}
	_, acquired, err := l.Acquire(t.Context(), lease, now)
	want.NoError(t, err)
	want.Equal(t, "acquired", acquired, true)
	return hook, lease
}

func record(t *testing.T, l *ledger.Ledger, hook ledger.Hook, lease ledger.Lease, d ledger.Delivery) ledger.Delivery {
	t.Helper()
	d.HookID = hook.ID
	want.NoError(t, l.Record(t.Context(), lease, hook, []ledger.Finding{{Delivery: d}}))
	stored, err := l.Deliveries(t.Context(), []string{d.GUID})
	want.NoError(t, err)
	return stored[0]
}

func TestALapsedHolderCanWriteNothing(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, _ string) {
		hook, first := leasedHook(t, l)
		d, second := record(t, l, hook, first, ledger.Delivery{GUID: "a", FirstAt: now}), ledger.Lease{HookID: hook.ID, Holder: "second"}
		want.NoError(t, l.Renew(t.Context(), first.Holder, now+5000))
		for _, after := range []ledger.Time{19_999, 20_000} {
			_, acquired, err := l.Acquire(t.Context(), second, now+after)
			want.NoError(t, err)
			want.Equal(t, "acquired", acquired, after == 20_000)
		}
		// A pass makes all of its calls with such a context.
		ctx := first.Guard(t.Context())
		_, _, commitErr := l.CommitRequest(t.Context(), first, d, ledger.Unanswered, now)
		for write, err := range map[string]error{
			"CommitRequest":    commitErr,
			"Record":           l.Record(t.Context(), first, hook, nil),
			"Reopen":           l.Reopen(t.Context(), first, []int64{d.ID}, "lost"),
			"AnswerRequest":    l.AnswerRequest(ctx, ledger.Request{ID: 1, DeliveryID: d.ID, Answer: ledger.Refused}),
			"WithdrawRequest":  l.WithdrawRequest(ctx, ledger.Request{ID: 1}, d),
			"SetTrouble":       l.SetTrouble(ctx, &hook, ledger.Unreadable, "staged", now),
			"OpenGaps":         l.OpenGaps(ctx, ledger.Expired, []int64{d.ID}, now),
			"SaveBlindGap":     l.SaveBlindGap(ctx, ledger.BlindGap{HookID: hook.ID, Range: ledger.Range{From: 1, To: 2}}),
			"SavePayload":      l.SavePayload(ctx, ledger.Payload{DeliveryID: d.ID, Body: []byte("{}")}),
			"NoteFailedDetail": l.NoteFailedDetail(ctx, d.ID, now),
			"Forget":           l.Forget(ctx, hook.ID, []int64{d.ID}, now),
		} {
			if !errors.Is(err, ledger.ErrLeaseLost) {
				t.Errorf("%s: got %v, want the lease to be lost", write, err)
			}
		}
		after, err := l.Deliveries(t.Context(), []string{d.GUID})
		want.NoError(t, err)
		want.Equal(t, "the delivery", after, []ledger.Delivery{d})
	})
}

func TestARequestNeedsTheDeliveryAsItWasRead(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, _ string) {
		hook, lease := leasedHook(t, l)
		commits := func(d ledger.Delivery) bool {
			_, committed, err := l.CommitRequest(t.Context(), lease, d, ledger.Unanswered, now)
			want.NoError(t, err)
			return committed
		}
		a, b := record(t, l, hook, lease, ledger.Delivery{GUID: "a", FirstAt: now}), record(t, l, hook, lease, ledger.Delivery{GUID: "b", FirstAt: now})
		want.NoError(t, l.Dismiss(t.Context(), ledger.Dismissal{Deliveries: []int64{b.ID}}, now))
		want.Equal(t, "first, again, dismissed", []bool{commits(a), commits(a), commits(b)}, []bool{true, false, false})
	})
}

func TestSettledIsFinal(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, _ string) {
		hook, lease := leasedHook(t, l)
		unsettled := record(t, l, hook, lease, ledger.Delivery{GUID: "a", FirstAt: now})
		want.NoError(t, l.SettleByReplay(t.Context(), unsettled, now+1))
		want.Equal(t, "proof", record(t, l, hook, lease, unsettled).SettledBy, ledger.ByReplay)
	})
}

func TestAFailedRunKeepsTheLastSuccess(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, _ string) {
		want.NoError(t, l.RecordRun(t.Context(), ledger.LastRun{EndedAt: now, SucceededAt: now, QuotaLeft: 7}))
		want.NoError(t, l.RecordRun(t.Context(), ledger.LastRun{EndedAt: now + 1, QuotaLeft: 5}))
		run, err := l.LastRun(t.Context())
		want.NoError(t, err)
		want.Equal(t, "run", run, ledger.LastRun{EndedAt: now + 1, SucceededAt: now, QuotaLeft: 5})
	})
}
