//go:build release

package release

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestAnInstallFromAGitURLRecoversAnOutage(t *testing.T) {
	source, elsewhere := taggedSource(t), newFolder(t)
	elsewhere.run(t, "git", "config", "--global", "url.file://"+source.path+".insteadOf", "https://"+module)

	// The made-up version must stay out of the real module cache, which serves only as the first proxy for the dependencies.
	downloads := filepath.Join(elsewhere.run(t, "go", "env", "GOMODCACHE"), "cache", "download")
	elsewhere.with(
		"GOPRIVATE="+module,
		"GOPROXY=file://"+downloads+","+elsewhere.run(t, "go", "env", "GOPROXY"),
		"GOMODCACHE="+t.TempDir(),
		"GOFLAGS=-trimpath -modcacherw",
		"GOBIN="+elsewhere.path,
	).run(t, "go", "install", module+"/cmd/hookmend@"+tag)

	wantVersion(t, elsewhere.join("hookmend"), tag)
	wantRecovery(t, elsewhere.join("hookmend"))
}

func TestAnInstallFromACheckoutKnowsItsVersion(t *testing.T) {
	bin := t.TempDir()
	source := taggedSource(t).with("GOBIN=" + bin)
	install := func(wanted string) {
		t.Helper()
		source.run(t, "go", "install", "./cmd/hookmend")
		wantVersion(t, filepath.Join(bin, "hookmend"), wanted)
	}

	install(tag)

	source.change(t)
	install(tag + "+dirty")

	source.run(t, "git", "commit", "--quiet", "--all", "--message", "Change")
	seconds, err := strconv.ParseInt(source.run(t, "git", "log", "-1", "--format=%ct"), 10, 64)
	want.NoError(t, err)
	commit := source.run(t, "git", "rev-parse", "HEAD")
	install("v0.99.1-0." + time.Unix(seconds, 0).UTC().Format("20060102150405") + "-" + commit[:12])

	want.NoError(t, os.RemoveAll(source.join(".git")))
	install("(devel)")
}
