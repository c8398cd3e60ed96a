package progress

import (
	"io"
	"sync"
	"time"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/render"
	"github.com/stateengine/stateengine/cmd/stateengine/internal/terminal"
	"github.com/stateengine/stateengine/engine"
)

const frameTime = 100 * time.Millisecond

type live struct {
	size func() (width, height int)

	mu sync.Mutex // guards the terminal and all that follows
	summarizer
	region terminal.Region
	// board is nil between runs.
	board *board
	timer *time.Timer
}

// Live keeps a view of the run at the bottom of a terminal, and leaves a summary.
func Live(out io.Writer, style render.Style, size func() (width, height int)) Reporter {
	return &live{
		size:       size,
		summarizer: summarizer{stopwatch: stopwatch{time.Now()}, out: out, style: style},
		region:     terminal.Region{Out: out},
	}
}

func (l *live) Event(e engine.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.note(e)
	if l.board == nil {
		b := newBoard(l.style, l.started)
		l.board, l.timer = b, time.AfterFunc(frameTime, func() { l.draw(b) })
	}
	l.board.update(e)
}

func (l *live) draw(b *board) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.board != b {
		return // the run ended while this frame waited for the lock
	}
	width, height := l.size()
	l.region.Draw(b.frame(time.Now(), width, height), width)
	l.timer.Reset(frameTime)
}

func (l *live) erase() {
	width, _ := l.size()
	l.region.Draw(nil, width)
}

func (l *live) Done(result *engine.Result, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.board != nil {
		l.timer.Stop()
		l.board = nil
	}
	l.erase()
	l.summarize(result, err, l.style.Changes(result))
}

func (l *live) Aside(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.erase()
	f()
}
