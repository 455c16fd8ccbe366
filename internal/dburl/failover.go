package dburl

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/lib/pq"
)

const (
	// IdleTransactionLimit is how long a ledger's transaction may wait for its process before PostgreSQL
	// ends it. It is under a lease period, so a frozen pass has lost its locks when its lease lapses.
	IdleTransactionLimit = 10 * time.Second
	// cancelGrace is how long a server has to answer a call that was cancelled.
	cancelGrace = time.Second
)

// postgresConnector makes connections that follow a failover. When one finds that its server
// has vanished or only reads, the pool replaces them all, and so looks the address up again.
type postgresConnector struct {
	*pq.Connector
	ledger bool
	// generation rises at each such finding. A connection of an earlier one is not used again.
	generation atomic.Int64
}

// driverConn is what database/sql uses of a lib/pq connection.
type driverConn interface {
	driver.Conn
	driver.Tx
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
	driver.NamedValueChecker
}

func (c *postgresConnector) Connect(ctx context.Context) (driver.Conn, error) {
	generation := c.generation.Load()
	var socket net.Conn
	conn, err := c.Connector.Connect(context.WithValue(ctx, lastDialed{}, &socket))
	if err != nil {
		return nil, err
	}
	return &postgresConn{driverConn: conn.(driverConn), connector: c, generation: generation, socket: socket}, nil
}

type postgresConn struct {
	driverConn
	connector  *postgresConnector
	generation int64
	socket     net.Conn
}

func (c *postgresConn) ResetSession(ctx context.Context) error {
	if c.generation != c.connector.generation.Load() {
		return driver.ErrBadConn
	}
	return c.driverConn.ResetSession(ctx)
}

func (c *postgresConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	defer c.watch(ctx)()
	result, err := c.driverConn.ExecContext(ctx, query, args)
	return result, c.check(err)
}

func (c *postgresConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	defer c.watch(ctx)()
	rows, err := c.driverConn.QueryContext(ctx, query, args)
	return rows, c.check(err)
}

// BeginTx sends its own BEGIN, so that the idle limit costs no round trip and leaves no session state.
func (c *postgresConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if options.Isolation != 0 {
		return nil, errors.New("only the default isolation level is supported")
	}
	begin := "BEGIN READ WRITE"
	if options.ReadOnly {
		begin = "BEGIN READ ONLY"
	}
	if c.connector.ledger {
		begin += fmt.Sprintf("; SET LOCAL idle_in_transaction_session_timeout = %d", IdleTransactionLimit.Milliseconds())
	}
	_, err := c.ExecContext(ctx, begin, nil)
	if err == nil {
		return postgresTx{conn: c, ctx: ctx}, nil
	}
	if pq.As(err, "0A000") != nil { // how a standby refuses READ WRITE
		c.connector.generation.Add(1)
		err = ReadOnlyError{cause: err}
	}
	_ = c.socket.Close() // it may be inside a transaction that nobody will end
	c.generation = -1
	return nil, err
}

type postgresTx struct {
	conn *postgresConn
	ctx  context.Context
}

func (tx postgresTx) Commit() error {
	defer tx.conn.watch(tx.ctx)()
	return tx.conn.check(tx.conn.Commit())
}

func (tx postgresTx) Rollback() error {
	defer tx.conn.watch(tx.ctx)()
	return tx.conn.check(tx.conn.Rollback())
}

// watch hangs up if ctx ends and the call still does not return, until the function that it returns is called.
// lib/pq only asks the server to cancel, which a server that has vanished never does.
func (c *postgresConn) watch(ctx context.Context) (returned func()) {
	done := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-done:
		case <-time.After(cancelGrace):
			_ = c.socket.Close()
		}
	})
	return func() {
		stop()
		close(done)
	}
}

// check retires the pool's connections if an error shows that their server is no longer the primary.
func (c *postgresConn) check(err error) error {
	if pq.As(err, "25006") != nil { // read_only_sql_transaction
		c.connector.generation.Add(1)
		return ReadOnlyError{cause: err}
	}
	if _, broken := errors.AsType[*net.OpError](err); broken {
		c.connector.generation.Add(1)
	}
	return err
}

// ReadOnlyError is PostgreSQL's refusal to write, as a standby gives it.
type ReadOnlyError struct{ cause error }

func (e ReadOnlyError) Error() string { return e.cause.Error() }

// Unwrap includes driver.ErrBadConn. Nothing was written, so database/sql may try again on a new connection.
func (e ReadOnlyError) Unwrap() []error { return []error{e.cause, driver.ErrBadConn} }
