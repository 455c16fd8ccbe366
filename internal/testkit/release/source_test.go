//go:build release

package release

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

const (
	module      = "github.com/hookmend/hookmend"
	version     = "0.99.0"
	tag         = "v" + version
	projectRoot = "../../.."
)

// folder is a place to run programs in, with the variables that they get there.
type folder struct {
	path string
	env  []string
}

// newFolder returns an empty folder, in which git has a configuration of its own and can reach only local files.
func newFolder(t *testing.T) folder {
	gitConfig := filepath.Join(t.TempDir(), "gitconfig")
	want.NoError(t, os.WriteFile(gitConfig, []byte("[user]\nname = Test\nemail = test@example.com\n"), 0o600))
	// A git hook passes on variables such as GIT_DIR, which would put the tag in the real repository.
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "GIT") })
	return folder{path: t.TempDir(), env: append(inherited,
		"GIT_CONFIG_GLOBAL="+gitConfig, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		// With these, every build shares its compiled packages with the release's, and none has a -buildvcs of the caller's.
		"CGO_ENABLED=0", "GOFLAGS=-trimpath", "GOWORK=off",
	)}
}

func (f folder) with(env ...string) folder {
	return folder{path: f.path, env: slices.Concat(f.env, env)}
}

func (f folder) join(names ...string) string {
	return filepath.Join(f.path, filepath.Join(names...))
}

func (f folder) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = f.path, f.env
	return cmd
}

// run wants exit 0, and returns stdout without the space around it.
func (f folder) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := f.command(program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// taggedSource copies the working tree, with its uncommitted changes, into a new repository and tags it there.
func taggedSource(t *testing.T) folder {
	testdb.Need(t, "git")
	project := folder{path: projectRoot}
	source := newFolder(t)
	names := project.run(t, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	for name := range strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00") {
		copyFile(t, project.join(name), source.join(name))
	}
	source.run(t, "git", "init", "--quiet")
	source.run(t, "git", "remote", "add", "origin", "https://git.example.com/acme/hookmend") // goreleaser reads its name, and never calls it
	source.run(t, "git", "add", "--all")
	source.run(t, "git", "commit", "--quiet", "--message", "Release")
	source.run(t, "git", "tag", "--annotate", "--message", tag, tag)
	return source
}

func copyFile(t *testing.T, from, to string) {
	info, err := os.Stat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return // git still lists a file whose deletion is not staged
	}
	want.NoError(t, err)
	content, err := os.ReadFile(from)
	want.NoError(t, err)
	want.NoError(t, os.MkdirAll(filepath.Dir(to), 0o750))
	want.NoError(t, os.WriteFile(to, content, info.Mode()))
}

// change edits a file that git tracks.
func (f folder) change(t *testing.T) {
	want.NoError(t, os.WriteFile(f.join("README.md"), []byte("Changed.\n"), 0o600))
}
