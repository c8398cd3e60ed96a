//go:build unix

package process_test

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stateengine/stateengine/internal/sandbox/process"
)

func TestAChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	cmd := exec.Command("cat")
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		t.Fatal(err)
	}
	var child *process.Child
	// The runtime ends the thread of a goroutine that returns while locked to it.
	onDoomedThread := func(f func() error) error {
		result := make(chan error)
		go func() {
			runtime.LockOSThread()
			result <- f()
		}()
		return <-result
	}
	if err := onDoomedThread(func() (err error) { child, err = process.Start(cmd); return err }); err != nil {
		t.Fatal(err)
	}
	defer child.Kill()
	for range 100 {
		if err := onDoomedThread(func() error {
			_, writeErr := input.Write([]byte{1})
			_, readErr := io.ReadFull(output, make([]byte, 1))
			return errors.Join(writeErr, readErr)
		}); err != nil {
			t.Fatalf("the child no longer echoes: %v", err)
		}
	}
}

func TestAWaitForALockCanBeCancelledAndThenHoldsNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	unlock, err := process.Lock(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := process.Lock(cancelled, path); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
	unlock()
	if unlock, err = process.Lock(t.Context(), path); err != nil {
		t.Fatal(err)
	}
	unlock()
}
