package console_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testworld"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestWithheldPushesAreNamedToThoseWhoHaveSignedIn(t *testing.T) {
	testworld.Run(t, func(w *testworld.World) {
		branches := fakegithub.NewBranches("acme/api")
		w.Hook.Seed(branches.Push("<b>plan", time.Now().Add(-time.Hour)).Changing("api/<i>.go", "web/a.js"), http.StatusBadGateway)
		w.Hook.Seed(branches.Push("<b>plan", time.Now().Add(-time.Minute)).Changing("web/a.js"), http.StatusOK)
		w.Pass()
		r := newReader(w)
		for _, page := range []string{"./", "hooks/103"} {
			want.Text(w.T, r.get(page).text(), "Events of 1 subject were withheld")
			want.NoText(w.T, r.get(page).html, "plan", "api/&lt;")
		}
		r.signIn()
		for _, page := range []string{"./", "hooks/103"} {
			want.Text(w.T, r.get(page).text(), "1 push to acme/api@refs/heads/<b>plan", "touched: api/<i>.go", "--withheld 'acme/api@refs/heads/<b>plan'")
			want.NoText(w.T, r.get(page).html, "<b>plan", "<i>.go", "web/a.js")
		}
	})
}
