#!/usr/bin/env bash
# Builds a release from the tag that is checked out, and publishes nothing. It needs Go, git, goreleaser, helm and buildah.
#
#   dist/release/files/      the archives, the chart and checksums.txt
#   dist/release/image.tar   the image for each Linux platform, as an OCI archive
#   dist/release/image.txt   the name to push that image under, which is also the chart's default
set -euo pipefail
cd "$(dirname "$0")/../.."

refuse() {
	echo "$1" >&2
	exit 2
}

platforms=
if [ "${1:-}" = --platforms ] && [ $# -ge 2 ]; then
	platforms=$2
	shift 2
fi
[ $# -eq 2 ] || refuse "usage: deploy/release/build.sh [--platforms linux_amd64,...] TAG IMAGE_REPOSITORY"
tag=$1
version=${tag#v}
# A registry takes only lower case, and the name of a GitHub account may have capitals.
repository=$(tr '[:upper:]' '[:lower:]' <<<"$2")
out=dist/release

check_arguments() {
	local number='(0|[1-9][0-9]*)' word='(0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*)' platform='(linux|darwin|windows)_[a-z0-9]+'
	# Build metadata such as +1 is left out, because an image's tag cannot hold it.
	[[ $tag =~ ^v$number\.$number\.$number(-$word(\.$word)*)?$ ]] || refuse "$tag is not a version such as v1.2.3 or v1.2.3-rc.1"
	local major=${version%%.*}
	[[ $major -lt 2 || $(go list -m) == */v$major ]] || refuse "go install cannot find $tag until the module's path ends in /v$major"
	[[ $repository =~ ^[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)+$ ]] || refuse "$repository is not a repository such as registry.example.com/acme/hookmend"
	[[ -z $platforms || $platforms =~ ^$platform(,$platform)*$ ]] || refuse "$platforms is not a list such as linux_amd64,darwin_arm64"
	[[ -z $platforms || $platforms == *linux_* ]] || refuse "the image needs a Linux platform"
	[ "$(git rev-parse --quiet --verify "refs/tags/$tag^{commit}")" = "$(git rev-parse HEAD)" ] || refuse "$tag is not a tag of the commit that is checked out"
	[ -z "$(git status --porcelain)" ] || refuse "the checkout has changes that are not in $tag"
}

build_archives() {
	sed "${platforms:+s/^\( *targets:\) .*/\1 [$platforms]/}" .goreleaser.yaml >"$work/goreleaser.yaml"
	# A commit can have two tags, as when a release candidate is promoted.
	GORELEASER_CURRENT_TAG=$tag goreleaser release --config "$work/goreleaser.yaml" --clean --skip=publish,announce
	mkdir -p "$out/files"
	find dist -maxdepth 1 \( -name '*.tar.gz' -o -name '*.zip' -o -name checksums.txt \) -exec mv {} "$out/files/" \;
}

build_chart() {
	cp -R deploy/helm/hookmend "$work/chart"
	sed -e '/^# No image is published/d' -e "/^image:/,/^[a-z]/s|^  repository: .*|  repository: $repository|" \
		deploy/helm/hookmend/values.yaml >"$work/chart/values.yaml"
	helm package "$work/chart" --version "$version" --app-version "$version" --destination "$out/files"
	local chart=hookmend-$version.tgz manifests
	manifests=$(helm template hookmend "$out/files/$chart" --set 'hooks.repos={acme/api}')
	if [[ $manifests != *"image: \"$repository:$version\""* ]]; then
		echo "the chart's default image is not $repository:$version" >&2
		exit 1
	fi
	(cd "$out/files" && sha256sum "$chart" >>checksums.txt)
}

# The image's store is temporary, so that nothing is left behind and nothing old gets in.
isolated_buildah() {
	buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"
}

# The Dockerfile's first stage only runs rootfs.sh. Running that here takes its place,
# so that no base image is pulled, and the image has the same compiler as the archives.
build_image() {
	local archive architecture
	isolated_buildah manifest create hookmend
	for archive in "$out"/files/*_linux_*.tar.gz; do
		architecture=$(basename "${archive##*_linux_}" .tar.gz)
		TARGETOS=linux TARGETARCH=$architecture VERSION=$tag sh deploy/rootfs.sh "$work/$architecture/rootfs"
		isolated_buildah build --isolation chroot --pull-never --file deploy/Dockerfile \
			--build-context "build=$work/$architecture" --platform "linux/$architecture" --manifest hookmend \
			--timestamp "$(git log -1 --format=%ct)" \
			--label "org.opencontainers.image.version=$version" --label "org.opencontainers.image.revision=$(git rev-parse HEAD)" .
	done
	isolated_buildah manifest push --all hookmend "oci-archive:$out/image.tar"
	echo "$repository:$version" >"$out/image.txt"
}

check_arguments
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
build_archives
build_chart
build_image
echo "Built $tag in $out. Nothing was published."
