package alert_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func (p *pager) expireTokensAt(header string) {
	p.GitHub.Set(func(s *fakegithub.Settings) { s.TokenExpiry = header })
}

func TestATokenIsToldOfFromAWeekBeforeItExpiresUntilItIsReplaced(t *testing.T) {
	for _, header := range []string{"2026-03-18 12:00:00 UTC", "2026-03-18 04:00:00 -0800"} {
		paging(t, testdb.SQLite(t), func(p *pager) {
			p.expireTokensAt(header)
			p.expect(0)
			want.Text(p.T, p.expect(25*time.Hour, "credential firing")[0].Text, "expires at 2026-03-18 12:00:00 UTC")
			p.expect(time.Hour)
			p.Token = "expired"
			p.expect(5 * time.Minute)
			p.Token = fakegithub.Token
			p.expireTokensAt("")
			p.expect(5*time.Minute, "credential resolved")
		})
	}
}

func TestAnAppsHourlyTokensRaiseNoAlert(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.Token = ""
		p.expireTokensAt("2026-03-10 13:00:00 UTC")
		p.expect(0)
	})
}

func TestATokenThatExpiresIsAProblemEvenWithoutChannels(t *testing.T) {
	pagingOnEach(t, func(p *pager) {
		p.channels.WebhookURL = ""
		p.expireTokensAt("2026-03-10 14:00:00 UTC")
		p.expect(0)
		want.Text(p.T, p.problems(), "person", "the GitHub token for acme/api hook 103 expires at 2026-03-10 14:00:00 UTC")
		p.expireTokensAt("")
		p.expect(time.Minute)
		want.Equal(p.T, "problems", p.problems(), "")
	})
}

func TestOneTokenIsOneIncidentThatOnlyItsOwnScheduleResolves(t *testing.T) {
	paging(t, testdb.SQLite(t), func(p *pager) {
		p.GitHub.AddHook("acme/docs", p.Sink.URL)
		p.GitHub.AddHook("acme/web", p.Sink.URL)
		for _, told := range [][]string{{"credential firing"}, nil, nil} {
			p.become("", "api", "docs")
			p.expireTokensAt("2026-03-14 12:00:00 UTC")
			p.expect(3*time.Hour, told...)
			p.become("", "web")
			p.expireTokensAt("")
			p.expect(3 * time.Hour)
		}
		p.become("", "api", "docs")
		p.expect(3*time.Hour, "credential resolved")
	})
}
