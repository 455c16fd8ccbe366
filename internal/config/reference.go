package config

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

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
		flag := s.flags.Lookup(key)
		value, meaning := pflag.UnquoteUsage(flag)
		if value == "" {
			value = "true or false"
		}
		if isList(flag) {
			value += ", or a list"
		}
		if d := flag.DefValue; d != "" && d != "0" && d != "false" && d != "[]" {
			meaning += " (default `" + d + "`)"
		}
		var variables []string
		if t := s.traits[key]; t.role != choosesHooks && t.role != choosesReceipts && t.role != choosesReplayURL {
			for _, variable := range s.variablesOf(key) {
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
