package config

import (
	"fmt"
	"strings"
)

// Address is where a listener listens.
type Address struct {
	HostPort string
	// Flag is the setting that changes it, and Chosen says whether the user gave that.
	Flag   string
	Chosen bool
	// ConsoleURL is where people open the admin listener, if that is not by its IP address or as localhost.
	ConsoleURL string
}

func (a Address) check() error {
	if !strings.Contains(a.HostPort, ":") {
		return fmt.Errorf("--%s: write HOST:PORT or :PORT", a.Flag)
	}
	return nil
}

func defineAdminListen(s *settings, address *Address, when string) {
	address.Flag = "admin-listen"
	flags := s.with(traits{})
	flags.StringVar(&address.HostPort, address.Flag, "127.0.0.1:9090", "`address` of /metrics, /healthz, /readyz and the console"+when)
	flags.StringVar(&address.ConsoleURL, "console-url", "", "the `URL` at which people open the console, if it has a host name or a path prefix"+when)
}

func checkAdminAddress(s *settings, address Address) error {
	if address.ConsoleURL != "" {
		if _, err := ParseURL("--console-url", address.ConsoleURL); err != nil {
			return s.invalid("console-url", err)
		}
	}
	return s.invalid("admin-listen", address.check())
}
