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

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/signature"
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

// load posts n signed deliveries over some connections, and returns how many went a second and the 99th percentile.
func load(r rig, url string, body []byte, n, connections int) (perSecond float64, p99 time.Duration) {
	client, times := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}, make([]time.Duration, n)
	defer client.CloseIdleConnections()
	header := http.Header{"Content-Type": {"application/json"}, "X-Github-Event": {"pull_request"}, "X-Github-Hook-Id": {"1"}}
	signature.Sign(header, fakegithub.Secret, body)
	var (
		next    atomic.Int64
		posting sync.WaitGroup
	)
	began := time.Now()
	for range connections {
		posting.Go(func() {
			for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
				req, _ := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
				req.Header = header.Clone()
				req.Header.Set("X-GitHub-Delivery", fmt.Sprintf("%016x", uint64(guids.Add(1))*0x9e3779b97f4a7c15))
				sent := time.Now()
				resp, err := client.Do(req)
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
		baseline, _ := load(r, bare.URL, body, n, 32)
		serve, err := r.hookmend.Serve("127.0.0.1:0", "--ledger", location)
		want.NoError(r, err)
		defer serve.Kill()
		sent := 0
		r.aroundAnalyze([]string{location}, func(when string) {
			rate, p99 := load(r, serve.URL+inbox.Path, body, n, 32)
			sent += n
			want.Equal(r, "events", testdb.Count(r, location, "SELECT count(*) FROM hookmend_events"), sent)
			ratio(r, "durable 202s"+when+", 8 KB from 32 connections", "a second", rate, baseline, atLeast(1))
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
