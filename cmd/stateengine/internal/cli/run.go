package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/progress"
	"github.com/stateengine/stateengine/cmd/stateengine/internal/render"
	"github.com/stateengine/stateengine/cmd/stateengine/internal/terminal"
	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
)

// runner carries out an apply or a destroy.
type runner struct {
	*request
	yes, watch bool

	reporter progress.Reporter
}

func (r *runner) bindYes(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "Do not ask before a delete or a recreate (only a terminal is asked)")
	bindWait(cmd)
}

func (r *runner) run(ctx context.Context) error {
	if err := r.check(); err != nil {
		return err
	}
	r.reporter = r.newReporter()
	tracker := &progress.Tracker{Reporter: r.reporter}
	if r.watch {
		r.reporter = tracker
	}
	loaded, err := r.loadForRun(ctx)
	if err != nil {
		return err
	}
	if err := r.checkSavedInput(loaded); err != nil {
		return err
	}
	options := r.engineOptions()
	options.OnEvent, options.Approve = r.reporter.Event, r.approver()
	e, err := r.connect(ctx, loaded.Graph, options)
	if err != nil {
		return err
	}
	defer r.announceStop(ctx)()
	if r.watch {
		return r.keepApplied(ctx, e, loaded.Graph, tracker)
	}
	act := e.Apply
	if r.options.Destroy {
		act = e.Destroy
	}
	result, err := act(ctx, loaded.Graph)
	r.report(result, err)
	r.warnOfUnknownNames(resultObjects(result))
	if err == nil && result.Destroying && len(result.Nodes) == 0 {
		complain(render.Yellow, "Warning:", fmt.Sprintf("the graph %s/%s had no objects in this cluster: check its name, -n and the context, or apply it first if its inventory was lost",
			loaded.Graph.Namespace(), loaded.Graph.Name()))
	}
	if err == nil {
		r.showNotes(loaded)
	}
	return err
}

// report ends the report of a run, and of the run that has undone it.
func (r *runner) report(result *engine.Result, err error) {
	r.reporter.Done(result, err)
	warnings := result.Warnings
	if back := result.Rollback; back != nil {
		warnings = slices.Concat(warnings, back.Warnings)
		if r.format.name != formatJSON {
			r.reporter.Aside(func() { fmt.Fprint(os.Stdout, r.style(os.Stdout).Undone(back)) })
		}
	}
	for _, warning := range slices.Compact(warnings) {
		r.reporter.Aside(func() { complain(render.Yellow, "Warning:", warning) })
	}
}

func (r *runner) newReporter() progress.Reporter {
	switch {
	case r.format.name == formatJSON:
		return progress.JSON(os.Stdout)
	case terminal.Capable(os.Stdout) && r.verbosity < 2 && !r.loginPrompts(): // The log would break up the view, and the view would erase a prompt.
		return progress.Live(os.Stdout, r.style(os.Stdout), terminal.Size(os.Stdout))
	}
	return progress.Lines(os.Stdout, r.style(os.Stdout))
}

func (r *runner) say(text string) {
	r.reporter.Aside(func() { fmt.Fprintln(os.Stderr, text) })
}

// announceStop answers the first Ctrl-C, until the returned function is called.
func (r *runner) announceStop(ctx context.Context) (finish func()) {
	said := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		r.say("Stopping. Press Ctrl-C again to exit at once.")
		close(said)
	})
	return func() {
		if !stop() {
			<-said
		}
	}
}

func (r *runner) keepApplied(ctx context.Context, e *engine.Engine, g *graph.Graph, tracker *progress.Tracker) error {
	watching, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	first := true
	err := e.Watch(watching, g, func(result *engine.Result, err error) {
		r.report(result, err)
		switch {
		case errors.Is(err, errDeclined):
			stop(err)
		case err != nil:
			r.reporter.Aside(func() { printError(err) })
		case first:
			first = false
			r.say("Watching for drift. Press Ctrl-C to stop.")
		}
	})
	tracker.Abandon(watching.Err())
	if errors.Is(err, engine.ErrSuperseded) {
		r.say("The watch has stopped: " + err.Error() + ".")
		return nil
	}
	if errors.Is(context.Cause(watching), errDeclined) {
		return errDeclined
	}
	return err
}

// approver is nil unless it is needed, because the engine then has less to do.
func (r *runner) approver() func(context.Context, *engine.Plan) error {
	switch {
	case r.saved != nil:
		return r.approveSaved
	case r.yes:
		return nil
	}
	if keyboard := r.keyboard(); keyboard != nil {
		return func(ctx context.Context, plan *engine.Plan) error { return r.ask(ctx, plan, keyboard) }
	}
	return nil
}
