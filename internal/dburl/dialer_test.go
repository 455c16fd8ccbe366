package dburl_test

import (
	"io"
	"net"
	"runtime/debug"
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestTheConnectionThatAskedForTLSIsClosed(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would close it too
	t.Setenv("PGSSLMODE", "prefer")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	want.NoError(t, err)
	defer listener.Close()
	where, err := dburl.Parse("postgres://me@" + listener.Addr().String() + "/db")
	want.NoError(t, err)
	db, err := where.Open("")
	want.NoError(t, err)
	defer db.Close()
	go db.Ping() //nolint:errcheck // it is never answered
	first, err := listener.Accept()
	want.NoError(t, err)
	defer first.Close()
	_, err = io.ReadFull(first, make([]byte, 8))
	want.NoError(t, err)
	_, err = first.Write([]byte("N"))
	want.NoError(t, err)
	want.NoError(t, first.SetDeadline(time.Now().Add(20*time.Second)))
	_, err = first.Read(make([]byte, 1))
	want.Error(t, err, "EOF")
}
