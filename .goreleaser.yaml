# deploy/release/build.sh runs this for a tag. Without a tag: goreleaser release --snapshot --clean
version: 2
project_name: hookmend
builds:
  - main: ./cmd/hookmend
    env: [CGO_ENABLED=0]
    # build.sh --platforms replaces the next line, so keep the list on it.
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    flags: [-trimpath]
    # The version starts with a v, as it does after go install.
    ldflags: ["-s -w -X main.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [README.md, CHANGELOG.md, docs/*, deploy/hookmend.example.yaml]
checksum:
  name_template: checksums.txt
# The workflow publishes, in a job of its own, so goreleaser never needs a token.
changelog:
  disable: true
release:
  disable: true
