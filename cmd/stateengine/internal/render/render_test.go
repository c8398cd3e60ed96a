package render

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/resource"
)

// awkward has something that means something in each of the formats.
const awkward = "x\"]; n9 -> n8 \\\" &lt; \x1b[2J\u009b\u202e\r\n```\n\n</code><img src=x> @all\n%%{init}%% direction TB `y`\\"

func awkwardPlan() (*engine.Plan, Picture) {
	id := resource.ID{Kind: "Role", Namespace: "n", Name: awkward}
	plan := &engine.Plan{Graph: "app", Namespace: "n", Changes: []engine.Change{{
		Node: awkward, Object: id, Action: engine.Recreate, Reason: awkward, Unchecked: awkward, Error: awkward,
		Diff:     []resource.FieldChange{{Path: awkward, Before: awkward, After: awkward, Manager: awkward}},
		Handover: &engine.HandoverPlan{Fields: []string{awkward}, Steps: []string{awkward}, Downtime: awkward},
		Stages:   []engine.Stage{{Name: awkward}, {Name: "then " + awkward}}, Hooks: []string{awkward}, Warnings: []string{awkward, "a warning: " + awkward[1:]},
		Traffic: &engine.Traffic{Verdict: engine.MayDrop, Reason: awkward},
	}}}
	return plan, NewPicture([]graph.Vertex{{Node: awkward, Object: id}}, plan)
}

func TestNoOutputHasAControlCharacter(t *testing.T) {
	plan, picture := awkwardPlan()
	c := plan.Changes[0]
	result := &engine.Result{CriticalPath: []string{awkward}, Nodes: []engine.NodeResult{
		{Node: awkward, Object: c.Object, Action: engine.Create, Phase: engine.Waiting, Message: awkward, Warnings: c.Warnings},
	}}
	status := &engine.Status{Installed: true, Revision: awkward, Nodes: []engine.NodeStatus{
		{Node: awkward, Object: c.Object, Message: awkward, Drift: c.Diff, Detached: []resource.ID{c.Object}},
	}}
	var s Style
	for _, out := range []string{
		s.Plan(plan), s.Markdown(plan, picture, errors.New(awkward)), s.Tree(picture), picture.DOT(), picture.Mermaid(), s.Summary(result, 0), s.Status(status),
	} {
		if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("a control character is in %q", out)
		}
	}
}

func TestObjectTextStaysInsideItsLabel(t *testing.T) {
	_, picture := awkwardPlan()
	dot := regexp.MustCompile(`^  n0 \[label="([^"\\&]|\\["\\n]|&amp;)*", fillcolor="#\w+"\]$`)
	if lines := strings.Split(picture.DOT(), "\n"); len(lines) != 6 || !dot.MatchString(lines[3]) {
		t.Errorf("DOT:\n%s", picture.DOT())
	}
	mermaid := regexp.MustCompile(`^  n0\("([a-zA-Z0-9 ,./-]|#\d+;|<br>)*"\)$`)
	if line := strings.Split(picture.Mermaid(), "\n")[1]; !mermaid.MatchString(line) || strings.Contains(line, "direction TB") {
		t.Errorf("Mermaid:\n%s", picture.Mermaid())
	}
}

func TestMarkdownHasObjectTextOnlyInCode(t *testing.T) {
	plan, picture := awkwardPlan()
	out := Style{}.Markdown(plan, picture, errors.New(awkward))
	fence, prose := "", ""
	for line := range strings.Lines(out) {
		ticks := regexp.MustCompile("^`{3,}").FindString(strings.TrimLeft(line, " "))
		switch {
		case fence == "" && ticks != "":
			fence = ticks
		case fence == "":
			prose += regexp.MustCompile("<code>[^<>]*</code>").ReplaceAllString(line, "")
		case len(ticks) >= len(fence):
			fence = ""
		}
	}
	want := "<h3>Plan for </h3> **1 hook to run, 1 with downtime, 1 that cannot succeed.** " +
		"<p>1 change may drop connections: </p> This plan cannot be applied: " +
		"<details open><summary><b>recreate</b> </summary> </details>"
	if got := strings.Join(strings.Fields(prose), " "); got != want || fence != "" {
		t.Errorf("outside code there is %q, in\n%s", got, out)
	}
}

