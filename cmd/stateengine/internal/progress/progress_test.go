package progress

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/render"
	"github.com/stateengine/stateengine/cmd/stateengine/internal/terminal"
	"github.com/stateengine/stateengine/engine"
)

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestTheBoardShowsWhatChangesOrWaits(t *testing.T) {
	b := newBoard(render.Style{}, start)
	for _, e := range []engine.Event{
		{Node: "same", Action: engine.None, Phase: engine.Ready},
		{Node: "settings", Action: engine.Update, Phase: engine.Ready},
		{Node: "db", Action: engine.Create, Phase: engine.Waiting, Message: "0 of 1 ready\nmore"},
		{Node: "web", Action: engine.Recreate, Phase: engine.Pending},
	} {
		e.Time = start
		b.update(e)
	}
	want := []string{
		"✓ updated    settings   0.0s",
		"⠋ creating   db         2.0s  0 of 1 ready",
		"· pending    web              will recreate",
		"████████░░░░░░░░ 2/4 done, 1 waiting, 1 pending  2.0s",
	}
	if diff := cmp.Diff(want, b.frame(start.Add(2*time.Second), 65, 24)); diff != "" {
		t.Error(diff)
	}
}

func TestAThousandNodesFitAnyWindowWithTheFailureInView(t *testing.T) {
	b := newBoard(render.Style{Color: true}, start)
	for i := range 1000 {
		b.update(engine.Event{
			Time: start, Node: fmt.Sprintf("Deployment a-long-namespace/a-long-name-%d", i),
			Action: engine.Create, Phase: engine.Waiting, Message: strings.Repeat("why \x1b[2J", 50),
		})
	}
	b.update(engine.Event{Time: start, Node: "last", Phase: engine.Failed})
	b.update(engine.Event{Message: strings.Repeat("notice ", 50)})
	for _, width := range []int{1, 10, 40, 80, 200} {
		for _, height := range []int{2, 6, 24, 100} {
			lines := b.frame(start, width, height)
			frame := strings.Join(lines, "\n")
			if len(lines) >= height || strings.Contains(frame, "\x1b[2J") || width >= 40 && height >= 6 && !strings.Contains(frame, "last") {
				t.Errorf("%dx%d:\n%q", width, height, frame)
			}
			for _, line := range lines {
				if terminal.Width(line) >= width {
					t.Errorf("%dx%d: too wide: %q", width, height, line)
				}
			}
		}
	}
}

type frames chan string

func (f frames) Write(p []byte) (int, error) {
	f <- string(p)
	return len(p), nil
}

func TestTheLiveViewGivesWayToTheSummary(t *testing.T) {
	out := make(frames, 10000)
	view := Live(out, render.Style{}, func() (int, int) { return 80, 24 })
	view.Event(engine.Event{Time: time.Now(), Node: "web", Action: engine.Create, Phase: engine.Waiting})
	if first := <-out; !strings.Contains(first, "creating") {
		t.Errorf("the first frame is %q", first)
	}
	view.Done(&engine.Result{Done: true, Nodes: []engine.NodeResult{{Node: "web", Action: engine.Create, Phase: engine.Ready}}}, nil)
	var rest string
	for len(out) > 0 {
		rest += <-out
	}
	if !strings.Contains(rest, "\x1b[2A\x1b[J\x1b[?7hcreated   web\nApplied in") {
		t.Errorf("the view's two lines were not replaced by the summary: %q", rest)
	}
}

func TestAWatchIsSilentAboutRunsThatDoNothing(t *testing.T) {
	var out strings.Builder
	reporter := Lines(&out, render.Style{})
	for range 3 {
		reporter.Event(engine.Event{Node: "web", Action: engine.None, Phase: engine.Pending})
		reporter.Event(engine.Event{Node: "web", Action: engine.None, Phase: engine.Ready})
		reporter.Done(&engine.Result{Done: true}, nil)
	}
	if strings.Count(out.String(), "\n") != 1 {
		t.Errorf("want one summary, got\n%s", &out)
	}
}
