package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/config"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

func TestCommandReference(t *testing.T) {
	var page strings.Builder
	page.WriteString("# Commands\n\nGenerated from the help by `go test ./cmd/hookmend -run TestCommandReference -update`.\n")
	var describe func(*cobra.Command)
	describe = func(cmd *cobra.Command) {
		fmt.Fprintf(&page, "\n## %s\n\n```text\n", cmd.CommandPath())
		cmd.SetOut(&page)
		want.NoError(t, cmd.Help())
		page.WriteString("```\n")
		for _, sub := range cmd.Commands() {
			if cmd.Name() != "completion" {
				describe(sub)
			}
		}
	}
	root := newApp(io.Discard, io.Discard, os.Getenv).root()
	root.InitDefaultCompletionCmd()
	describe(root)
	page.WriteString("\n## The configuration file\n\n[Several receivers in one file](configuration.md) explains it. A variable counts only where the file lacks the key.\n")
	page.WriteString(config.Reference())
	want.File(t, "../../docs/commands.md", page.String())
}
