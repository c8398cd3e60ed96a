package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/resource"
)

const (
	mostRows      = 40
	mostPathNodes = 8
)

// Changes lists what a run changed, for an output that has not told it yet.
func (s Style) Changes(result *engine.Result) string {
	var rows []string
	for _, n := range result.Nodes {
		if n.Phase == engine.Ready && n.Action != engine.Keep && (Acts(n.Action) || s.Verbose) {
			word, color := Outcome(n.Phase, n.Action)
			rows = append(rows, s.Row(word, color, Label(n.Node, n.Object), ""))
		}
	}
	return s.list(rows)
}

// Summary says what a run left undone or in place, and sums it up.
func (s Style) Summary(result *engine.Result, took time.Duration) string {
	var b strings.Builder
	var warnings remarks
	for _, n := range result.Nodes {
		warnings.add(Label(n.Node, n.Object), n.Warnings...)
	}
	var rows []string
	for _, text := range warnings.texts {
		for _, label := range s.folded(warnings.labels[text]) {
			rows = append(rows, s.Row("warning", Yellow, label, text))
		}
	}
	b.WriteString(s.list(rows))
	for _, phase := range []engine.Phase{engine.Ready, engine.Held, engine.Skipped, engine.Pending, engine.Waiting, engine.Stalled, engine.Failed} {
		b.WriteString(s.list(s.leftIn(phase, result)))
	}
	verdict, color := "Applied in", Green
	if !result.Done {
		verdict, color = "Stopped after", Red
	} else if result.Destroying {
		verdict = "Destroyed in"
	}
	fmt.Fprintf(&b, "%s %s.\n", s.Paint(color, verdict+" "+Duration(took)+":"), outcomes(result))
	if result.Done && changesOnPath(result) {
		b.WriteString("Critical path: " + s.criticalPath(result) + "\n")
	}
	return b.String()
}

// leftIn has a row for each node that a run left in a phase. Of the ready nodes, it has those that were kept.
func (s Style) leftIn(phase engine.Phase, result *engine.Result) (rows []string) {
	var waits remarks
	for _, n := range result.Nodes {
		if n.Phase == phase && (phase == engine.Waiting || phase == engine.Pending) {
			waits.add(Label(n.Node, n.Object), n.Message)
		}
	}
	for _, n := range result.Nodes {
		if n.Phase != phase || phase == engine.Ready && n.Action != engine.Keep {
			continue
		}
		label, message := Label(n.Node, n.Object), n.Message
		if phase == engine.Failed {
			message = "" // the run's error has it
		}
		if labels := waits.labels[message]; waits.isRepeated(message) && !s.Verbose {
			if label != labels[0] {
				continue
			}
			label = s.names(labels)
		}
		word, color := Outcome(n.Phase, n.Action)
		rows = append(rows, s.Row(word, color, label, message))
	}
	return rows
}

// folded makes one label of many.
func (s Style) folded(labels []string) []string {
	if len(labels) < Repeated || s.Verbose {
		return labels
	}
	return []string{s.names(labels)}
}

// chores counts the work of a run that wrote no object.
func chores(result *engine.Result) (parts []string) {
	hooks, handovers := 0, 0
	for _, n := range result.Nodes {
		hooks += n.Hooks
		if n.FinishedHandover {
			handovers++
		}
	}
	if handovers > 0 {
		parts = append(parts, Count(handovers, "handover")+" finished")
	}
	if hooks > 0 {
		parts = append(parts, Count(hooks, "hook")+" run")
	}
	return parts
}

func (s Style) list(rows []string) string {
	if len(rows) == 0 {
		return ""
	}
	if len(rows) > mostRows && !s.Verbose {
		rows = append(rows[:mostRows:mostRows], s.Paint(Dim, fmt.Sprintf("… and %d more (-v lists all)", len(rows)-mostRows)))
	}
	return strings.Join(rows, "\n") + "\n"
}

func outcomes(result *engine.Result) string {
	counts := map[engine.Action]int{}
	unfinished, halfRecreated, hooksRan := 0, 0, false
	for _, n := range result.Nodes {
		if n.Object == (resource.ID{}) {
			hooksRan = hooksRan || Acts(n.Action)
			continue
		}
		finished := n.Phase == engine.Ready || n.Phase == engine.Held
		if !finished {
			unfinished++
		}
		switch {
		case !finished && n.Action == engine.Recreate:
			halfRecreated++ // The new object may not even exist.
		case finished || Acts(n.Action):
			counts[n.Action]++
		}
	}
	var parts []string
	for _, action := range actions {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[action], looks[action].done))
		}
	}
	if halfRecreated > 0 {
		parts = append(parts, Count(halfRecreated, "recreate")+" begun")
	}
	if hooksRan {
		parts = append(parts, "changed hooks run")
	}
	if len(parts) == 0 {
		parts = chores(result)
	}
	if len(parts) == 0 {
		parts = append(parts, "no changes")
	}
	if counts[engine.None] > 0 {
		parts = append(parts, fmt.Sprintf("%d unchanged", counts[engine.None]))
	}
	if unfinished > 0 {
		return fmt.Sprintf("%s; %d not done", strings.Join(parts, ", "), unfinished)
	}
	return strings.Join(parts, ", ")
}

// changesOnPath is false where the critical path explains nothing, as when a run only pruned.
func changesOnPath(result *engine.Result) bool {
	onPath := sets.New(result.CriticalPath...)
	return slices.ContainsFunc(result.Nodes, func(n engine.NodeResult) bool {
		return onPath.Has(n.Node) && Acts(n.Action)
	})
}

func (s Style) criticalPath(result *engine.Result) string {
	took := map[string]time.Duration{}
	for _, n := range result.Nodes {
		if !n.Started.IsZero() && !n.Finished.IsZero() {
			took[n.Node] = n.Finished.Sub(n.Started)
		}
	}
	var steps []string
	for _, node := range result.CriticalPath {
		step := Line(node)
		if took[node] >= 100*time.Millisecond {
			step += s.Paint(Dim, " ("+Duration(took[node])+")")
		}
		steps = append(steps, step)
	}
	if hidden := len(steps) - mostPathNodes; hidden > 1 && !s.Verbose {
		const half = mostPathNodes / 2
		steps = append(append(steps[:half:half], fmt.Sprintf("%d more", hidden)), steps[half+hidden:]...)
	}
	return strings.Join(steps, " -> ")
}
