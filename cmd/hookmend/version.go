package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/hookmend/hookmend/internal/report"
)

// release is set by the linker in a release build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(release, info.Main.Version, "(devel)")
	}
	return cmp.Or(release, "(devel)")
}

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (b build) Text(p *report.Page) { p.Line("hookmend %s (%s, %s)", b.Version, b.Go, b.Platform) }

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) error {
			return a.print(build{version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH})
		},
	}
}
