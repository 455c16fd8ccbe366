package config

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// VariableOf names the environment variable that stands for a flag.
func VariableOf(flag string) string {
	return "HOOKMEND_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// FlagsFromEnvironment sets a command's own flags that were not typed. A repeatable flag takes one value a line.
// It leaves the flags that a file can also set, whose variables come after the file.
func FlagsFromEnvironment(flags *pflag.FlagSet, getenv func(string) string) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		_, ignored := flag.Annotations[ignoresVariable]
		value := strings.TrimSpace(getenv(VariableOf(flag.Name)))
		if ignored || flag.Changed || value == "" || flag.Name == "help" || flag.Name == "version" {
			return
		}
		for _, text := range variableTexts(value, isList(flag)) {
			if setErr := flag.Value.Set(text); setErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", VariableOf(flag.Name), setErr))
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
