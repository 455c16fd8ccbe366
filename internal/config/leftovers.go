package config

import "github.com/hookmend/hookmend/ghapi"

// Sessions goes with its last caller.
type Sessions = ghapi.Session

// Close does nothing, since a receiver holds nothing open. It goes with its last caller.
func (Receivers) Close() {}
