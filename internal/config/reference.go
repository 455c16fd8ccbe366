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
