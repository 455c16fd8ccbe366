package daemon

import (
	"net"
	"net/netip"
	"testing"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestAConsoleBeyondLoopbackNeedsASignIn(t *testing.T) {
	receiver := &config.Receiver{}
	p := &Process{Runner: &Runner{Receivers: []*config.Receiver{receiver}}}
	for address, isLocal := range map[string]bool{"127.0.0.1:9090": true, "[::1]:9090": true, "[::]:9090": false, "0.0.0.0:9090": false, "192.0.2.1:9090": false} {
		listening := net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))
		receiver.AdminAddress.ConsoleOpen = false
		want.Equal(t, address, p.consoleNeedsSignIn(listening), !isLocal)
		receiver.AdminAddress.ConsoleOpen = true
		want.Equal(t, address+" with --console-open", p.consoleNeedsSignIn(listening), false)
	}
}
