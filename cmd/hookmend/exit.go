package main

import (
	"errors"
	"fmt"

	"github.com/hookmend/hookmend/reconciler"
)

const exitCodesHelp = `Exit codes:
  0  done; deliveries may still be pending
  1  something could not be done: credentials, GitHub, a database
  2  the command line is wrong
  3  done, and a gap is open (see --fail-on)`

// errOwed is exit 3. It is returned only when nothing else went wrong.
var errOwed = errors.New("a gap is open")

type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func exitCode(err error) int {
	_, usage := errors.AsType[usageError](err)
	_, unchosen := errors.AsType[*reconciler.ChoiceError](err)
	switch {
	case err == nil:
		return 0
	case usage, unchosen:
		return 2
	case errors.Is(err, errOwed):
		return 3
	}
	return 1
}

// failOn is the value of --fail-on.
type failOn string

func (f *failOn) String() string { return string(*f) }
func (*failOn) Type() string     { return "gap|pending|never" }

func (f *failOn) Set(value string) error {
	if value == "gaps" {
		value = "gap"
	}
	if value != "gap" && value != "pending" && value != "never" {
		return errors.New("write gap, pending or never")
	}
	*f = failOn(value)
	return nil
}

func (f failOn) check(gaps, pending int) error {
	if f != "never" && gaps > 0 || f == "pending" && pending > 0 {
		return errOwed
	}
	return nil
}
