package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/launch"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// visitor uses the console without a browser.
type visitor struct {
	*testing.T
	client  *http.Client
	console string
}

func signIn(t *testing.T, link string) visitor {
	jar, err := cookiejar.New(nil)
	want.NoError(t, err)
	console, path, _ := strings.Cut(link, "sign-in")
	v := visitor{T: t, client: &http.Client{Jar: jar}, console: console}
	v.open("sign-in" + path)
	return v
}

func (v visitor) open(path string) string {
	response, err := v.client.Get(v.console + path)
	want.NoError(v, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	want.NoError(v, err)
	return string(page)
}

var hiddenField = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="(\w+)">`)

// act agrees to an action, and waits until its page has the given words.
func (v visitor) act(query, outcome string) {
	path := "actions/new?" + query
	form := url.Values{"note": {"caught up by hand"}}
	for _, field := range hiddenField.FindAllStringSubmatch(v.open(path), -1) {
		form.Set(field[1], field[2])
	}
	if !form.Has("id") {
		v.Fatalf("%s has nothing to act on", query)
	}
	response, err := v.client.PostForm(v.console+path, form)
	want.NoError(v, err)
	want.NoError(v, response.Body.Close())
	v.waitFor(strings.TrimPrefix(response.Request.URL.Path, "/"), outcome)
}

func (v visitor) waitFor(path, words string) {
	want.Eventually(v, fmt.Sprintf("%q on /%s", words, path), func() bool { return strings.Contains(v.open(path), words) })
}

func TestTheIncidentCanBeMendedInTheConsole(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	keyboard, keys, err := os.Pipe()
	want.NoError(t, err)
	defer keyboard.Close()
	defer keys.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	var output launch.Output
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := run(ctx, options{binary: builtBinary, console: true}, keyboard, &output); err != nil {
			t.Error(err)
		}
	}()
	stop := func() {
		interrupt()
		<-ended
	}
	defer stop()
	want.Eventually(t, "the sign-in link", func() bool { return signInLink.MatchString(output.String()) || t.Failed() })
	if t.Failed() {
		return
	}

	v := signIn(t, signInLink.FindStringSubmatch(output.String())[1])
	want.Text(t, v.open(""), "A person is needed for 3 problems", "is down, and the next expiry at GitHub is in 4", "chat has 4 dead letters")
	want.Text(t, v.open("gaps"), "Saved, and can be replayed", "Never sent, and can be rebuilt", "Lost")
	want.Text(t, v.open("deliveries?state=recovered"), "acme/docs")

	v.act("do=redeliver&receiver=deploy&state=pending", "the rest were held back")
	fmt.Fprintln(keys)
	want.Eventually(t, "deploy to be back", func() bool { return strings.Contains(output.String(), "deploy is back") })
	v.act("do=redeliver&receiver=deploy&state=pending", "finished")
	v.act("do=replay&receiver=ci&next=replay", "finished")
	v.act("do=rebuild&receiver=ci&next=rebuild", "finished")
	v.act("do=dismiss&receiver=ci&next=none", "3 dismissed")
	v.act("do=retry&destination=chat", "4 queued")
	v.waitFor("", "Nothing needs a person.")

	stop()
	left, err := filepath.Glob(filepath.Join(temporary, "*"))
	want.NoError(t, err)
	want.Equal(t, "files left behind", left, nil)
	_, err = v.client.Head(v.console) //nolint:bodyclose // there is no answer
	want.Error(t, err)
}
