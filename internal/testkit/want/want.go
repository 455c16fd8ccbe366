// Package want holds the few assertions that the tests share.
package want

import (
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// Equal fails the test if got differs from wanted. An empty slice equals nil.
func Equal[T any](tb testing.TB, what string, got, wanted T) {
	tb.Helper()
	if diff := cmp.Diff(wanted, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Between fails the test unless least <= got <= most.
func Between[T ~int | ~int64](tb testing.TB, what string, got, least, most T) {
	tb.Helper()
	if got < least || got > most {
		tb.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

// Text fails the test unless got has each of the parts.
func Text(tb testing.TB, got string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			tb.Errorf("want %q in:\n%s", part, got)
		}
	}
}

// NoText fails the test if got has any of the parts.
func NoText(tb testing.TB, got string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if strings.Contains(got, part) {
			tb.Errorf("want no %q in:\n%s", part, got)
		}
	}
}

// Error ends the test unless there is an error, and fails it unless that has each of the parts.
func Error(tb testing.TB, err error, parts ...string) {
	tb.Helper()
	if err == nil {
		tb.Fatalf("no error; want one with %q", parts)
	}
	Text(tb, err.Error(), parts...)
}

// NoError ends the test at an error.
func NoError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Update is the flag that makes File write.
var Update = flag.Bool("update", false, "rewrite the files that tests compare with")

// File fails the test unless a file that is kept in the repository holds got.
func File(tb testing.TB, path, got string) {
	tb.Helper()
	if *Update {
		NoError(tb, os.WriteFile(path, []byte(got), 0o600))
	}
	kept, err := os.ReadFile(path)
	NoError(tb, err)
	Equal(tb, path+" is out of date; -update rewrites it", strings.Split(got, "\n"), strings.Split(string(kept), "\n"))
}

// Eventually waits for another process to make something true.
func Eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited in vain for %s", what)
		}
	}
}
