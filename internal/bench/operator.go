package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
)

var benchmarkLine = regexp.MustCompile(`(?m)^BenchmarkPass/([A-Za-z]+)\S*\s+\d+\s+(.*)$`)

// operator runs BenchmarkPass of package operator, which starts a sandbox of its own.
func (l *lab) operator(ctx context.Context) (*section, error) {
	progress("running BenchmarkPass")
	cmd := exec.CommandContext(ctx, "go", "test", "./operator", "-run", "^$", "-bench", "^BenchmarkPass$", "-benchtime", "50x", "-count", strconv.Itoa(l.runs))
	cmd.Dir = root
	text, err := output(cmd)
	if err != nil {
		return nil, err
	}
	// A result has a figure for each unit.
	type result map[string]float64
	results := map[string][]result{}
	for _, line := range benchmarkLine.FindAllStringSubmatch(text, -1) {
		r := result{}
		for fields := strings.Fields(line[2]); len(fields) >= 2; fields = fields[2:] {
			if r[fields[1]], err = strconv.ParseFloat(fields[0], 64); err != nil {
				return nil, fmt.Errorf("%s: %w", line[0], err)
			}
		}
		if _, counted := r["requests/op"]; !counted {
			return nil, fmt.Errorf("%s: it counts no requests", line[0])
		}
		results[line[1]] = append(results[line[1]], r)
	}
	s := &section{}
	s.table("A pass over 100 unchanged objects", "Time:", "Requests:", "Allocations:", "Allocated:", "Runs:")
	for _, way := range [][2]string{
		{"Reconcile", "`Reconcile`"},
		{"CreateOrUpdateFieldByField", "`CreateOrUpdate`, field by field"},
		{"CreateOrUpdateWholeSpec", "`CreateOrUpdate`, assigning whole specs"},
	} {
		runs := results[way[0]]
		if len(runs) == 0 {
			return nil, fmt.Errorf("BenchmarkPass/%s is missing from:\n%s", way[0], text)
		}
		of := func(unit string) float64 { return median(runs, func(r result) float64 { return r[unit] }) }
		s.add(way[1], fmt.Sprintf("%.1f ms", of("ns/op")/1e6), fmt.Sprintf("%.3g", of("requests/op")),
			count(int(of("allocs/op"))), fmt.Sprintf("%.1f MB", of("B/op")/1e6), count(len(runs)))
	}
	most := 0.0
	for _, r := range results["Reconcile"] {
		most = max(most, r["requests/op"])
	}
	s.target("`Reconcile` makes no request", fmt.Sprintf("%.3g", most), most == 0)
	return s, nil
}
