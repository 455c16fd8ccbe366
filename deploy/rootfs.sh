#!/bin/sh
# Fills a folder with all that the image holds: a static binary, CA roots, and a place for large bodies.
set -eu
mkdir -p "$1/etc/ssl/certs"
mkdir -m 1777 "$1/tmp"
cp /etc/ssl/certs/ca-certificates.crt "$1/etc/ssl/certs/"
CGO_ENABLED=0 GOOS="${TARGETOS:-linux}" GOARCH="${TARGETARCH:-}" \
	go build -trimpath -ldflags "-s -w -X main.release=${VERSION:-}" -o "$1/hookmend" ./cmd/hookmend
