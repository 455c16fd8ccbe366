package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hookmend/hookmend/internal/dburl"
	"github.com/hookmend/hookmend/internal/usage"
)

// ignoresVariable marks the flags that FlagsFromEnvironment leaves alone. For those that a file can also set, Sources reads the variable.
const ignoresVariable = "hookmend-ignores-variable"

// ReceiverFlags adds the flags of reconcile.
func ReceiverFlags(flags *pflag.FlagSet) {
	addFlags(flags, newReceiverSettings().settings, everySetting)
}

// ServeFlags adds the flags of serve.
func ServeFlags(flags *pflag.FlagSet) {
	addFlags(flags, newServeSettings().settings, everySetting)
}

// RunFlags adds the flags of run: those of serve, and those of reconcile that leave a receiver's policy alone.
// It has no --keep, which would mean two things.
func RunFlags(flags *pflag.FlagSet) {
	addFlags(flags, newServeSettings().settings, func(s setting) bool { return s.Name != "keep" })
	addFlags(flags, newReceiverSettings().settings, func(s setting) bool {
		changesPolicy := s.choosesDeliveries() || s.role == choosesReplayURL
		return !changesPolicy && !s.oneRun && s.Name != "keep" && s.Name != "fail-on" && flags.Lookup(s.Name) == nil
	})
}

// CredentialFlags adds the flags that say where GitHub is and who we are to it, for a command that runs no receiver.
func CredentialFlags(flags *pflag.FlagSet) {
	addFlags(flags, newReceiverSettings().settings, func(s setting) bool { return s.isAboutGitHub() && s.Name != "rate" })
}

// WebhookSecretFlag adds --webhook-secret-file for a command that signs.
func WebhookSecretFlag(flags *pflag.FlagSet) {
	addFlags(flags, newServeSettings().settings, func(s setting) bool { return s.role == webhookSecret })
	flags.Lookup("webhook-secret-file").Usage = "`file` with the webhook secret, in place of HOOKMEND_WEBHOOK_SECRET"
}

func everySetting(setting) bool { return true }

// addFlags puts settings on a command line. The values there are only checked and kept, since each receiver applies them anew.
func addFlags(to *pflag.FlagSet, from *settings, wanted func(setting) bool) {
	to.SortFlags = false
	for _, flag := range from.all() {
		if flag.secret || !wanted(flag) {
			continue
		}
		if !isList(flag.Flag) {
			flag.Value = &typedValue{Value: flag.Value}
		}
		flag.Annotations = map[string][]string{ignoresVariable: nil}
		to.AddFlag(flag.Flag)
	}
}

// typedValue remembers a flag's value as it was typed.
type typedValue struct {
	pflag.Value
	text string
}

func (v *typedValue) Set(text string) error {
	v.text = text
	return v.Value.Set(text)
}

// typedTexts returns what the command line has for a setting.
func typedTexts(flags *pflag.FlagSet, name string) (texts []string, typed bool) {
	flag := flags.Lookup(name)
	if flag == nil || !flag.Changed {
		return nil, false
	}
	switch value := flag.Value.(type) {
	case *typedValue:
		return []string{value.text}, true
	case pflag.SliceValue:
		return value.GetSlice(), true
	default:
		return []string{value.String()}, true
	}
}

// variableOf names the environment variable that stands for a flag.
func variableOf(flag string) string {
	return "HOOKMEND_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// FlagsFromEnvironment sets a command's own flags that were not typed. A repeatable flag takes one value a line.
// It leaves the flags that a file can also set, whose variables come after the file.
func FlagsFromEnvironment(flags *pflag.FlagSet, getenv func(string) string) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		_, ignored := flag.Annotations[ignoresVariable]
		value := strings.TrimSpace(getenv(variableOf(flag.Name)))
		if ignored || flag.Changed || value == "" || flag.Name == "help" || flag.Name == "version" {
			return
		}
		for _, text := range variableTexts(value, isList(flag)) {
			if setErr := flag.Value.Set(text); setErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variableOf(flag.Name), setErr))
			}
		}
		flag.Changed = true
	})
	return err
}

// WithoutVariable keeps flags from reading a variable. That is for one which is dangerous to leave set,
// and for one which is new to a command while its variable may already be set for another.
func WithoutVariable(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Annotations = map[string][]string{ignoresVariable: nil}
	}
}

