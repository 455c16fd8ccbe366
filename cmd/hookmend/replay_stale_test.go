package main

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// newDeploymentWithAGap has lost the push of commit 1, and saved its payload. Its receiver is up again.
func newDeploymentWithAGap(t *testing.T) *deployment {
	d := newDeployment(newStage(t, testdb.SQLite(t)))
	d.sink.Always(fakegithub.Down)
	d.push(http.StatusBadGateway, "main", 1)
	d.output("reconcile", "acme/api", "--confirm-timeout", "1s")
	d.output("reconcile", "acme/api", "--window", "1h")
	d.sink.Always(fakegithub.Take)
	d.at = time.Now().Add(-20 * time.Second)
	return d
}

func (d *deployment) deleteHook() {
	d.github.Set(func(*fakegithub.Settings) { d.hooks[0].Owner.Hooks = nil })
}

func (d *deployment) recreateHook() {
	d.deleteHook()
	d.hooks[0] = d.github.AddHook("acme/api", d.hooks[0].URL)
}

// replayGaps returns what the command printed, and the commits that it sent.
func (d *deployment) replayGaps(flags ...string) (string, []int) {
	before := len(d.sink.Arrivals())
	printed := d.output(append([]string{"replay", "--gaps", "--to", d.sink.URL}, flags...)...)
	return printed, commitsOf(d.sink.Arrivals()[before:])
}

func TestReplayWithholdsAPushForOneThatHasArrivedSinceTheLastPass(t *testing.T) {
	for name, change := range map[string]func(*deployment){
		"by the same hook":                    func(*deployment) {},
		"by a new hook that no pass has seen": (*deployment).recreateHook,
		"by a new hook that a pass has read": func(d *deployment) {
			d.recreateHook()
			d.output("reconcile", "acme/api")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDeploymentWithAGap(t)
			change(d)
			later := d.hooks[0].Emit(d.next("main", 2))
			printed, sent := d.replayGaps()
			want.Text(t, printed, "superseded by "+later)
			want.Equal(t, "sent", sent, nil)

			printed, sent = d.replayGaps("--force")
			want.Text(t, printed, "it is stale, since the later "+later)
			want.Equal(t, "forced", sent, []int{1})
		})
	}
}

func TestReplaySendsAPushThatNothingHasSuperseded(t *testing.T) {
	for name, change := range map[string]func(*deployment){
		"a push to another branch arrived": func(d *deployment) { d.push(http.StatusOK, "other", 2) },
		"a later push failed":              func(d *deployment) { d.push(http.StatusBadGateway, "main", 2) },
		"the hook is gone for good": func(d *deployment) {
			d.deleteHook()
			d.output("reconcile", "acme/api")
		},
		"another live hook took a later push": func(d *deployment) {
			d.github.AddHook("acme/api", d.hooks[0].URL).Seed(d.next("main", 2), http.StatusOK)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDeploymentWithAGap(t)
			change(d)
			printed, sent := d.replayGaps()
			want.NoText(t, printed, "judged as of")
			want.Equal(t, "sent", sent, []int{1})
		})
	}
}

func TestReplayHoldsAPushWhileGitHubFailsToShowALaterOne(t *testing.T) {
	t.Parallel()
	d := newDeploymentWithAGap(t)
	d.push(http.StatusOK, "other", 2)
	d.github.Set(func(settings *fakegithub.Settings) {
		settings.Fault = func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			if !strings.Contains(r.URL.Path, "/deliveries/") {
				return false
			}
			w.WriteHeader(http.StatusNotFound)
			return true
		}
	})
	printed, sent := d.replayGaps()
	want.Text(t, printed, "GitHub has failed to show", "run hookmend reconcile --repo acme/api --hook")
	want.Equal(t, "sent", sent, nil)
}

func TestReplayWithoutACredentialSaysAsOfWhenItJudged(t *testing.T) {
	t.Parallel()
	d := newDeploymentWithAGap(t)
	d.hookmend = d.hookmend.With("GITHUB_TOKEN=")
	printed, sent := d.replayGaps()
	want.Text(t, printed, "judged as of 20")
	want.Equal(t, "sent", sent, []int{1})
}
