package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/inbox"
	"github.com/hookmend/hookmend/internal/signature"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

var reconcileArgs = []string{"reconcile", "--repo", "acme/api"}

func addressOf(p *launch.Process) string { return strings.TrimPrefix(p.URL, "http://") }

func TestFourPassesOnANewLedgerSendEachOnce(t *testing.T) {
	eachStage(t, func(s *stage) {
		s.seedFailures(150)
		var passes []*launch.Process
		for range 4 {
			passes = append(passes, s.start(reconcileArgs...))
		}
		for _, p := range passes {
			want.Equal(s, "exit: "+p.Stderr.String(), p.Wait(), 0)
		}
		want.Equal(s, "held and arrived", []int{s.sink.Count(), len(s.sink.Arrivals())}, []int{150, 150})
	})
}

func TestAPassStoppedMidDrainSendsEachOnce(t *testing.T) {
	eachStage(t, func(s *stage) {
		s.seedFailures(90)
		var running atomic.Pointer[launch.Process]
		// Each signal comes while GitHub is carrying out a request that it has not answered.
		s.sink.Answer(func(fakegithub.Arrival) fakegithub.Reply {
			if s.sink.Count() == 30 {
				go running.Load().Stop(syscall.SIGTERM)
			} else if s.sink.Count() == 60 {
				running.Load().Kill()
			}
			return fakegithub.Take
		})
		running.Store(s.start(append(reconcileArgs, "--rate", "20")...))
		want.Equal(s, "exit after SIGTERM", running.Load().Wait(), 0)
		want.Text(s, running.Load().Stdout.String(), "Stopped early: the run was interrupted")
		running.Store(s.start(reconcileArgs...))
		want.Equal(s, "exit after SIGKILL", running.Load().Wait(), -1)
		want.Text(s, s.run(reconcileArgs...), " 0 pending")
		want.Equal(s, "held and arrived", []int{s.sink.Count(), len(s.sink.Arrivals())}, []int{90, 90})
	})
}

func TestEveryKeepsRunningAndServesMetrics(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	p := s.start(append(reconcileArgs, "--every", "200ms", "--admin-listen", "127.0.0.1:0")...)
	want.Eventually(s, "a pass", func() bool { return strings.Contains(p.Stdout.String(), "0 recovered") })
	s.hooks[0].Seed(fakegithub.Event{}, 502)
	admin := "http://" + regexp.MustCompile(`admin-listen=(\S+)`).FindStringSubmatch(p.Stderr.String())[1]
	want.Eventually(s, "the recovery", func() bool {
		_, body := get(s, admin+"/metrics", "")
		return strings.Contains(body, "hookmend_recovered_total 1")
	})
	want.Equal(s, "exit", p.Stop(syscall.SIGTERM), 0)
}

func TestWhatServeMissedIsInTheLedgerOnceAndFollowersSeeIt(t *testing.T) {
	eachStage(t, func(s *stage) {
		serve := s.serve("127.0.0.1:0")
		s.hookmend = s.hookmend.With("HOOKMEND_SERVER_TOKEN=" + strings.TrimSpace(s.run("token", "create", "all", "--owner")))
		followers := []*launch.Process{s.start("events", "--follow"), s.start("events", "--follow", "--server", serve.URL)}
		var guids []string
		emit := func(n int) {
			for range n {
				guids = append(guids, s.hooks[0].Emit(fakegithub.Event{}))
			}
		}
		caughtUp := func() {
			for _, follower := range followers {
				want.Eventually(s, "a follower", func() bool { return strings.Count(follower.Stdout.String(), "\n") >= len(guids) })
			}
		}
		emit(5)
		caughtUp()
		want.Equal(s, "exit", serve.Stop(syscall.SIGTERM), 0)
		emit(20)
		s.serve(addressOf(serve))
		want.Text(s, s.run(reconcileArgs...), "receipts   the ledger", "20 recovered, 0 pending")
		caughtUp()
		listed := s.run("events")
		want.Equal(s, "events", regexp.MustCompile(`\S{36}`).FindAllString(listed, -1), guids)
		for _, follower := range followers {
			want.Equal(s, "followed", follower.Stdout.String(), listed)
			want.Equal(s, "exit", follower.Stop(syscall.SIGINT), 0)
		}
	})
}

