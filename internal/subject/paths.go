package subject

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Paths is the files that a push changed, as a JSON array. It is empty if nobody knows them.
// Where they are too many to keep, folders stand in for them. A folder ends in a slash.
type Paths string

// AnyPath is the repository's top folder. It stands for the changes that a payload does not list.
const AnyPath = "/"

const (
	longestPaths = 4000 // bytes
	// mostListedCommits is where GitHub cuts a push's list of commits.
	mostListedCommits = 2048
	deepestFolder     = 8
)

func pathsOf(commits gjson.Result) Paths {
	if !commits.IsArray() {
		return ""
	}
	changed, listed := map[string]bool{}, 0
	for _, commit := range commits.ForEach {
		listed++
		for key, files := range commit.ForEach {
			if key.Str != "added" && key.Str != "modified" && key.Str != "removed" {
				continue
			}
			for _, file := range files.ForEach {
				changed[file.Str] = true
			}
		}
	}
	delete(changed, "")
	if listed >= mostListedCommits {
		changed[AnyPath] = true
	}
	fits := func(paths []string) bool {
		size := 0
		for _, path := range paths {
			size += len(path) + len(`"",`)
		}
		return size <= longestPaths
	}
	paths := ShortenPaths(slices.Sorted(maps.Keys(changed)), fits)
	if !fits(paths) {
		paths = []string{AnyPath}
	}
	encoded, _ := json.Marshal(append([]string{}, paths...)) // plain strings
	return Paths(encoded)
}

// ShortenPaths puts ever higher folders in the place of sorted paths, until they fit or only the top level is left.
func ShortenPaths(paths []string, fits func([]string) bool) []string {
	paths = slices.Clone(paths)
	for depth := deepestFolder; depth > 0 && !fits(paths); depth-- {
		for i, path := range paths {
			if parts := strings.SplitAfterN(path, "/", depth+1); len(parts) > depth {
				paths[i] = strings.TrimSuffix(path, parts[depth])
			}
		}
		paths = slices.Compact(paths)
	}
	return paths
}

// List returns the paths, or AnyPath if they are unknown.
func (p Paths) List() (paths []string) {
	if json.Unmarshal([]byte(p), &paths) != nil {
		return []string{AnyPath}
	}
	return paths
}

// UntouchedPaths returns, sorted, what withheld pushes changed and no later push that arrived is known to have changed again.
// newest is the GUID of the arrival that is known to be the last, whatever time it gives.
func UntouchedPaths(withheld, arrived []Occurrence, newest string) []string {
	lastWithheld := map[string]int64{}
	for _, push := range withheld {
		for _, path := range push.Paths.List() {
			lastWithheld[path] = max(lastWithheld[path], push.ChangedAt)
		}
	}
	for _, push := range arrived {
		for _, path := range push.Paths.List() {
			isFolder := strings.HasSuffix(path, "/") // it does not say which of its files changed
			if !isFolder && (push.GUID == newest || push.ChangedAt > lastWithheld[path]) {
				delete(lastWithheld, path)
			}
		}
	}
	return slices.Sorted(maps.Keys(lastWithheld))
}
