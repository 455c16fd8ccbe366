package alert_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hookmend/hookmend/ghapi"
	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// overtake logs a push that failed, and a later one to the same branch that arrived.
func (p *pager) overtake(hook *fakegithub.Hook, branch string) {
	branches := fakegithub.NewBranches(hook.Owner.Name)
	for _, code := range []int{http.StatusBadGateway, http.StatusOK} {
		p.Wait(2 * time.Second)
		hook.Seed(branches.Push(branch, time.Now()).Changing(fmt.Sprint(code, "/<!here>")), code)
	}
}

func TestWithheldPushesMakeOneNoticeAnHourAndPageNobody(t *testing.T) {
	testdb.Each(t, func(t *testing.T, location string) {
		paging(t, location, func(p *pager) {
			base := strings.TrimSuffix(p.channels.WebhookURL, "/webhook")
			p.channels.SlackURL, p.channels.PagerDutyURL, p.channels.PagerDutyKey = base+"/slack", base+"/pagerduty", "key"
			p.overtake(p.Hook, "first")
			notice := p.expect(time.Minute, "withheld notice")[0]
			want.Text(p.T, notice.Text, "acme/api hook 103: withheld 1 event", "1 push to acme/api@refs/heads/first", "502/", notice.Next)
			want.Text(p.T, notice.Next, "--force --withheld acme/api@refs/heads/first")
			want.Text(p.T, strings.Join(p.take("/slack"), ""), "refs/heads/first", `\u0026lt;!here`)

			p.overtake(p.Hook, "second")
			p.expect(20 * time.Minute)
			p.overtake(p.Hook, "third")
			p.expect(39 * time.Minute)
			notice = p.expect(2*time.Minute, "withheld notice")[0]
			want.Text(p.T, notice.Text, "withheld 2 events", "heads/second", "heads/third")
			want.NoText(p.T, notice.Text, "heads/first")
			p.expect(2 * time.Hour)
			want.Equal(p.T, "pages", p.take("/pagerduty"), nil)
		})
	})
}

func TestManyHooksShareANotice(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		for i := range 8 {
			name := fmt.Sprint("service-", i)
			p.Options.Scope.Owners = append(p.Options.Scope.Owners, ghapi.Owner{Account: "acme", Repository: name})
			p.overtake(p.GitHub.AddHook("acme/"+name, p.Sink.URL), "main")
		}
		notice := p.expect(time.Minute, "withheld notice")[0]
		want.Equal(p.T, "hooks and subjects", []int{notice.HookCount, len(notice.Subjects)}, []int{8, 8})
		p.expect(2 * time.Hour)
	})
}
