package cli

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "add new commands and flags to the baseline")

const baseline = "testdata/flags.txt"

// surface has a line for each promise: a command, a flag with its type and
// default, a shorthand, an output format.
func surface() (lines []string) {
	walk(newRoot(), func(cmd *cobra.Command) {
		if cmd.Hidden {
			return
		}
		path := cmd.CommandPath()
		lines = append(lines, path)
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("%s --%s %s %s", path, f.Name, f.Value.Type(), cmp.Or(f.DefValue, `""`)))
			if f.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("%s --%s is -%s", path, f.Name, f.Shorthand))
			}
			if output, ok := f.Value.(*format); ok {
				for _, choice := range output.choices {
					lines = append(lines, fmt.Sprintf("%s --%s takes %s", path, f.Name, choice))
				}
			}
		})
	})
	slices.Sort(lines)
	return lines
}

func TestCommandsAndFlagsOnlyGrow(t *testing.T) {
	recorded, err := os.ReadFile(baseline)
	if err != nil {
		t.Fatal(err)
	}
	now := surface()
	promised := strings.FieldsFunc(string(recorded), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range promised {
		if !slices.Contains(now, line) {
			t.Errorf("incompatible change: %q no longer holds", line)
		}
	}
	if *update && !t.Failed() {
		if err := os.WriteFile(baseline, []byte(strings.Join(now, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range now {
		if !slices.Contains(promised, line) {
			t.Errorf("%q is new: record it with go test -update", line)
		}
	}
}

func TestEveryCommandHasExamplesWhoseFlagsExist(t *testing.T) {
	walk(newRoot(), func(cmd *cobra.Command) {
		if cmd.Hidden {
			return
		}
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			_, command, found := strings.Cut(line, "stateengine ")
			if !found {
				continue
			}
			if end := strings.IndexAny(command, "|>)"); end >= 0 {
				command = command[:end]
			}
			target, args, err := newRoot().Find(strings.Fields(command))
			if err == nil {
				err = cmp.Or(target.ParseFlags(args), target.ValidateArgs(target.Flags().Args()))
			}
			if err != nil {
				t.Errorf("the example %q: %v", line, err)
			}
		}
	})
}

func TestTheManualNamesEveryFlagOfTheCommandsThatTakeAGraph(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	walk(newRoot(), func(cmd *cobra.Command) {
		if cmd.Flags().Lookup("filename") == nil {
			return
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if !strings.Contains(string(manual), "--"+f.Name+"`") {
				t.Errorf("docs/cli.md lacks %s --%s", cmd.Name(), f.Name)
			}
		})
	})
}