func post(url, guid string) (code int) {
	req, _ := http.NewRequest(http.MethodPost, url+inbox.Path, strings.NewReader("{}"))
	req.Header = http.Header{"X-Github-Delivery": {guid}, "X-Github-Event": {"push"}, "X-Github-Hook-Id": {"1"}}
	signature.Sign(req.Header, fakegithub.Secret, []byte("{}"))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestAKillUnderLoadLosesNothingThatWasAccepted(t *testing.T) {
	eachStage(t, func(s *stage) {
		var (
			serve    = s.serve("127.0.0.1:0")
			posting  sync.WaitGroup
			count    atomic.Int64
			accepted [16][]string
		)
		for worker := range accepted {
			posting.Go(func() {
				for i := 0; !serve.Ended(); i++ {
					if guid := fmt.Sprint("g", worker, "-", i, "."); post(serve.URL, guid) == http.StatusAccepted {
						if accepted[worker] = append(accepted[worker], guid); count.Add(1) == 500 {
							serve.Kill()
						}
					}
				}
			})
		}
		posting.Wait()
		listed := s.run("events")
		for _, guids := range accepted {
			want.Text(s, listed, guids...)
		}
	})
}

func TestADeliveryThatHasBegunOutlivesSIGTERM(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	serve := s.serve("127.0.0.1:0")
	conn, err := net.Dial("tcp", addressOf(serve))
	want.NoError(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nX-GitHub-Delivery: a\r\nX-GitHub-Event: push\r\nX-GitHub-Hook-ID: 1\r\n%s: %s\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n",
		inbox.Path, signature.Header, signature.Of(fakegithub.Secret, []byte("{}")))
	_, err = conn.Read(make([]byte, 100))
	want.NoError(t, err)
	go serve.Stop(syscall.SIGTERM)
	want.Eventually(t, "the drain", func() bool {
		code, _ := get(t, serve.AdminURL+"/readyz", "")
		return code == http.StatusServiceUnavailable
	})
	fmt.Fprint(conn, "{}")
	answer, _ := io.ReadAll(conn)
	want.Text(t, string(answer), "202 Accepted")
	want.Equal(t, "exit and events", []int{serve.Wait(), s.count("hookmend_events")}, []int{0, 1})
}

func TestALedgerThatHangsIsA503(t *testing.T) {
	eachStage(t, func(s *stage) {
		serve := s.serve("127.0.0.1:0")
		tx, err := testdb.Open(s, s.location).Begin()
		want.NoError(s, err)
		block := "UPDATE hookmend_receivers SET ended_at = 0"
		if strings.HasPrefix(s.location, "postgres") {
			block = "LOCK TABLE hookmend_events"
		}
		_, err = tx.Exec(block)
		want.NoError(s, err)
		want.Equal(s, "while it hangs", post(serve.URL, "a"), 503)
		want.NoError(s, tx.Rollback())
		want.Equal(s, "afterwards", post(serve.URL, "a"), 202)
	})
}

func TestOneOfThreeRelaysIsKilledMidSend(t *testing.T) {
	t.Parallel()
	const rows, concurrency = 600, 4
	s := newStage(t, testdb.Postgres(t))
	var inFlight sync.Map
	stuck, held := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		s.sink.ServeHTTP(httptest.NewRecorder(), r)
		inFlight.Store(r.Header.Get("X-GitHub-Delivery"), true)
		<-r.Context().Done()
	})), 0
	defer stuck.Close()
	victim := s.serve("127.0.0.1:0", "--forward", "app="+stuck.URL, "--forward-concurrency", fmt.Sprint(concurrency))
	testdb.Exec(t, s.location, fmt.Sprintf("INSERT INTO hookmend_outbox (destination, event, body) SELECT 'app', 'e', '{}' FROM generate_series(1, %d)", rows))
	want.Eventually(t, "the victim's sends", func() bool { return s.sink.Count() == concurrency })
	for range 2 {
		s.serve("127.0.0.1:0", "--forward", "app="+s.sink.URL)
	}
	victim.Kill()
	want.Eventually(t, "the takeover", func() bool {
		time.Sleep(time.Second / 4)
		return s.count("hookmend_outbox WHERE state = 'sent'") == rows
	})
	for guid := range inFlight.Range {
		held++
		want.Equal(t, "arrivals of a row that was in flight", s.sink.Took(guid.(string)), 2)
	}
	want.Equal(t, "held, arrived", []int{s.sink.Count(), len(s.sink.Arrivals())}, []int{rows, rows + held})
}

func TestAReceiverThatFreezesInItsTurnIsCutOff(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.Postgres(t))
	serve := s.serve("127.0.0.1:0")
	frozen, err := testdb.Open(t, s.location).Begin()
	want.NoError(t, err)
	_, err = frozen.Exec("INSERT INTO hookmend_events SELECT * FROM hookmend_events")
	want.NoError(t, err)
	want.Equal(t, "the first delivery that waits for its turn", post(serve.URL, "a"), http.StatusAccepted)
	want.Error(t, frozen.Commit())
}
