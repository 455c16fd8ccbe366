package ledger_test

import (
	"context"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/ledger"
)

// address stands for a DNS name or a load balancer. Pointing it elsewhere moves only new connections.
type address struct {
	location string // the ledger's URL through this address

	mu      sync.Mutex
	target  string
	clients []net.Conn
	servers []net.Conn
}

func hostOf(t *testing.T, location string) string {
	parsed, err := url.Parse(location)
	want.NoError(t, err)
	return parsed.Host
}

func newAddress(t *testing.T, location string) *address {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	want.NoError(t, err)
	a := &address{target: hostOf(t, location)}
	a.location = strings.Replace(location, a.target, listener.Addr().String(), 1)
	t.Cleanup(func() {
		_ = listener.Close()
		a.hangUp()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			a.forward(client)
		}
	}()
	return a
}

func (a *address) forward(client net.Conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.clients = append(a.clients, client)
	server, err := net.Dial("tcp", a.target)
	if err != nil {
		return
	}
	a.servers = append(a.servers, server)
	go io.Copy(server, client) //nolint:errcheck // it ends when either side does
	go io.Copy(client, server) //nolint:errcheck // likewise
}

func (a *address) pointAt(target string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.target = target
}

// vanish ends the open connections without telling their clients.
func (a *address) vanish() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, server := range a.servers {
		_ = server.Close()
	}
}

func (a *address) hangUp() {
	a.vanish()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, client := range a.clients {
		_ = client.Close()
	}
}

// fillPool leaves several idle connections in the ledger's pool, as readers do.
func fillPool(t *testing.T, l *ledger.Ledger) {
	var reading sync.WaitGroup
	for range 6 {
		reading.Go(func() { want.Equal(t, "a read", l.ReadSQL(t.Context(), "SELECT pg_sleep(0.2)"), nil) })
	}
	reading.Wait()
}

func oneArrival(guid string, destinations ...string) []ledger.Arrival {
	return []ledger.Arrival{{Event: ledger.Event{GUID: guid}, Destinations: destinations}}
}

func TestWritesFindThePrimaryAgain(t *testing.T) {
	t.Parallel()
	location := testdb.Postgres(t)
	open(t, location)
	primary, standby := hostOf(t, location), testdb.Standby(t)

	for name, destinations := range map[string][]string{"one statement": nil, "a transaction": {"app"}} {
		t.Run("after the address led to the standby: "+name, func(t *testing.T) {
			a := newAddress(t, location)
			l := open(t, a.location)
			a.pointAt(standby)
			a.hangUp()
			fillPool(t, l)
			want.Error(t, l.Receive(t.Context(), oneArrival(name, destinations...)), "not a standby")
			want.Error(t, l.Ping(t.Context()), "not a standby")
			fillPool(t, l)

			a.pointAt(primary)
			want.NoError(t, l.Receive(t.Context(), oneArrival(name, destinations...)))
			want.NoError(t, l.Ping(t.Context()))
		})
	}
	t.Run("in a list of hosts", func(t *testing.T) {
		l := open(t, strings.Replace(location, primary, standby+","+primary, 1))
		want.NoError(t, l.Receive(t.Context(), oneArrival("listed")))
	})
}

func TestAServerThatVanishesCostsOneWrite(t *testing.T) {
	t.Parallel()
	a := newAddress(t, testdb.Postgres(t))
	l := open(t, a.location)
	fillPool(t, l)
	a.vanish()

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	// Hanging up on the write would take a minute, if only the connection's own timeout did it.
	began := time.Now()
	want.Error(t, l.Receive(ctx, oneArrival("a")))
	want.Between(t, "the wait", time.Since(began), 0, 10*time.Second)
	want.NoError(t, l.Receive(t.Context(), oneArrival("a")))
}

func TestAPassFrozenInATransactionIsTakenOver(t *testing.T) {
	t.Parallel()
	for name, database := range map[string]func(testing.TB) string{"postgres": testdb.Postgres, "pgbouncer": testdb.PgBouncer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			location := database(t)
			frozen, next := open(t, location), open(t, location)
			hook, _ := leasedHook(t, frozen)
			err := frozen.HoldSQL(t.Context(), `UPDATE hookmend_hooks SET trouble = 'stale'`, func() {
				ctx, cancel := context.WithTimeout(t.Context(), ledger.LeasePeriod)
				defer cancel()
				_, acquired, err := next.Acquire(ctx, ledger.Lease{HookID: hook.ID, Holder: "next"}, now.Add(ledger.LeasePeriod))
				want.NoError(t, err)
				want.Equal(t, "taken over", acquired, true)
			})
			want.Error(t, err)
			want.Equal(t, "writes of the frozen pass", testdb.Count(t, location, "SELECT count(*) FROM hookmend_hooks WHERE trouble = 'stale'"), 0)
		})
	}
}