// RefuseEmptyLists catches an unset shell variable, which would turn a filter off and so match everything.
func RefuseEmptyLists(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if list, isList := flag.Value.(pflag.SliceValue); isList && strings.TrimSpace(strings.Join(list.GetSlice(), "")) == "" {
			err = fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

// ReadSecret returns a file's text without the space around it. Its errors do
// not quote the path, since people put the secret itself there by mistake.
func ReadSecret(flag, path string) (string, error) {
	raw, err := os.ReadFile(path)
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		return "", fmt.Errorf("--%s: %w: it takes the path of a file that holds the secret", flag, failed.Err)
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if secret := strings.TrimSpace(string(decoded)); secret != "" || err != nil {
		return secret, err
	}
	return "", fmt.Errorf("--%s: the file is empty", flag)
}

// secretFileFlags are the flags, of any command, that name a file with a secret.
var secretFileFlags = []string{"token-file", "private-key-file", "webhook-secret-file", "server-token-file"}

// CheckOutputFile refuses a flag whose file is one that hookmend reads. It must be called before a database is opened.
// flag is empty for a file that is named by an argument.
func (src Sources) CheckOutputFile(flag, path string) error {
	if path == "" {
		return nil
	}
	var protected []protectedFile
	if location, err := src.Ledger(); err == nil {
		protected = databaseFiles("the ledger", location)
	}
	if src.File != nil {
		protected = append(protected, protectedFile{Path: src.File.Path, What: "the configuration file"})
	}
	for _, location := range src.everyValueOf("receipts", databasePath) {
		protected = append(protected, databaseFiles("the receipts database", location)...)
	}
	for _, secretFlag := range secretFileFlags {
		for _, file := range src.everyValueOf(secretFlag, filePath) {
			protected = append(protected, protectedFile{Path: file, What: "the file of --" + secretFlag})
		}
	}
	err := CheckOutputPath(path, protected)
	if err == nil || flag == "" {
		return usage.Mark(err)
	}
	return usage.Errorf("--%s: %w", flag, err)
}

// everyValueOf returns what the flag, the variable and any part of the file say for a setting.
// They count even if this command does not use them, because another command reads those files.
func (src Sources) everyValueOf(name string, kind pathKind) []string {
	values, _ := typedTexts(src.Flags, name)
	values = append(values, variableTexts(src.Getenv(variableOf(name)), true)...)
	for _, section := range src.file().settingSections() {
		if e, found := section.find(name); found {
			texts, _ := src.File.resolve(e, kind, src.Getenv) // an unset variable names no file
			values = append(values, texts...)
		}
	}
	return values
}

// databaseFiles returns a SQLite database's file, or the files that a server's URL names.
func databaseFiles(what, location string) (files []protectedFile) {
	where, err := dburl.Parse(location)
	if err != nil {
		return nil // opening the database reports it
	}
	if where.Engine == dburl.SQLite {
		return []protectedFile{{Path: where.Path, What: what, SQLite: true}}
	}
	query := location[strings.LastIndex(location, "?")+1:]
	options, _ := url.ParseQuery(query) // it keeps the options that it can read
	for _, values := range options {
		for _, value := range values {
			files = append(files, protectedFile{Path: value, What: "a file that the URL of " + what + " names"})
		}
	}
	return files
}

// Reference returns Markdown tables of the file's keys, made from the same definitions as the flags.
func Reference() string {
	var page strings.Builder
	writeKeys(&page, "At the top", newLedgerSetting(new(string)))
	writeKeys(&page, "Under `defaults`, and under each name in `receivers`", newReceiverSettings().settings)
	writeKeys(&page, "Under `serve`", newServeSettings().settings)
	writeKeys(&page, "Under each name in `destinations`", newDestinationSettings().settings)
	return page.String()
}

func writeKeys(page *strings.Builder, heading string, s *settings) {
	fmt.Fprintf(page, "\n### %s\n\n| key | value | variable | meaning |\n|---|---|---|---|\n", heading)
	for _, key := range s.keys() {
		flag := s.named(key)
		value, meaning := pflag.UnquoteUsage(flag.Flag)
		if value == "" {
			value = "true or false"
		}
		if isList(flag.Flag) {
			value += ", or a list"
		}
		if d := flag.DefValue; d != "" && d != "0" && d != "false" && d != "[]" {
			meaning += " (default `" + d + "`)"
		}
		var variables []string
		if flag.role != choosesHooks && flag.role != choosesReceipts && flag.role != choosesReplayURL {
			for _, variable := range flag.variableNames() {
				variables = append(variables, "`"+variable+"`")
			}
		}
		cells := []string{"`" + key + "`", value, strings.Join(variables, ", "), strings.ReplaceAll(meaning, "; repeatable", "")}
		for _, cell := range cells {
			page.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
		}
		page.WriteString("|\n")
	}
}
