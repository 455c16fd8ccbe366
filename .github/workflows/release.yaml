# A version tag publishes the archives, the image and the chart. docs/releasing.md has the steps.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions: {}

concurrency:
  group: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  # This job runs the compiler and other people's actions, so it can write nothing.
  build:
    runs-on: ubuntu-24.04 # has buildah
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26" # go.mod names the oldest patch that works, and a release needs the newest
          check-latest: true
          cache: false # a release takes nothing from earlier runs
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: release
          condarc: "channels: [conda-forge]"
          create-args: goreleaser=2 kubernetes-helm
      - name: Build the archives, the image and the chart
        shell: bash -leo pipefail {0} # a login shell finds micromamba's programs
        run: deploy/release/build.sh "$GITHUB_REF_NAME" "ghcr.io/$GITHUB_REPOSITORY"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist/release
          if-no-files-found: error
          retention-days: 7

  # This job can write, so it checks nothing out and builds nothing. Each step but the last can be run again.
  publish:
    needs: build
    runs-on: ubuntu-24.04 # has skopeo, helm and gh
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - name: Verify the checksums
        working-directory: files
        run: sha256sum --check checksums.txt
      - name: Push the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          skopeo copy --all oci-archive:image.tar "docker://$(cat image.txt)"
      - name: Push the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm push "files/hookmend-${GITHUB_REF_NAME#v}.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          gh release create "$GITHUB_REF_NAME" files/* --repo "$GITHUB_REPOSITORY" \
            --verify-tag --generate-notes --prerelease="$PRERELEASE"
