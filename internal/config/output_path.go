package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// protectedFile is a file that must not be overwritten. It need not exist yet.
type protectedFile struct {
	Path   string
	What   string // for the error, as in "the ledger"
	SQLite bool   // the files that SQLite keeps beside it are protected too
}

// sqliteSuffixes end the names of the files that SQLite keeps beside a database.
var sqliteSuffixes = []string{"-wal", "-shm", "-journal"}

const sqliteHeader = "SQLite format 3\x00"

// CheckOutputPath returns an error if writing to path would overwrite a protected file or a part of any SQLite database.
//
// Call it before the process opens a SQLite database. It reads the start of the file,
// and closing a file drops every lock that the process holds on it.
func CheckOutputPath(path string, protected []protectedFile) error {
	target := resolve(path)
	for _, file := range protected {
		location := resolve(file.Path)
		if sameFile(target, location) {
			return fmt.Errorf("that would overwrite %s; choose another file", file.What)
		}
		for _, suffix := range sqliteSuffixes {
			if file.SQLite && sameFile(target, location+suffix) {
				return fmt.Errorf("that would overwrite the %s file of %s; choose another file", suffix, file.What)
			}
		}
	}
	if isSQLite(target) {
		return errors.New("that would overwrite a SQLite database; choose another file")
	}
	for _, suffix := range sqliteSuffixes {
		database, hasSuffix := strings.CutSuffix(target, suffix)
		if hasSuffix && isSQLite(database) {
			return fmt.Errorf("that would overwrite the %s file of a SQLite database; choose another file", suffix)
		}
	}
	return nil
}

// sameFile compares two resolved paths. Names that do not exist yet are
// compared without case, because the file system may turn out to ignore it.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA != nil && errB != nil {
		return strings.EqualFold(a, b)
	}
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func isSQLite(path string) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false // reading a pipe or a terminal could wait for ever
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(sqliteHeader))
	_, err = io.ReadFull(file, start)
	return err == nil && bytes.Equal(start, []byte(sqliteHeader))
}

// resolve returns the absolute path, without symbolic links, at which the system would create a file.
func resolve(path string) string {
	folder, err := os.Getwd()
	if err != nil {
		return path
	}
	linksLeft := 40 // ends a loop of links
	return followLinks(under(folder, path), &linksLeft)
}

// followLinks is filepath.EvalSymlinks for a path whose last parts, or whose link's target, may not exist.
func followLinks(path string, linksLeft *int) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		return resolved
	}
	folder, name := filepath.Split(strings.TrimRight(path, string(filepath.Separator)))
	if folder == "" || name == "" {
		return path
	}
	folder = followLinks(folder, linksLeft)
	path = filepath.Join(folder, name)
	target, err := os.Readlink(path)
	if err != nil || *linksLeft == 0 {
		return path
	}
	*linksLeft--
	return followLinks(under(folder, target), linksLeft)
}

// under makes a path absolute. Unlike filepath.Join it keeps "..", which means something else after a link.
func under(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return folder + string(filepath.Separator) + path
}
