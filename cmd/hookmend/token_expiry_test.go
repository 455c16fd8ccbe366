package main

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/fakegithub"
	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestDoctorTheSummaryAndStatusWarnOfATokenThatExpiresWithinAWeek(t *testing.T) {
	t.Parallel()
	s := newStage(t, testdb.SQLite(t))
	expireIn := func(left time.Duration) {
		s.github.Set(func(settings *fakegithub.Settings) {
			settings.TokenExpiry = time.Now().Add(left).UTC().Format("2006-01-02 15:04:05 MST")
		})
	}
	expireIn(8 * 24 * time.Hour)
	want.NoText(t, s.run("doctor", "--repo", "acme/api")+s.run(reconcileArgs...), "token expires")
	expireIn(2 * time.Hour)
	want.Text(t, s.run("doctor", "--repo", "acme/api"), "warn  credentials  the token expires in")
	want.Text(t, s.run(reconcileArgs...), "token expires at")
	want.Text(t, s.run("status"), "A person is needed, because the GitHub token")
	want.Text(t, s.run("status", "--html", "-"), "A person is needed: the GitHub token")
}
