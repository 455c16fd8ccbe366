//go:build release

package release

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

const (
	buildScript     = "deploy/release/build.sh"
	imageRepository = "registry.example.com/acme/hookmend"
	hostPlatform    = runtime.GOOS + "_" + runtime.GOARCH
	archiveName     = "hookmend_" + version + "_" + hostPlatform + ".tar.gz"
	chartName       = "hookmend-" + version + ".tgz"
)

func TestATagBuildsAnArchiveAnImageAndAChartThatAgree(t *testing.T) {
	for _, program := range []string{"goreleaser", "helm", "buildah"} {
		testdb.Need(t, program)
	}
	source := taggedSource(t)
	source.run(t, "git", "tag", tag+"-rc.1") // the release candidate that became this release
	source.run(t, buildScript, "--platforms", hostPlatform, tag, "registry.example.com/Acme/hookmend")
	files := folder{path: source.join("dist/release/files")}

	t.Run("checksums", func(t *testing.T) {
		want.Equal(t, "the files", strings.Fields(files.with("LC_ALL=C").run(t, "ls")), []string{"checksums.txt", chartName, archiveName})
		want.Text(t, files.run(t, "sha256sum", "--check", "--strict", "checksums.txt"), archiveName+": OK", chartName+": OK")
	})
	t.Run("archive", func(t *testing.T) {
		unpacked := newFolder(t)
		unpacked.run(t, "tar", "-xzf", files.join(archiveName))
		unpacked.run(t, "ls", "README.md", "docs/compatibility.md", "deploy/hookmend.example.yaml")
		wantVersion(t, unpacked.join("hookmend"), tag)
		wantRecovery(t, unpacked.join("hookmend"))
	})
	t.Run("chart", func(t *testing.T) {
		pushedAs, err := os.ReadFile(source.join("dist/release/image.txt"))
		want.NoError(t, err)
		image := imageRepository + ":" + version
		want.Equal(t, "the image to push", string(pushedAs), image+"\n")
		want.Text(t, source.run(t, "helm", "show", "chart", files.join(chartName)), "\nversion: "+version, "appVersion: "+version)
		want.NoText(t, source.run(t, "helm", "show", "values", files.join(chartName)), "No image is published")
		manifests := source.run(t, "helm", "template", "hookmend", files.join(chartName), "--values", "deploy/testdata/everything.yaml")
		want.Between(t, "containers", strings.Count(manifests, " image: "), 2, 10)
		want.Equal(t, "containers with that image", strings.Count(manifests, ` image: "`+image+`"`), strings.Count(manifests, " image: "))
	})
	t.Run("image", func(t *testing.T) { checkImage(t, source.join("dist/release/image.tar")) })
}

// checkImage follows an OCI archive from its index to its one layer, and runs the program in that.
func checkImage(t *testing.T, archive string) {
	layout := newFolder(t)
	layout.run(t, "tar", "-xf", archive)
	blob := func(descriptor gjson.Result) string {
		return layout.join("blobs", strings.Replace(descriptor.Get("digest").Str, ":", "/", 1))
	}
	platforms := readJSON(t, blob(readJSON(t, layout.join("index.json")).Get("manifests.0"))).Get("manifests").Array()
	want.Equal(t, "platforms", len(platforms), 1)
	want.Equal(t, "the architecture", platforms[0].Get("platform.architecture").Str, runtime.GOARCH)
	manifest := readJSON(t, blob(platforms[0]))
	config := readJSON(t, blob(manifest.Get("config"))).Get("config")
	want.Equal(t, "the user", config.Get("User").Str, "65532:65532")
	want.Equal(t, "the version label", config.Get(`Labels.org\.opencontainers\.image\.version`).Str, version)

	root, layer := newFolder(t), blob(manifest.Get("layers.0"))
	want.Text(t, root.run(t, "tar", "-tvf", layer), "drwxrwxrwt", "etc/ssl/certs/ca-certificates.crt")
	root.run(t, "tar", "-xf", layer)
	wantVersion(t, root.join(config.Get("Entrypoint.0").Str), tag)
	wantRecovery(t, root.join(config.Get("Entrypoint.0").Str))
}

func readJSON(t *testing.T, path string) gjson.Result {
	content, err := os.ReadFile(path)
	want.NoError(t, err)
	return gjson.ParseBytes(content)
}

func TestTheBuildRefusesWhatWouldMakeAWrongRelease(t *testing.T) {
	source := taggedSource(t)
	refuses := func(message string, args ...string) {
		t.Helper()
		output, err := source.command(buildScript, args...).CombinedOutput()
		want.Error(t, err, "exit status 2")
		want.Text(t, string(output), message)
	}

	refuses("usage:", tag)
	for _, malformed := range []string{version, "v1.2", "v1.02.3", "v1.2.3+4", "v1.2.3-rc.01"} {
		refuses("is not a version", malformed, imageRepository)
	}
	refuses("ends in /v2", "v2.0.0", imageRepository)
	refuses("is not a repository", tag, imageRepository+":latest")
	refuses("is not a list", "--platforms", "linux/amd64", tag, imageRepository)
	refuses("needs a Linux platform", "--platforms", "darwin_arm64", tag, imageRepository)
	refuses("is not a tag of the commit", "v0.98.0", imageRepository)
	source.change(t)
	refuses("has changes", tag, imageRepository)
	source.run(t, "git", "commit", "--quiet", "--all", "--message", "Change")
	refuses("is not a tag of the commit", tag, imageRepository)
}
