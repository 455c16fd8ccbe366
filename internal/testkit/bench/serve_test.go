package bench

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/testkit/examples"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// payload is JSON of about a size. Like a real one it is mostly fields, and has the ones that are indexed at its end.
func payload(size int) []byte {
	var fields strings.Builder
	for i := 0; fields.Len() < size-120; i++ {
		fmt.Fprintf(&fields, `"field_%d":"https://api.github.com/repos/acme/api/things/%d",`, i, i*7919)
	}
	return []byte(`{"action":"opened","pull_request":{` + fields.String() + `"number":1},"repository":{"full_name":"acme/api"},"sender":{"login":"a-bot"}}`)
}

var guids atomic.Int64

// load posts one body n times.
func load(r rig, url string, body []byte, n, connections int) (perSecond float64, p99 time.Duration) {
	return loadInTurn(r, url, []examples.Example{{Event: "pull_request", Body: body}}, n, connections)
}

// loadInTurn posts n deliveries with GitHub's headers over some connections, and returns how many went a second and the 99th percentile.
func loadInTurn(r rig, url string, events []examples.Example, n, connections int) (perSecond float64, p99 time.Duration) {
	client, times := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections, WriteBufferSize: 32 << 10}}, make([]time.Duration, n)
	defer client.CloseIdleConnections()
	headers := make([]http.Header, len(events))
	for i, e := range events {
		headers[i] = http.Header{
			"Content-Type": {"application/json"}, "User-Agent": {"GitHub-Hookshot/1a2b3c4"}, "X-Github-Event": {e.Event}, "X-Github-Hook-Id": {"512345678"},
			"X-Github-Hook-Installation-Target-Id": {"812345678"}, "X-Github-Hook-Installation-Target-Type": {"repository"},
		}
		signature.Sign(headers[i], fakegithub.Secret, e.Body)
	}
	var (
		next    atomic.Int64
		posting sync.WaitGroup
	)
	began := time.Now()
	for range connections {
		posting.Go(func() {
			for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
				req, _ := http.NewRequest(http.MethodPost, url, bytes.NewReader(events[int(i)%len(events)].Body))
				req.Header = headers[int(i)%len(events)].Clone()
				req.Header.Set("X-GitHub-Delivery", uuid.NewString())
				sent := time.Now()
				resp, err := client.Do(req)
				if err == nil {
					_, err = io.Copy(io.Discard, resp.Body) // or else the connection is not used again
				}
				if times[i] = time.Since(sent); err != nil || resp.Body.Close() != nil || resp.StatusCode/100 != 2 {
					r.Errorf("post: %v, %v", err, resp)
					return
				}
			}
		})
	}
	posting.Wait()
	slices.Sort(times)
	return float64(n) / time.Since(began).Seconds(), times[n*99/100]
}

