package tokens_test

import (
	"fmt"
	"log/slog"
	"os"
	"sync"
	"testing"

	"github.com/hookmend/hookmend/internal/inbox/tokens"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func TestATokenKeepsItsTimesAndEveryGrantUntilItIsRevoked(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		ctx := t.Context()
		log := slog.New(slog.DiscardHandler)
		l, err := ledger.Open(ctx, location)
		want.NoError(t, err)
		defer l.Close()
		_, err = tokens.Create(ctx, l, log, tokens.Token{Token: ledger.Token{Name: "bot", Hash: "h"}, ExpiresAt: 2000})
		want.NoError(t, err)
		want.Equal(t, "format", testdb.Count(t, location, `SELECT max(version_id) FROM hookmend_migrations`), 2)

		want.NoError(t, tokens.RecordUse(ctx, l, "h", 1000))
		var granting sync.WaitGroup
		for i := range 8 {
			granting.Go(func() {
				_, err := tokens.Grant(ctx, l, log, "bot", []string{fmt.Sprint("acme/r", i)})
				want.Equal(t, "error", err, nil)
			})
		}
		granting.Wait()
		token, err := tokens.ByHash(ctx, l, "h")
		want.NoError(t, err)
		want.Equal(t, "repositories", len(token.Repositories), 8)
		want.Equal(t, "times", []ledger.Time{token.LastUsedAt, token.ExpiresAt}, []ledger.Time{1000, 2000})

		want.NoError(t, tokens.Revoke(ctx, l, "bot"))
		want.Equal(t, "times left", testdb.Count(t, location, `SELECT count(*) FROM hookmend_token_times`), 0)
	})
}
