package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stateengine/stateengine/internal/bench/proxy"
)

const page = "docs/performance.md"

// A sample is the cost of one process.
type sample struct {
	proxy.Counts
	wall, cpu        time.Duration
	memory, exitCode int
	output           string
}

func (s sample) tail() string { return s.output[max(len(s.output)-2000, 0):] }

// A series is the runs of one piece of work.
type series []sample

// median takes the higher of two middles.
func median[S any, V cmp.Ordered](all []S, of func(S) V) V {
	var values []V
	for _, one := range all {
		values = append(values, of(one))
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func (s series) wall() time.Duration {
	return median(s, func(s sample) time.Duration { return s.wall })
}
func (s series) cpu() time.Duration { return median(s, func(s sample) time.Duration { return s.cpu }) }

// worst is for limits, which every run must keep.
func (s series) worst() (w sample) {
	for _, one := range s {
		w.Requests, w.Writes = max(w.Requests, one.Requests), max(w.Writes, one.Writes)
		w.Matches, w.memory = max(w.Matches, one.Matches), max(w.memory, one.memory)
	}
	return w
}

// A section is Markdown tables of results, and then one of targets.
type section struct {
	lines   []string
	targets [][]string
}

// table starts a table. A heading that ends in a colon is of numbers.
func (s *section) table(headings ...string) {
	if len(s.lines) > 0 {
		s.lines = append(s.lines, "")
	}
	rule := "|"
	for i, heading := range headings {
		var numeric bool
		if headings[i], numeric = strings.CutSuffix(heading, ":"); numeric {
			rule += "--:|"
		} else {
			rule += "---|"
		}
	}
	s.add(headings...)
	s.lines = append(s.lines, rule)
}

func (s *section) add(cells ...string) {
	s.lines = append(s.lines, "| "+strings.Join(cells, " | ")+" |")
}

// costs starts a table for cost to fill.
func (s *section) costs(title string) {
	s.table(title, "Time:", "Requests:", "Writes:", "CPU time:", "Peak memory:", "Runs:")
}

func (s *section) cost(title string, runs series) {
	s.add(title, seconds(runs.wall()),
		count(median(runs, func(s sample) int { return s.Requests })), count(median(runs, func(s sample) int { return s.Writes })),
		seconds(runs.cpu()), megabytes(median(runs, func(s sample) int { return s.memory })), count(len(runs)))
}

func (s *section) target(target, measured string, met bool) {
	result := "**missed**"
	if met {
		result = "met"
	}
	s.targets = append(s.targets, []string{target, measured, result})
}

func (s *section) atMost(target string, limit, measured int) {
	s.target(fmt.Sprintf(target, count(limit)), count(measured), measured <= limit)
}

// within is the target that a is at most limit times b.
func (s *section) within(target string, limit float64, a, b time.Duration) {
	ratio := float64(a) / float64(b)
	s.target(fmt.Sprintf(target, limit), fmt.Sprintf("%.2f×", ratio), ratio <= limit)
}

func (s *section) String() string {
	all := section{lines: slices.Clone(s.lines)}
	if len(s.targets) > 0 {
		all.table("Target", "Measured:", "Result")
	}
	for _, cells := range s.targets {
		all.add(cells...)
	}
	return strings.Join(all.lines, "\n") + "\n"
}

func seconds(d time.Duration) string {
	if d >= 10*time.Second {
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func megabytes(bytes int) string { return fmt.Sprintf("%.0f MB", float64(bytes)/1e6) }

func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

// rewrite replaces what stands between a row's markers in the page.
func rewrite(name string, s *section) error {
	path := filepath.Join(root, page)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	begin, end := "<!-- bench:"+name+" -->\n", "<!-- /bench:"+name+" -->"
	before, rest, _ := strings.Cut(string(text), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s lacks the markers %q and %q", page, begin, end)
	}
	return os.WriteFile(path, []byte(before+begin+"\n"+s.String()+"\n"+end+after), 0o644)
}
