package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

const (
	storedEvents = 1_000_000
	quietWaiters = 250
)

// BenchmarkQuietWaiters has each client wait, from cursor 0, for the first event of its own repository.
func BenchmarkQuietWaiters(b *testing.B) {
	each(b, func(r rig) {
		location := r.database()
		secret := fillForWaiters(r, location)
		serve, err := r.hookmend.Serve("127.0.0.1:0", "--ledger", location)
		want.NoError(r, err)
		defer serve.Kill()
		inboxMedian := func() time.Duration {
			return median(301, func() time.Duration {
				time.Sleep(3 * time.Millisecond) // so that the deliveries span many polls
				return timed(func() { deliverPush(r, serve.URL, "acme/api") })
			})
		}
		idle := inboxMedian()

		answeredAt := make([]time.Time, quietWaiters)
		var waiting sync.WaitGroup
		for i := range quietWaiters {
			waiting.Go(func() {
				req, _ := http.NewRequest(http.MethodGet, fmt.Sprintf("%s/api/wait?cursor=0&repo=acme/quiet-%d", serve.URL, i), nil)
				req.Header.Set("Authorization", "Bearer "+secret)
				wantStatus(r, req, http.StatusOK)
				answeredAt[i] = time.Now()
			})
		}
		time.Sleep(time.Second)
		ratio(r, "the inbox's median with 250 waiting, against none", "ms", ms(inboxMedian()), ms(idle), atMost(1.5))

		sentAt := make([]time.Time, quietWaiters)
		for i := range quietWaiters {
			sentAt[i] = time.Now()
			deliverPush(r, serve.URL, fmt.Sprint("acme/quiet-", i))
		}
		waiting.Wait()
		delays := make([]time.Duration, quietWaiters)
		for i := range delays {
			delays[i] = answeredAt[i].Sub(sentAt[i])
		}
		figure(r, "from a delivery to its waiter's answer, slowest of 250", "ms", ms(slices.Max(delays)), atMost(1000))
		figure(r, "resident", "MB", resident(serve), atMost(128))
	})
}

// fillForWaiters stores the events of one busy repository, and returns a token for its account.
func fillForWaiters(r rig, location string) (secret string) {
	l := openLedger(r, location)
	testdb.Exec(r, location, fmt.Sprintf(`
		INSERT INTO hookmend_events (source, guid, hook_id, event, action, repository, sender, on_pull_request, size, received_at, headers)
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		SELECT 'hook', 'g' || i, 1, 'push', '', 'acme/api', '', FALSE, 0, %d, '{}' FROM n`, storedEvents, int64(ledger.Now())),
		`ANALYZE`)
	secret, hash := ledger.NewSecret()
	_, err := l.CreateToken(r.Context(), ledger.Token{Name: "team", Hash: hash, Repositories: []string{"acme/*"}})
	want.NoError(r, err)
	return secret
}

func deliverPush(r rig, server, repository string) {
	body := fmt.Appendf(nil, `{"ref":"refs/heads/main","repository":{"full_name":%q}}`, repository)
	req, err := http.NewRequest(http.MethodPost, server+inbox.Path, bytes.NewReader(body))
	want.NoError(r, err)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("X-GitHub-Event", "push")
	req.Header.Set("X-GitHub-Hook-ID", "1")
	req.Header.Set("X-GitHub-Delivery", fmt.Sprintf("%016x", guids.Add(1)))
	signature.Sign(req.Header, fakegithub.Secret, body)
	wantStatus(r, req, http.StatusAccepted)
}

func wantStatus(r rig, req *http.Request, status int) {
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		r.Error(err)
		return
	}
	defer resp.Body.Close()
	want.Equal(r, req.URL.Path, resp.StatusCode, status)
}
