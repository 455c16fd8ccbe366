package config

import (
	"net/url"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/base/dburl"
	"github.com/hookmend/hookmend/internal/base/outfile"
	"github.com/hookmend/hookmend/internal/base/usage"
)

// secretFileFlags are the flags, of any command, that name a file with a secret.
var secretFileFlags = []string{"token-file", "private-key-file", "webhook-secret-file", "server-token-file"}

// CheckOutputFile refuses a flag whose file is one that hookmend reads. It must be called before a database is opened.
// flag is empty for a file that is named by an argument.
func (src Sources) CheckOutputFile(flag, path string) error {
	if path == "" {
		return nil
	}
	var protected []outfile.Protected
	if location, err := src.Ledger(); err == nil {
		protected = databaseFiles("the ledger", location)
	}
	if src.File != nil {
		protected = append(protected, outfile.Protected{Path: src.File.Path, What: "the configuration file"})
	}
	for _, location := range src.everyValueOf("receipts", databasePath) {
		protected = append(protected, databaseFiles("the receipts database", location)...)
	}
	for _, secretFlag := range secretFileFlags {
		for _, file := range src.everyValueOf(secretFlag, filePath) {
			protected = append(protected, outfile.Protected{Path: file, What: "the file of --" + secretFlag})
		}
	}
	err := outfile.Check(path, protected)
	if err == nil || flag == "" {
		return usage.Mark(err)
	}
	return usage.Errorf("--%s: %w", flag, err)
}

// everyValueOf returns what the flag, the variable and any part of the file say for a setting.
// They count even if this command does not use them, because another command reads those files.
func (src Sources) everyValueOf(name string, kind pathKind) []string {
	values, _ := typedTexts(src.Flags, name)
	values = append(values, variableTexts(src.Getenv(VariableOf(name)), true)...)
	if src.File == nil {
		return values
	}
	for _, section := range slices.Concat(src.File.receivers, src.serveSections(), []section{src.File.defaults}) {
		if e, found := section.find(name); found {
			texts, _ := src.File.resolve(e, kind, src.Getenv) // an unset variable names no file
			values = append(values, texts...)
		}
	}
	return values
}

// databaseFiles returns a SQLite database's file, or the files that a server's URL names.
func databaseFiles(what, location string) (files []outfile.Protected) {
	where, err := dburl.Parse(location)
	if err != nil {
		return nil // opening the database reports it
	}
	if where.Engine == dburl.SQLite {
		return []outfile.Protected{{Path: where.Path, What: what, SQLite: true}}
	}
	query := location[strings.LastIndex(location, "?")+1:]
	options, _ := url.ParseQuery(query) // it keeps the options that it can read
	for _, values := range options {
		for _, value := range values {
			files = append(files, outfile.Protected{Path: value, What: "a file that the URL of " + what + " names"})
		}
	}
	return files
}
