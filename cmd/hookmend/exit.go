package main

import (
	"errors"

	"github.com/hookmend/hookmend/internal/daemon"
)

const exitCodesHelp = `Exit codes:
  0  done; deliveries may still be pending
  1  something could not be done: credentials, GitHub, a database
  2  the command line is wrong
  3  done, and a gap is open (see --fail-on)
  4  what wait run, checks, review or merge waited for ended badly
  8  what a form of wait waited for was still pending at --timeout`

// errOwed is exit 3. It is returned only when nothing else went wrong.
var errOwed = errors.New("a gap is open")

func exitCode(err error) int {
	switch {
	case err == nil:
		return 0
	case daemon.IsMistake(err):
		return 2
	case errors.Is(err, errOwed):
		return 3
	case errors.Is(err, errEndedBadly):
		return 4
	case errors.Is(err, errStillPending):
		return 8
	}
	return 1
}

func owedIf(owed bool) error {
	if owed {
		return errOwed
	}
	return nil
}