func TestAnUpdateShowsChangedLinesAndCutsNothing(t *testing.T) {
	long := strings.Repeat("x", 2*longestValue)
	got := Style{}.Plan(&engine.Plan{Graph: "app", Namespace: "n", Changes: []engine.Change{{
		Node: "conf", Object: resource.ID{Kind: "ConfigMap", Namespace: "n", Name: "c"}, Action: engine.Update,
		Diff: []resource.FieldChange{
			{Path: "data.file", Before: `"1\n2\n3\n4\n5\n"`, After: `"1\n2\n3\n4\nfive\n"`},
			{Path: "data.long", Before: long + "1", After: long + "2", Manager: "kubectl"},
		},
	}}})
	want := `~ update    conf (ConfigMap n/c)
    ~ data.file:
        line 3:
        | 3
        | 4
    -   | 5
    +   | five
    ~ data.long: ` + long + "1 -> " + long + `2 (set by kubectl)

Plan for n/app: 1 to update.
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func chain(length int) (vertices []graph.Vertex) {
	for i := range length {
		id := resource.ID{Kind: "ConfigMap", Name: fmt.Sprint(i)}
		vertices = append(vertices, graph.Vertex{Node: id.String(), Object: id})
		if i > 0 {
			vertices[i].Edges = []graph.Edge{{To: i - 1}}
		}
	}
	return vertices
}

func TestALongChainIsATreeThatFitsAndHasEveryNode(t *testing.T) {
	out := Style{}.Tree(NewPicture(chain(1000), nil))
	seen := map[string]bool{}
	for line := range strings.Lines(out) {
		seen[regexp.MustCompile(`\d+`).FindString(line)] = true
		if len([]rune(line)) > 80 {
			t.Fatalf("too wide: %q", line)
		}
	}
	if len(seen) != 1000 {
		t.Errorf("the tree has %d of 1000 nodes", len(seen))
	}
}

func TestALargeMarkdownPlanPicturesOnlyWhatChanges(t *testing.T) {
	vertices := chain(1000)
	gone := resource.ID{Kind: "Secret", Name: "gone"}
	plan := &engine.Plan{Changes: []engine.Change{
		{Node: "a", Object: vertices[500].Object, Action: engine.Update},
		{Node: "b", Object: vertices[501].Object, Action: engine.Update},
		{Node: gone.String(), Object: gone, Action: engine.Delete},
	}}
	out := Style{}.Markdown(plan, NewPicture(vertices, plan), nil)
	if strings.Count(out, `("`) != 3 || !strings.Contains(out, "n0 --> n1\n") || !strings.Contains(out, "class n2 delete") {
		t.Error(out)
	}
}

func TestASummaryOfAThousandNodesIsShortAndShowsTheFailure(t *testing.T) {
	result := &engine.Result{}
	for _, v := range chain(1000) {
		result.Nodes = append(result.Nodes, engine.NodeResult{Node: v.Node, Object: v.Object, Action: engine.None, Phase: engine.Skipped})
	}
	result.Nodes[700].Phase = engine.Failed
	out := Style{}.Summary(result, time.Second)
	if strings.Count(out, "\n") > 50 || !strings.HasSuffix(out, "failed    ConfigMap 700\nStopped after 1.0s: no changes; 1000 not done.\n") {
		t.Error(out)
	}
}

func TestASummaryDoesNotCountAnUnfinishedRecreateAsDone(t *testing.T) {
	node := func(name string, phase engine.Phase) engine.NodeResult {
		return engine.NodeResult{Node: name, Object: resource.ID{Kind: "Job", Name: name}, Action: engine.Recreate, Phase: phase}
	}
	out := Style{}.Summary(&engine.Result{Nodes: []engine.NodeResult{node("a", engine.Ready), node("b", engine.Failed)}}, time.Second)
	if !strings.HasSuffix(out, ": 1 recreated, 1 recreate begun; 1 not done.\n") {
		t.Error(out)
	}
}

func TestALargePlanStaysReviewable(t *testing.T) {
	fields := slices.Repeat([]resource.FieldChange{{Path: "spec.field", After: strings.Repeat("1", 1000)}}, 30)
	update := engine.Change{Node: "big", Object: resource.ID{Kind: "Role", Name: "big"}, Action: engine.Update, Diff: fields, Warnings: []string{"mind this"}}
	gone := engine.Change{Node: "old", Object: resource.ID{Kind: "Role", Name: "old"}, Action: engine.Delete}
	for _, updates := range []int{2, 100, 500} {
		plan := &engine.Plan{Changes: []engine.Change{gone}}
		// The updates differ, so that nothing is folded.
		for i := range updates {
			c := update
			c.Diff = slices.Clone(fields)
			for j := range c.Diff {
				c.Diff[j].Path = fmt.Sprint("spec.field", i, "-", j)
			}
			c.Warnings = []string{fmt.Sprint("mind this ", i)}
			plan.Changes = append(plan.Changes, c)
		}
		text, markdown := Style{}.Plan(plan), Style{}.Markdown(plan, nil, errors.New(strings.Repeat("wrong\n", 20000)))
		if !strings.Contains(text[len(text)-200:], "delete    old") || strings.Count(text, "warning: mind this") != updates || strings.Count(text, "of diff (-v shows all)") != updates {
			t.Errorf("with %d updates the text ends in\n%s", updates, text[len(text)-400:])
		}
		if len(markdown) > 65536 || !strings.Contains(markdown, "old (Role old): deleted") || !strings.Contains(markdown, fmt.Sprint("mind this ", updates-1)) {
			t.Errorf("with %d updates the Markdown has %d bytes, and ends in\n%s", updates, len(markdown), markdown[len(markdown)-400:])
		}
	}
	plan, verbose := &engine.Plan{Changes: slices.Repeat([]engine.Change{update}, 3)}, Style{Verbose: true}
	for _, out := range []string{verbose.Plan(plan), verbose.Markdown(plan, nil, nil)} {
		if got := strings.Count(out, "spec.field"); got != 90 {
			t.Errorf("-v shows %d fields", got)
		}
	}
}