// bareReceiver does one committed INSERT for each request, and nothing else.
func bareReceiver(r rig) *httptest.Server {
	where, err := dburl.Parse(r.database())
	want.NoError(r, err)
	db, err := where.Open("_journal_mode=WAL&_synchronous=FULL")
	want.NoError(r, err)
	r.Cleanup(func() { _ = db.Close() })
	connections, blob := 32, "BYTEA"
	if where.Engine == dburl.SQLite {
		connections, blob = 1, "BLOB"
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	db.MustExec(`CREATE TABLE events (guid TEXT PRIMARY KEY, body ` + blob + `)`)
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if _, err := db.Exec(db.Rebind(`INSERT INTO events VALUES (?, ?)`), req.Header.Get("X-GitHub-Delivery"), body); err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
}

func BenchmarkReceiver(b *testing.B) {
	each(b, func(r rig) {
		const n = 20_000
		bare, location, body := bareReceiver(r), r.database(), payload(8<<10)
		defer bare.Close()
		events := examples.Of(r, examples.DotCom)
		baseline, _ := loadInTurn(r, bare.URL, events, n, 32)
		serve, err := r.hookmend.Serve("127.0.0.1:0", "--ledger", location)
		want.NoError(r, err)
		defer serve.Kill()
		sent := 0
		r.aroundAnalyze([]string{location}, func(when string) {
			rate, p99 := loadInTurn(r, serve.URL+inbox.Path, events, n, 32)
			sent += n
			want.Equal(r, "events", testdb.Count(r, location, "SELECT count(*) FROM hookmend_events"), sent)
			ratio(r, "durable 202s"+when+", from 32 connections", "a second", rate, baseline, atLeast(2))
			figure(r, "p99"+when, "ms", ms(p99), atMost(100))
		})
		figure(r, "resident", "MB", resident(serve), atMost(128))

		var slowest time.Duration
		for i := range 20 {
			wait, err := r.hookmend.Start("wait", "--ledger", location, "--cursor", fmt.Sprint(sent+i), "--timeout", "10s")
			want.NoError(r, err)
			time.Sleep(300*time.Millisecond + time.Duration(i)*5*time.Millisecond) // to meet every phase of its polling
			load(r, serve.URL+inbox.Path, body, 1, 1)
			slowest = max(slowest, timed(func() { want.Equal(r, "exit", wait.Wait(), 0) }))
		}
		figure(r, "from the 202 to the exit of wait, slowest of 20", "ms", ms(slowest), atMost(250))
	})
}

// BenchmarkInboxDisk counts the pages that are in use. SQLite gives those that pruning frees to later events.
func BenchmarkInboxDisk(b *testing.B) {
	each(b, func(r rig) {
		const n = 20_000
		location := r.database()
		l := openLedger(r, location)
		bytesInUse := `SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size`
		if onPostgres(r) {
			bytesInUse = `SELECT pg_total_relation_size('hookmend_events') + pg_total_relation_size('hookmend_subjects')`
		}
		inUse := func() float64 { return float64(testdb.Count(r, location, bytesInUse)) }
		empty := inUse()
		serve, err := r.hookmend.Serve("127.0.0.1:0", "--ledger", location)
		want.NoError(r, err)
		defer serve.Kill()
		loadInTurn(r, serve.URL+inbox.Path, examples.Of(r, examples.DotCom), n, 32)
		figure(r, "disk for each stored event", "kB", (inUse()-empty)/n/1000, atMost(3))
		if onPostgres(r) {
			return // after pruning, a table is as large as its vacuums leave it
		}
		want.NoError(r, l.PruneEvents(r.Context(), ledger.Now().Add(time.Second), 0))
		want.Equal(r, "pruned events", testdb.Count(r, location, `SELECT count(*) FROM hookmend_events WHERE pruned`), n)
		figure(r, "disk that a pruned event still holds", "kB", (inUse()-empty)/n/1000, atMost(0.5))
	})
}

func BenchmarkReceiverMemory(b *testing.B) {
	each(b, func(r rig) {
		serve, err := r.hookmend.Serve("127.0.0.1:0", "--ledger", r.database())
		want.NoError(r, err)
		defer serve.Kill()
		for range 1000 {
			conn, err := net.Dial("tcp", strings.TrimPrefix(serve.URL, "http://"))
			want.NoError(r, err)
			r.Cleanup(func() { _ = conn.Close() })
			_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nX-GitHub-Delivery: a\r\nX-GitHub-Event: push\r\nX-GitHub-Hook-ID: 1\r\n"+
				"%s: sha256=00\r\nContent-Length: 1000000\r\n\r\n%0300000d", inbox.Path, signature.Header, 0)
			want.NoError(r, err)
		}
		load(r, serve.URL+inbox.Path, payload(8<<10), 1000, 32)
		figure(r, "resident, with 1,000 bodies stalled", "MB", resident(serve), atMost(128))
		load(r, serve.URL+inbox.Path, payload(24<<20), 24, 6)
		figure(r, "and with 24 MB deliveries from 6 connections on top", "MB", resident(serve), atMost(512))
	})
}

func openLedger(r rig, location string) *ledger.Ledger {
	l, err := ledger.Open(r.Context(), location)
	want.NoError(r, err)
	r.Cleanup(func() { _ = l.Close() })
	return l
}
