// Package process runs child processes that do not outlive their parent, and
// takes the file locks that keep several parents out of each other's way.
package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Child is a running process.
type Child struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // written before done is closed
}

// Start starts cmd. On Linux the kernel kills the child when this process
// ends, however it ends. Elsewhere the child shares this process's group, so
// it receives the terminal's interrupt but survives a kill of its parent.
func Start(cmd *exec.Cmd) (*Child, error) {
	dieWithParent(cmd)
	return start(cmd)
}

// StartDetached starts cmd apart from this process and its terminal, so that
// it outlives both.
func StartDetached(cmd *exec.Cmd) (*Child, error) {
	detach(cmd)
	return start(cmd)
}

func start(cmd *exec.Cmd) (*Child, error) {
	c := &Child{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the death signal when the *thread* that forked the child
		// exits, and Go may retire any thread that is not held.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			c.err = cmd.Wait()
			close(c.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return c, nil
}

// Done is closed once the process has ended.
func (c *Child) Done() <-chan struct{} { return c.done }

// Wait waits for the process to end and returns what [exec.Cmd.Wait] does.
func (c *Child) Wait() error {
	<-c.done
	return c.err
}

// Kill ends the process, if it still runs, and waits until it is gone.
func (c *Child) Kill() {
	_ = c.cmd.Process.Kill() // fails only if the process has already ended
	<-c.done
}

// Lock takes an exclusive lock on the file at path, which the system releases
// if this process dies.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	type result struct {
		unlock func()
		err    error
	}
	locked := make(chan result)
	go func() {
		release, err := lockedfile.MutexAt(path).Lock()
		select {
		case locked <- result{release, err}:
		case <-ctx.Done():
			if err == nil {
				release()
			}
		}
	}()
	select {
	case r := <-locked:
		return r.unlock, r.err
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the lock %s: %w", path, ctx.Err())
	}
}

// Tail returns the last lines of a log file, for an error message.
func Tail(path string) string {
	const keep = 15
	log, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-keep):], "\n")
}
