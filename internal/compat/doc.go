// Package compat has no code. Its tests hold hookmend to the promises in docs/compatibility.md.
package compat
