package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

func receive(w *testworld.World, guid, event, repository, members string) {
	body := fmt.Appendf(nil, `{%s,"repository":{"full_name":%q}}`, members, repository)
	received := ledger.Event{Source: "hook:1", HookID: 1, GUID: guid, Event: event, Repository: repository, ReceivedAt: ledger.Now(), Body: body, Size: int64(len(body))}
	w.Must(w.Ledger.Receive(w.T.Context(), []ledger.Arrival{{Event: received}}))
}

func TestTheSearchBoxTakesWhatPeoplePaste(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		const guid = "72d3162e-cc78-11e3-81ab-4c9367dc0958"
		w.Pass()
		receive(w, guid, "pull_request", "acme/api", `"pull_request":{"number":42}`)
		receive(w, "a", "push", "acme/api", `"ref":"refs/heads/main"`)
		receive(w, "b", "push", "Acme/Web", `"ref":"refs/heads/main"`)
		receive(w, "c", "push", "Acme/Web", `"ref":"refs/heads/fix/Login"`)
		r := newReader(w).signIn()
		search := func(words string) answer { return r.get("deliveries?q=" + url.QueryEscape(words)) }

		for wanted, spellings := range map[string][]string{
			"deliveries/" + guid:                               {guid, ` "` + strings.ToUpper(guid) + `" `},
			"deliveries?repo=acme/web":                         {"acme/web", "WEB", "https://github.com/Acme/Web", "https://github.com/acme/web/actions"},
			"deliveries?subject=acme/api#42":                   {"acme/api#42", "#42", "42", "PR 42", "acme/api 42", "https://github.com/acme/api/pull/42/files?w=1"},
			"deliveries?subject=acme/web@refs/heads/fix/Login": {"fix/Login", "refs/heads/fix/Login", "github.com/acme/web/tree/fix/Login"},
			"deliveries?hook=103":                              {"https://github.com/acme/api/settings/hooks/103?tab=deliveries"},
			"deliveries":                                       {"", " "},
		} {
			for _, words := range spellings {
				page := search(words)
				reached, err := url.QueryUnescape(strings.TrimPrefix(page.url, r.site))
				w.Must(err)
				want.Equal(w.T, "where "+words+" leads", reached, wanted)
				want.Equal(w.T, "the status of "+words, page.status, http.StatusOK)
			}
		}
		want.Text(w.T, search("main").text(), "Which one? acme/api@refs/heads/main acme/web@refs/heads/main")
		for _, words := range []string{"acme/wbe", "<b>\x00\xff"} {
			want.Text(w.T, search(words).text(), "Nothing in this ledger has that name")
		}
		want.Text(w.T, search(strings.Repeat("x", 601)).text(), "at most 600 characters")
	})
}

func TestAMistakeInAFilterIsNamedAndListsNothing(t *testing.T) {
	testworld.Each(t, func(w *testworld.World) {
		w.Seed(w.Hook, 1, http.StatusOK, time.Hour)
		w.Pass()
		r := newReader(w).signIn()
		for query, cause := range map[string]string{
			"since=soon": "Since:", "state=lots": "write delivered", "hook=api": "is a number", "hook=9": "no hook 9", "receiver=nobody": "No receiver",
			"since=1h&until=2h": "is before", "after=x": "damaged", "subject=x": "OWNER/NAME", "next=x": "write replay",
			"guid=%00%ff": "No deliveries match",
		} {
			page := r.get("deliveries?" + query)
			want.Text(w.T, page.text(), cause)
			want.NoText(w.T, page.html, "<tr data-key")
		}
		for _, path := range []string{"hooks/9", "receivers/x", "deliveries/%00%ff", "destination?name=x", "actions/%00", "actions/new?do=x", "x/y/z"} {
			want.Equal(w.T, path, r.get(path).status, http.StatusNotFound)
		}
	})
}

func TestEveryBarAndEveryPageListsItsOwnDeliveries(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		w.Seed(w.Hook, 130, http.StatusOK, 10*time.Hour)
		w.Pass()
		r := newReader(w)
		total := 0
		for _, bar := range regexp.MustCompile(`<a href="([^"]*)"><title>[^<]*: (\d+) delivered`).FindAllStringSubmatch(r.get("hooks/103").html, -1) {
			rows := strings.Count(r.get(answer{html: bar[0]}.find(w.T, `href="([^"]*)"`)).html, "<tr data-key")
			want.Equal(w.T, "rows of "+bar[1], fmt.Sprint(rows), bar[2])
			total += rows
		}
		want.Equal(w.T, "rows of all bars", total, 130)

		page := r.get("deliveries")
		for _, rows := range []int{50, 30} {
			page = r.get(page.find(w.T, `href="([^"]*)" rel="next"`))
			want.Equal(w.T, "rows of an older page", strings.Count(page.html, "<tr data-key"), rows)
		}
	})
}

func TestAHugePayloadIsCutOnThePageAndWholeInTheDownload(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		receive(w, "huge", "push", "acme/api", `"x":"`+strings.Repeat("&", 2<<20)+`"`)
		r := newReader(w).signIn()
		page := r.get("deliveries/huge")
		want.Between(w.T, "bytes of the page", len(page.html), 1, 300_000)
		want.Text(w.T, page.text(), "This is only its start")
		want.Equal(w.T, "the download", strings.Count(r.get("deliveries/huge/payload").html, "&"), 2<<20)
	})
}
