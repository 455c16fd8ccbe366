package main

import (
	"github.com/spf13/pflag"

	"github.com/hookmend/hookmend/internal/base/jq"
	"github.com/hookmend/hookmend/internal/config"
)

// addJQFlag adds --jq. It reads no variable, since one expression does not suit several commands.
func addJQFlag(flags *pflag.FlagSet, expression *jq.Expression) {
	flags.Var(expression, "jq", "print what this jq `expression` picks from the JSON")
	config.WithoutVariable(flags, "jq")
}
