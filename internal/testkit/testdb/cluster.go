package testdb

import (
	"fmt"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

// Cluster is a PostgreSQL primary with a synchronous standby, so a commit that was acknowledged survives a failover.
type Cluster struct{ primary, standby *Server }

// StartCluster starts both servers with PostgreSQL's default settings, and waits until commits wait for the standby.
func StartCluster(tb testing.TB) *Cluster {
	primary := DurablePostgres(tb)
	tb.Cleanup(primary.Kill)
	standby := started(tb, func() (*Server, error) {
		return newServer(func(s *Server) ([]string, error) {
			describePostgres(s)
			return []string{find("pg_basebackup"), "-d", primary.url, "-D", "data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"}, nil
		})
	}, "pg_basebackup")
	tb.Cleanup(standby.Kill)
	Exec(tb, primary.url, `ALTER SYSTEM SET synchronous_standby_names = '*'`, `SELECT pg_reload_conf()`)
	want.Eventually(tb, "the standby to be synchronous", func() bool {
		return Count(tb, primary.url, `SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'`) == 1
	})
	return &Cluster{primary: primary, standby: standby}
}

// URL names a database on both servers, for a client that shows in pg_stat_activity under the given name.
func (c *Cluster) URL(client string) string {
	return fmt.Sprintf("postgres://hookmend@127.0.0.1:%d,127.0.0.1:%d/postgres?application_name=%s", c.primary.port, c.standby.port, client)
}

// KillPrimary stops the primary as a crash would.
func (c *Cluster) KillPrimary() { c.primary.Kill() }

// Promote makes the standby take writes, and waits until it does.
func (c *Cluster) Promote(tb testing.TB) {
	want.Equal(tb, "promotions", Count(tb, c.standby.url, `SELECT count(*) WHERE pg_promote()`), 1)
}
