// Package terminal tells what an output can do, and redraws the lines at its end.
package terminal

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

// Interactive tells whether a person types into f.
func Interactive(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Capable tells whether f is a terminal that understands escape sequences.
func Capable(f *os.File) bool {
	return Interactive(f) && os.Getenv("TERM") != "dumb" && enableEscapes(f)
}

// Colored tells whether what is written to f should have colour.
func Colored(f *os.File) bool { return os.Getenv("NO_COLOR") == "" && Capable(f) }

// Size returns a function that measures the window of f.
func Size(f *os.File) func() (width, height int) {
	return func() (int, int) {
		width, height, err := term.GetSize(int(f.Fd()))
		if err != nil || width <= 0 || height <= 0 {
			return 80, 24
		}
		return width, height
	}
}

var color = regexp.MustCompile("\x1b\\[[0-9;]*m")

// Width counts the characters of a line, less its colours.
func Width(line string) int { return utf8.RuneCountInString(color.ReplaceAllString(line, "")) }

// Region is the last lines of a terminal, which can be drawn again and again.
type Region struct {
	Out io.Writer

	widths []int
}

// Draw replaces what the region showed. The lines must fit in the window.
func (r *Region) Draw(lines []string, width int) {
	if len(lines)+len(r.widths) == 0 {
		return
	}
	// If the window has narrowed, the terminal has folded the old lines.
	rows := 0
	for _, w := range r.widths {
		rows += max(1, (w+width-1)/width)
	}
	// Wrapping is off meanwhile, or double-width characters could add a row.
	var b strings.Builder
	b.WriteString("\r\x1b[?7l")
	if rows > 0 {
		fmt.Fprintf(&b, "\x1b[%dA", rows)
	}
	r.widths = r.widths[:0]
	for _, line := range lines {
		b.WriteString("\x1b[2K" + line + "\n")
		r.widths = append(r.widths, Width(line))
	}
	b.WriteString("\x1b[J\x1b[?7h")
	_, _ = io.WriteString(r.Out, b.String())
}
