package ledger_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func TestATokenKeepsItsTimesAndEveryGrantUntilItIsRevoked(t *testing.T) {
	suite(t, func(t *testing.T, l *ledger.Ledger, location string) {
		ctx := t.Context()
		_, err := l.CreateToken(ctx, ledger.Token{Name: "bot", Hash: "h", ExpiresAt: 2000})
		want.NoError(t, err)
		want.NoError(t, l.RecordTokenUse(ctx, "h", 1000))
		var granting sync.WaitGroup
		for i := range 8 {
			granting.Go(func() {
				_, err := l.GrantRepositories(ctx, "bot", []string{fmt.Sprint("acme/r", i)})
				want.Equal(t, "error", err, nil)
			})
		}
		granting.Wait()
		token, err := l.Token(ctx, "h")
		want.NoError(t, err)
		want.Equal(t, "repositories", len(token.Repositories), 8)
		want.Equal(t, "times", []ledger.Time{token.LastUsedAt, token.ExpiresAt}, []ledger.Time{1000, 2000})

		want.NoError(t, l.RevokeToken(ctx, "bot"))
		want.Equal(t, "tokens left", testdb.Count(t, location, `SELECT count(*) FROM hookmend_tokens`), 0)
	})
}
