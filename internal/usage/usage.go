// Package usage reads names as people type them, and marks the errors that come from a wrong command line or configuration file. Those exit 2.
package usage

import (
	"errors"
	"fmt"
)

type mistake struct{ error }

// Errorf returns a new usage error.
func Errorf(format string, args ...any) error { return mistake{fmt.Errorf(format, args...)} }

// Mark makes err a usage error. It leaves nil as it is.
func Mark(err error) error {
	if err == nil {
		return nil
	}
	return mistake{err}
}

// Is reports whether err has a usage error in it.
func Is(err error) bool {
	_, found := errors.AsType[mistake](err)
	return found
}
