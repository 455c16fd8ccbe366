// Package release has no code. Its tests build a release from a throwaway copy of the source, install it
// in each way that docs/releasing.md describes, and recover an outage with it. They need more than Go, so a build tag hides them:
//
//	go test -tags release ./internal/testkit/release
package release
