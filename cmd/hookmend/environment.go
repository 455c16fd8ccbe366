package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func variableOf(flag string) string {
	return "HOOKMEND_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// flagsFromEnvironment sets the flags that were not typed. A repeatable flag takes one value a line.
func flagsFromEnvironment(flags *pflag.FlagSet, getenv func(string) string) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		value := strings.TrimSpace(getenv(variableOf(flag.Name)))
		if flag.Changed || value == "" || flag.Name == "help" || flag.Name == "version" {
			return
		}
		values := []string{value}
		if _, repeatable := flag.Value.(pflag.SliceValue); repeatable {
			values = strings.Split(value, "\n")
		}
		for _, value := range values {
			if setErr := flag.Value.Set(strings.TrimSpace(value)); setErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variableOf(flag.Name), setErr))
			}
		}
		flag.Changed = true
	})
	return err
}

// refuseEmptyLists catches an unset shell variable, which would turn a filter off and so match everything.
func refuseEmptyLists(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if list, isList := flag.Value.(pflag.SliceValue); isList && strings.TrimSpace(strings.Join(list.GetSlice(), "")) == "" {
			err = fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

// readSecret returns a file's text without the space around it. Its errors do
// not quote the path, since people put the secret itself there by mistake.
func readSecret(flag, path string) (string, error) {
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

func webhookSecretFlag(flags *pflag.FlagSet, files *[]string, usage string) {
	flags.StringArrayVar(files, "webhook-secret-file", nil, "`file` with the webhook secret, "+usage)
}

// webhookSecrets returns the secrets in files and then the variable's. The first is the one to sign with.
func webhookSecrets(files []string, getenv func(string) string) (secrets []string, err error) {
	for _, file := range files {
		secret, err := readSecret("webhook-secret-file", file)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, secret)
	}
	if secret := strings.TrimSpace(getenv("HOOKMEND_WEBHOOK_SECRET")); secret != "" {
		secrets = append(secrets, secret)
	}
	return secrets, nil
}
