package ledger_test

import (
	"fmt"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestAGoneHookStaysWhileItHasAnOpenUnloggedGapAndTakesItsAuditWithIt(t *testing.T) {
	const dismissedBefore = 100
	testdb.Each(t, func(t *testing.T, location string) {
		ctx := t.Context()
		l, err := ledger.Open(ctx, location)
		want.NoError(t, err)
		defer l.Close()
		want.NoError(t, l.Dismiss(ctx, ledger.Dismissal{Before: dismissedBefore}, 200))
		var hookIDs []int64
		for i, fact := range []ledger.Fact{
			{GUID: "open", Status: ledger.FactMissing, At: dismissedBefore},
			{GUID: "dismissed-by-time", Status: ledger.FactMissing, At: dismissedBefore - 1},
			{GUID: "dismissed-by-guid", Status: ledger.FactMissing, At: 150, DismissedAt: 200},
			{GUID: "rebuilt", Status: ledger.FactRebuilt, At: 150},
		} {
			hook, err := l.SaveHook(ctx, ledger.Hook{Kind: ledger.RepositoryHook, GitHubID: int64(i + 1)})
			want.NoError(t, err)
			want.NoError(t, l.SetTrouble(ctx, &hook, ledger.Gone, "", 300))
			fact.HookID = hook.ID
			want.NoError(t, l.AddFacts(ctx, fact))
			testdb.Exec(t, location, fmt.Sprintf(`INSERT INTO hookmend_audit_progress (hook_id, repository_id, memory) VALUES (%d, 0, '{}')`, hook.ID))
			hookIDs = append(hookIDs, hook.ID)
		}

		want.NoError(t, l.PruneHooks(ctx, hookIDs, 1000))
		for table, column := range map[string]string{"hookmend_hooks": "id", "hookmend_facts": "hook_id", "hookmend_audit_progress": "hook_id"} {
			want.Equal(t, "rows of "+table, testdb.Count(t, location, `SELECT count(*) FROM `+table), 1)
			want.Equal(t, "the hook in "+table, int64(testdb.Count(t, location, `SELECT `+column+` FROM `+table)), hookIDs[0])
		}
	})
}
