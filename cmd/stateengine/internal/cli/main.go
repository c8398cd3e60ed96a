// Package cli is the stateengine command: its flags, prompts and exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/render"
	"github.com/stateengine/stateengine/cmd/stateengine/internal/terminal"
	"github.com/stateengine/stateengine/engine"
)

// errDiffers is no failure: it asks for the exit code of diff, or of --detailed-exitcode.
var errDiffers = errors.New("the cluster differs from the graph")

// Main runs the command line of this process and returns its exit code.
func Main() int {
	if os.Getenv("GOGC") == "" {
		paceGC(debug.SetMemoryLimit(-1))
	}
	// The libraries' logs would bypass redaction.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	log.SetOutput(io.Discard)

	program, args := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"), os.Args[1:]
	// kubectl completes a plugin by running a program with this prefix.
	if strings.HasPrefix(program, "kubectl_complete-") {
		args = append([]string{"__complete"}, args...)
	}
	root := newRoot()
	if strings.HasPrefix(program, "kubectl") {
		asPlugin(root)
	}
	root.SetArgs(args)

	ctx := interruptible()
	cmd, err := root.ExecuteContextC(ctx)
	failed, differs := exitCodes(cmd)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errDiffers):
		return differs
	case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) && !hasSeveral(err):
		err = errors.New("interrupted: run the same command again to carry on")
		if cmd.Flags().Changed("plan") {
			err = errors.New("interrupted: a saved plan that has begun is stale, so make a new plan and apply that to carry on")
		}
	}
	printError(err)
	return failed
}

func hasSeveral(err error) bool { return strings.Contains(err.Error(), "\n") }

// interruptible returns a context that ends at the first signal. The second ends the process.
func interruptible() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		fmt.Fprintln(os.Stderr, "\nInterrupted again: exiting at once.")
		os.Exit(1)
	}()
	return ctx
}

// await is for work that cannot be cancelled, such as reading standard input.
// When ctx ends the work is abandoned, since the process is about to exit.
func await[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

func printError(err error) {
	complain(render.Red, "Error:", err.Error())
	if errors.Is(err, engine.ErrNoNamespace) {
		complain(render.Cyan, "Hint:", "--create-namespace creates the graph's namespace")
	}
	if apierrors.IsUnauthorized(err) {
		complain(render.Cyan, "Hint:", "the cluster does not accept the credentials: log in again, or check --context, --user and --token")
	}
}

func complain(color render.Color, title, text string) {
	style := render.Style{Color: terminal.Colored(os.Stderr)}
	fmt.Fprintln(os.Stderr, style.Paint(color, title), render.Lines(text, ""))
}
