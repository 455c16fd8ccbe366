// Package bench measures the real binary against the fake GitHub on loopback, on
// both databases, and prints each figure beside its baseline from the same run.
// A figure that misses its target is marked, and fails nothing. docs/performance.md has the method.
//
//	go test ./internal/testkit/bench -bench . -benchtime 1x -timeout 1h -v
package bench
