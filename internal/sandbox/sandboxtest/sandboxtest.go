// Package sandboxtest gives this module's tests a real control plane.
package sandboxtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stateengine/stateengine/internal/sandbox"
	"github.com/stateengine/stateengine/internal/sandbox/programs"
)

// patience is long enough for a heavily loaded machine under the race detector.
const patience = 2 * time.Minute

var shared struct {
	once    sync.Once
	sandbox *sandbox.Sandbox
	err     error
}

// Main runs the tests, stops the shared sandbox and returns the exit code:
//
//	func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m)) }
func Main(m *testing.M) int {
	code := m.Run()
	if shared.sandbox != nil {
		if err := shared.sandbox.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stopping the shared sandbox:", err)
			return max(code, 1)
		}
	}
	return code
}

// SkipIfShort skips, under go test -short, a test that starts or installs a control plane.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a control plane, which -short leaves out")
	}
}

// Shared returns the test binary's one sandbox, starting it on first use. If it
// cannot start, the test fails. Under -short the test is skipped.
func Shared(t testing.TB) *sandbox.Sandbox {
	t.Helper()
	SkipIfShort(t)
	shared.once.Do(func() { shared.sandbox, shared.err = start(context.Background()) })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	return shared.sandbox
}

// Fresh returns a sandbox of the test's own, which is stopped at cleanup.
// Under -short the test is skipped.
func Fresh(t testing.TB) *sandbox.Sandbox {
	t.Helper()
	SkipIfShort(t)
	return FreshEvenIfShort(t)
}

// FreshEvenIfShort is Fresh for users' tests, which decide for themselves what -short means.
func FreshEvenIfShort(t testing.TB) *sandbox.Sandbox {
	t.Helper()
	s, err := start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Stop(); err != nil {
			t.Errorf("stopping the sandbox: %v", err)
		}
	})
	return s
}

// Installing is done apart so that it shows progress, while a start stays silent.
func start(ctx context.Context) (*sandbox.Sandbox, error) {
	if _, err := programs.Find(ctx, os.Stderr); err != nil {
		return nil, err
	}
	return sandbox.Start(ctx, sandbox.Options{})
}

// Client returns an uncached client that knows the built-in kinds and
// CustomResourceDefinition. Its scheme is its own.
func Client(t testing.TB, config *rest.Config) client.WithWatch {
	t.Helper()
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	// The default handler logs through controller-runtime's global logger,
	// which prints a stack trace when none has been set.
	if config.WarningHandler == nil && config.WarningHandlerWithContext == nil {
		config = rest.CopyConfig(config)
		config.WarningHandlerWithContext = rest.NoWarnings{}
	}
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme, Log: logr.New(crlog.NullLogSink{})})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// Namespace creates a namespace that is ready for pods and returns its name.
// It goes with its sandbox: to delete a namespace costs a request for every kind, which is more than most tests make.
func Namespace(t testing.TB, c client.Client) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "test-" + strings.ToLower(rand.Text()[:8])}}
	if err := c.Create(t.Context(), namespace); err != nil {
		t.Fatalf("creating a namespace: %v", err)
	}
	Eventually(t, "the default ServiceAccount of "+namespace.Name, func() (bool, string) {
		err := c.Get(t.Context(), client.ObjectKey{Namespace: namespace.Name, Name: "default"}, &corev1.ServiceAccount{})
		return err == nil, fmt.Sprint(err)
	})
	return namespace.Name
}

// Eventually polls cond until it holds. After two minutes it fails the test
// with what was awaited and the last state that cond described.
func Eventually(t testing.TB, what string, cond func() (bool, string)) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		holds, state := cond()
		if holds {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s; last state: %s", patience, what, state)
		}
		time.Sleep(pause)
	}
}
