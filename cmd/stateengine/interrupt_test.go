//go:build unix

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
)

func TestASecondInterruptEndsARunThatCannotStop(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.Shared(t)
	namespace := sandboxtest.Namespace(t, sandboxtest.Client(t, cluster.Config()))
	// Its events overfill a pipe that nobody reads, so the run is stuck for good.
	var manifests strings.Builder
	for i := range 400 {
		fmt.Fprintf(&manifests, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %0240d-x}}\n", i)
	}
	cmd := exec.CommandContext(t.Context(), "stateengine", "apply", "-o", "json", "-f", "-", "--name", "stuck", "-n", namespace, "--kubeconfig", cluster.Kubeconfig())
	cmd.Stdin = strings.NewReader(manifests.String())
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	events, messages := bufio.NewScanner(stdout), bufio.NewScanner(stderr)
	for _, step := range []struct {
		from *bufio.Scanner
		want string
	}{{events, `"kind":"Event"`}, {messages, "Press Ctrl-C again"}} {
		if !step.from.Scan() || !strings.Contains(step.from.Text(), step.want) {
			t.Fatalf("read %q, want %q", step.from.Text(), step.want)
		}
		if err := cmd.Process.Signal(os.Interrupt); err != nil {
			t.Fatal(err)
		}
	}
	var rest string
	for messages.Scan() {
		rest += messages.Text()
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(rest, "exiting at once") {
		t.Errorf("it ended with %v, saying %q", err, rest)
	}
}
