//go:build release

package release

import (
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// runInstalled runs hookmend in an empty folder, wants exit 0, and returns what it printed.
func runInstalled(t *testing.T, hookmend launch.Binary, args ...string) string {
	t.Helper()
	cmd := hookmend.Command(args...)
	cmd.Dir = t.TempDir()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func wantVersion(t *testing.T, path, wanted string) {
	t.Helper()
	hookmend := launch.Binary{Path: path}
	want.Text(t, runInstalled(t, hookmend, "version"), "hookmend "+wanted+" (", runtime.GOOS+"/"+runtime.GOARCH)
	want.Text(t, runInstalled(t, hookmend, "--version"), wanted)
	want.Equal(t, "the version in JSON", gjson.Get(runInstalled(t, hookmend, "version", "--json"), "version").Str, wanted)
}

// wantRecovery has a receiver miss five of eight events, and wants it to end up with each exactly once.
func wantRecovery(t *testing.T, path string) {
	t.Helper()
	github, receiver := fakegithub.Start(time.Now), fakegithub.StartSink()
	defer github.Close()
	defer receiver.Close()
	hook := github.AddHook("acme/api", receiver.URL)
	var guids []string
	emit := func(count int, reply fakegithub.Reply) {
		receiver.Always(reply)
		for range count {
			guids = append(guids, hook.Emit(fakegithub.Event{}))
		}
	}
	emit(2, fakegithub.Take)
	emit(5, fakegithub.Down)
	emit(1, fakegithub.Take)

	hookmend := launch.Binary{Path: path}.With("GITHUB_TOKEN="+fakegithub.Token, "HOOKMEND_LEDGER="+filepath.Join(t.TempDir(), "ledger.db"))
	reconcile := []string{"reconcile", "acme/api", "--api-url", github.URL, "--rate", "unlimited"}
	want.Text(t, runInstalled(t, hookmend, reconcile...), "5 recovered")
	runInstalled(t, hookmend, reconcile...)
	want.Text(t, runInstalled(t, hookmend, "gaps"), "No open gaps")
	for _, guid := range guids {
		want.Equal(t, "arrivals of "+guid, receiver.Took(guid), 1)
	}
}
