package dburl

import (
	"context"
	"net"
	"time"
)

// lastDialed is the context key of a *net.Conn, in which the dialer keeps the socket of the connection being made.
// When a server has no TLS, lib/pq dials again and leaves the first socket open, which would
// hold one of the server's places for a minute. So the dialer closes the one that it replaces.
type lastDialed struct{}

// dialer gives lib/pq connections that time out, which it has no option for.
type dialer struct {
	net.Dialer
	patient bool
}

func (d *dialer) DialTimeout(network, address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return d.DialContext(ctx, network, address)
}

func (d *dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := d.Dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if last, ok := ctx.Value(lastDialed{}).(*net.Conn); ok {
		if *last != nil {
			_ = (*last).Close()
		}
		*last = conn
	}
	if d.patient {
		return conn, nil
	}
	return &impatientConn{Conn: conn}, nil
}

type impatientConn struct {
	net.Conn
	hasDeadline bool // lib/pq sets one of its own while it connects
}

func (c *impatientConn) SetDeadline(t time.Time) error {
	c.hasDeadline = !t.IsZero()
	return c.Conn.SetDeadline(t)
}

// Write starts the clock, since every answer follows a write.
func (c *impatientConn) Write(p []byte) (int, error) {
	if !c.hasDeadline {
		if err := c.Conn.SetDeadline(time.Now().Add(silenceTimeout)); err != nil {
			return 0, err
		}
	}
	return c.Conn.Write(p)
}
