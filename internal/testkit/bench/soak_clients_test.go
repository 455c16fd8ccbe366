package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

const soakWaiters = 4

// soakClients are the people and programs that read from the replicas.
type soakClients struct {
	*soak
	reader    launch.Binary // has a token for the HTTP API
	followers []*follower

	runs, verdicts, wrongVerdicts, waitRestarts atomic.Int64

	mu          sync.Mutex
	pages       int
	failedPages []failedPage
}

type failedPage struct {
	at  time.Time
	err error
}

func (s *soak) startClients(ctx context.Context, working *sync.WaitGroup) *soakClients {
	token := strings.TrimSpace(s.command("token", "create", "soak", "--admin"))
	c := &soakClients{soak: s, reader: s.current.With("HOOKMEND_SERVER_TOKEN=" + token)}
	for _, r := range []*replica{s.steady, s.victim} {
		c.followers = append(c.followers, startFollower(s, c.reader, r))
	}
	for range soakWaiters {
		working.Go(func() { repeat(ctx, time.Second, c.waitForOneRun) })
	}

	jar, err := cookiejar.New(nil)
	want.NoError(s, err)
	browser, console := &http.Client{Jar: jar, Timeout: 30 * time.Second}, s.steady.process.AdminURL
	response, err := browser.PostForm(console+"/sign-in", url.Values{"token": {token}})
	want.NoError(s, err)
	want.NoError(s, response.Body.Close())
	want.Eventually(s, "the receiver's first pass", func() bool { return s.count(`hookmend_hooks WHERE receiver <> ''`) > 0 })
	hookPage := fmt.Sprint("/hooks/", s.hook.ID)
	for _, path := range []string{"/", hookPage, "/receivers/inbox", "/deliveries", "/gaps", "/destinations"} {
		working.Go(func() { repeat(ctx, 5*time.Second, func() { c.refresh(browser, console+path) }) })
	}
	return c
}

// waitForOneRun starts a workflow run, waits for it through the load balancer, and ends it five seconds later. Every third fails.
// The wait does not ask GitHub, so a run whose webhook failed ends only when that is recovered.
func (c *soakClients) waitForOneRun() {
	run := fakegithub.Run{ID: c.runs.Add(1), Name: "CI", Commit: strings.Repeat("a", 40)}
	conclusion, wanted := "success", 0
	if run.ID%3 == 0 {
		conclusion, wanted = "failure", 4
	}
	repository, subject := c.github.Repository("acme/api"), fmt.Sprint("run", run.ID)
	c.traffic.emit(subject, repository.SetRun(run))

	exit := make(chan int, 1)
	go func() { exit <- c.waitThroughErrors(run.ID) }()
	time.Sleep(5 * time.Second)
	endedEarly := len(exit) > 0
	run.Conclusion = conclusion
	c.traffic.emit(subject, repository.SetRun(run))
	code := <-exit
	c.verdicts.Add(1)
	if code != wanted || endedEarly {
		c.wrongVerdicts.Add(1)
		c.Errorf("wait run %d: exit %d, want %d; before the run ended: %t", run.ID, code, wanted, endedEarly)
	}
}

// waitThroughErrors runs wait again while it exits 1, as a script would, and returns its last exit code.
func (c *soakClients) waitThroughErrors(id int64) (code int) {
	for range 30 {
		wait, err := c.reader.Start("wait", "run", fmt.Sprint(id), "--repo", "acme/api", "--no-github", "--server", c.balancer.url,
			"--timeout", (*soakFor/10 + time.Minute).String())
		if err != nil {
			c.Error(err)
			return -1
		}
		if code = wait.Wait(); code != 1 {
			break
		}
		c.waitRestarts.Add(1)
		time.Sleep(time.Second)
	}
	return code
}

// refresh asks for a page as an open tab does, and wants to be still signed in.
func (c *soakClients) refresh(browser *http.Client, page string) {
	body, err := fetch(browser, page)
	if err == nil && !strings.Contains(body, "Sign out") {
		err = fmt.Errorf("%s: not signed in", page)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pages++
	if err != nil {
		c.failedPages = append(c.failedPages, failedPage{at: time.Now(), err: err})
	}
}

// fetch returns the body of an answer, which must be a 200.
func fetch(client *http.Client, page string) (string, error) {
	response, err := client.Get(page)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", page, response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func (c *soakClients) check() {
	c.require("verdicts of wait run", "runs", float64(c.verdicts.Load()), atLeast(soakWaiters))
	c.require("wrong, early or missing verdicts", "runs", float64(c.wrongVerdicts.Load()), atMost(0))
	c.note("wait exited 1 and was run again %d times", c.waitRestarts.Load())

	var guids []string
	for _, event := range c.ledgerEvents() {
		guids = append(guids, event.guid)
	}
	for _, f := range c.followers {
		f.check(guids)
	}

	c.note("console pages: %d, of which %d failed", c.pages, len(c.failedPages))
	unexcused := slices.DeleteFunc(c.failedPages, func(page failedPage) bool {
		return page.at.After(c.failoverBegan) && page.at.Before(c.failoverEnded.Add(time.Second))
	})
	for _, page := range unexcused[:min(len(unexcused), 3)] {
		c.Logf("after %s: %v", page.at.Sub(c.began).Round(time.Second), page.err)
	}
	c.require("console pages that failed outside the failover", "pages", float64(len(unexcused)), atMost(0))
}
