package cli

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/spf13/cobra"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/render"
)

// release is set by make dist, through the linker.
var release string

type build struct {
	render.Header
	Version string `json:"version"`
	Commit  string `json:"commit,omitempty"`
	// Modified tells that the checkout had uncommitted changes.
	Modified bool   `json:"modified,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

var thisBuild = sync.OnceValue(func() build {
	info, _ := debug.ReadBuildInfo()
	return describe(release, cmp.Or(info, &debug.BuildInfo{}))
})

// describe prefers the release's name to the version that Go recorded: the
// module's for go install, and a tag or pseudo-version for a checkout.
func describe(release string, info *debug.BuildInfo) build {
	b := build{Header: render.Kind("Version"), Version: cmp.Or(release, info.Main.Version), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if b.Version == "" || b.Version == "(devel)" {
		b.Version = "devel"
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.Commit = setting.Value
		case "vcs.modified":
			b.Modified = setting.Value == "true"
		}
	}
	return b
}

func (b build) String() string {
	source := ""
	if b.Commit != "" {
		source = fmt.Sprintf("commit %.12s, ", b.Commit)
	}
	if b.Modified {
		source += "modified, "
	}
	return fmt.Sprintf("stateengine %s (%s%s, %s)", b.Version, source, b.Go, b.Platform)
}

func newVersion() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		Example:           "  stateengine version -o json",
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			if output.name == formatJSON {
				return render.JSON(os.Stdout, thisBuild())
			}
			return show(thisBuild().String() + "\n")
		},
	}
	output.bind(cmd, formatText, formatJSON)
	return cmd
}
