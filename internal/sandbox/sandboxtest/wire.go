package sandboxtest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/stateengine/stateengine/internal/sandbox"
	"github.com/stateengine/stateengine/internal/sandbox/wire"
)

var wired struct {
	// unavailable says why the tests are not running inside the wire.
	unavailable error

	once     sync.Once
	sandbox  *sandbox.Sandbox
	stopBusy func() error
	err      error
}

// MainWithWire is Main for tests that call Wired. Where the machine allows it,
// the whole test binary runs again inside the wire's network namespace.
func MainWithWire(m *testing.M) int {
	code, err := runWithWire(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return max(code, 1)
	}
	return code
}

func runWithWire(m *testing.M) (int, error) {
	flag.Parse()
	inside, err := wire.Enter(context.Background())
	if err != nil {
		return 0, err
	}
	if !inside && !testing.Short() {
		code, err := wire.Rerun(context.Background(), os.Args[1:], os.Stderr)
		if !errors.Is(err, wire.ErrUnavailable) {
			return code, err
		}
		wired.unavailable = err
	}
	code := Main(m)
	if wired.stopBusy != nil {
		err = wired.stopBusy()
	}
	if wired.sandbox != nil {
		err = errors.Join(err, wired.sandbox.Stop())
	}
	return code, err
}

// Wired returns the test binary's one sandbox with a wire, which is kept busy.
// The test is skipped under -short. Where the wire is not available, see WithoutWire.
func Wired(t testing.TB) *sandbox.Sandbox {
	t.Helper()
	SkipIfShort(t)
	if wired.unavailable != nil {
		WithoutWire(t, wired.unavailable.Error())
	}
	wired.once.Do(func() {
		wired.sandbox, wired.err = sandbox.Start(context.Background(), sandbox.Options{Wire: true})
		if wired.err == nil {
			wired.stopBusy, wired.err = wire.KeepBusy(context.Background(), wired.sandbox.Config())
		}
	})
	if wired.err != nil {
		t.Fatal(wired.err)
	}
	return wired.sandbox
}

// WithoutWire skips a test that needs the wire on a machine that lacks it.
// With CI=true it fails the test instead, since nobody would notice the skip.
func WithoutWire(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
