package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// format is the value of -o.
type format struct {
	name    string
	choices []string
}

const (
	formatText     = "text"
	formatJSON     = "json"
	formatMarkdown = "markdown"
	formatTree     = "tree"
	formatDOT      = "dot"
	formatMermaid  = "mermaid"
)

// bind adds -o to a command. The first choice is the default.
func (f *format) bind(cmd *cobra.Command, choices ...string) {
	f.name, f.choices = choices[0], choices
	cmd.Flags().VarP(f, "output", "o", "Output format: "+either(choices))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

func (f *format) String() string { return f.name }
func (f *format) Type() string   { return "string" }

func (f *format) Set(name string) error {
	if !slices.Contains(f.choices, name) {
		return fmt.Errorf("use %s", either(f.choices))
	}
	f.name = name
	return nil
}

func either(choices []string) string {
	last := len(choices) - 1
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}
