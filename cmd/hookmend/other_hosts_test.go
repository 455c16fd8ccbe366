package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// Each call goes to a proxy on loopback, which notes the host that it was meant for and lets nothing through.
func TestATokenGoesOnlyToTheHostThatWasMeant(t *testing.T) {
	t.Parallel()
	const (
		server  = "git.corp.invalid"
		refused = "exit 2"
		dotCom  = "api.github.com:443"
	)
	location := testdb.SQLite(t)
	newStage(t, location).run("migrate")
	programs := t.TempDir()
	ssh := "#!/bin/sh\ncase $2 in work) echo hostname " + server + ";; home.alias) echo hostname github.com;; *) echo hostname $2;; esac\n"
	want.NoError(t, os.WriteFile(filepath.Join(programs, "ssh"), []byte(ssh), 0o700)) //nolint:gosec // it is a program

	for _, c := range []struct{ command, variable, remotes, goesTo string }{
		{command: "wait run https://" + server + "/acme/api/actions/runs/1", goesTo: refused},
		{command: "wait merge acme.ghe.com/acme/api/pull/1", goesTo: refused},
		{command: "wait checks --branch https://" + server + "/acme/api/tree/main", goesTo: refused},
		{command: "wait run https://" + server + "/acme/api/actions/runs/1 --repo acme/api", goesTo: refused},
		{command: "wait run 1 --repo " + server + "/acme/api", goesTo: refused},
		{command: "wait run 1", variable: "GH_REPO=" + server + "/acme/api", goesTo: refused},
		{command: "wait run 1", remotes: "https://" + server + "/acme/api", goesTo: refused},
		{command: "wait run 1", remotes: "git@" + server + ":acme/api.git", goesTo: refused},
		{command: "wait run 1", remotes: "ssh://acme@acme.ghe.com:22/acme/api.git", goesTo: refused},
		{command: "wait run 1", remotes: "work:acme/api.git", goesTo: refused},
		{command: "wait run 1 --repo acme/api", remotes: "https://" + server + "/acme/api", goesTo: refused},
		{command: "wait run 1", remotes: "https://acme.ghe.com/acme/api", variable: "GH_HOST=" + server, goesTo: refused},
		{command: "reconcile git@" + server + ":acme/api.git", goesTo: refused},
		{command: "reconcile " + server + "/acme/api --api-url https://api.github.com/", goesTo: refused},

		{command: "wait run 1 --repo acme/api", variable: "GH_HOST=" + server, goesTo: server + ":443"},
		{command: "wait run 1", remotes: "git@acme.ghe.com:acme/api", variable: "GH_HOST=acme.ghe.com", goesTo: "api.acme.ghe.com:443"},
		{command: "wait run 1", remotes: "work:acme/api https://github.com/acme/api", variable: "GH_HOST=" + server, goesTo: server + ":443"},
		{command: "wait run 1 --api-url https://" + server + "/api/v3", remotes: "work:acme/api", goesTo: server + ":443"},
		{command: "reconcile acme/api", variable: "GH_HOST=" + server, goesTo: server + ":443"},

		{command: "wait run https://github.com/acme/api/actions/runs/1", variable: "GH_HOST=" + server, goesTo: dotCom},
		{command: "reconcile https://github.com/acme/api", variable: "GH_HOST=" + server, goesTo: dotCom},
		{command: "wait run 1", remotes: "git@home.alias:acme/api", goesTo: dotCom},
		{command: "wait run 1", remotes: "git@github.com-work:acme/api", goesTo: dotCom},
		{command: "wait run 1 --repo acme/web", remotes: "https://" + server + "/acme/api", goesTo: dotCom},

		{command: "wait run 1 --timeout 1s --no-github", remotes: "work:acme/api", goesTo: "exit 8"},
		{command: "wait run 1 --timeout 1s", remotes: "work:acme/api", variable: "GITHUB_TOKEN=", goesTo: "exit 8"},
	} {
		asked := make(chan string, 100)
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			asked <- r.Host
			w.WriteHeader(http.StatusForbidden)
		}))
		t.Cleanup(proxy.Close)
		s := newStage(t, location)
		s.hookmend = s.hookmend.With(checkoutWith(t, strings.Fields(c.remotes))...).With(strings.Fields(c.variable)...).
			With("HOOKMEND_API_URL=", "HTTPS_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=", "PATH="+programs+string(os.PathListSeparator)+os.Getenv("PATH"))

		p := s.start(strings.Fields(c.command)...)
		want.Eventually(t, "a call or an exit", func() bool { return len(asked) > 0 || p.Ended() })
		p.Kill()
		got := fmt.Sprint("exit ", p.Wait())
		if len(asked) > 0 {
			got = <-asked
		}
		if got != c.goesTo || got == refused && !strings.Contains(p.Stderr.String(), "--api-url") {
			t.Errorf("%+v: got %s\n%s", c, got, &p.Stderr)
		}
	}
}

// checkoutWith returns the variables for a new checkout. Its remotes are origin and then upstream.
func checkoutWith(t *testing.T, remotes []string) []string {
	variables := []string{"GIT_DIR=" + t.TempDir(), "GIT_CONFIG_GLOBAL=" + os.DevNull}
	git := func(args ...string) {
		cmd := exec.Command("git", args...)
		cmd.Env = append(os.Environ(), variables...)
		want.NoError(t, cmd.Run())
	}
	git("init")
	for i, remote := range remotes {
		git("remote", "add", []string{"origin", "upstream"}[i], remote)
	}
	return variables
}
