package cases

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/graph/spec"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func TestDuplicateListKeysFailAtOnce(t *testing.T) {
	s := start(t, "duplicate-list-keys")
	_, _ = s.failAtOnce(s.load(before), defaults, "env", "MODE", "ports", "8080")
	if tries := s.writes(anyMethod, "/deployments/"); tries > 1 {
		t.Errorf("the Deployment was sent %d times", tries)
	}
	s.wantGone(deployment)
}

func TestAnEmptyInputPrunesOnlyOnRequest(t *testing.T) {
	s := start(t, "empty-input")
	s.Converge(s.load(before), defaults)
	wantSame := s.pin(configMap("keep"), deployment)
	_, err := s.Fail(s.load(after), defaults, "--allow-empty")
	s.wantError(err, engine.ErrEmpty)
	s.WantNoWrites()
	wantSame()

	s.Converge(s.load(after), engine.Options{AllowEmpty: true})
	s.wantGone(configMap("keep"), deployment)
}

func TestAGeneratedNameIsRefusedBeforeAnyWrite(t *testing.T) {
	s := start(t, "generate-name")
	_, err := spec.Load([]string{s.path(before)}, spec.Options{Name: "app", Namespace: s.Namespace})
	if err == nil || !regexp.MustCompile(`before\.yaml:\d+.*metadata\.name`).MatchString(err.Error()) {
		t.Errorf("want the file, the line and metadata.name, got %v", err)
	}

	unnamed := job("")
	unnamed.SetGenerateName("task-")
	_, _ = s.Fail(s.Graph(testkit.ConfigMap("keep", "v"), unnamed), defaults, "metadata.name")
	s.WantNoWrites()
	s.wantGone(configMap("keep"))
}

func TestAScriptIsStoredByteForByte(t *testing.T) {
	const script = `#!/bin/bash
out="${TARGET:-/tmp}/job.$$"
echo "${HOME}" "${files[@]}" "${name%.txt}" "$(date)" > "${out}"
echo '{{ .NotATemplate }}'
`
	s := start(t, "script-with-dollars")
	s.Must(os.WriteFile(s.path("spec.yaml"), []byte(`
apiVersion: stateengine.dev/v1
kind: Graph
spec:
  vars: {HOME: /home, TARGET: /target}
  nodes: [{id: script, file: before.yaml}]
`), 0o600))
	for _, file := range []string{before, "spec.yaml"} {
		for _, vars := range [][]string{nil, {"HOME=/elsewhere", "TARGET=/srv"}} {
			loaded, err := spec.Load([]string{s.path(file)}, spec.Options{Name: "app", Namespace: s.Namespace, Vars: vars})
			s.Must(err)
			s.Converge(loaded.Graph, defaults)
			wantEqual(s, fmt.Sprint("the script from ", file, " with ", vars), object.String(s.get(configMap("script")), "data", "run.sh"), script)
		}
	}
}

func TestAnInvalidNewObjectFailsWithTheServersMessage(t *testing.T) {
	s := start(t, "invalid-first-create")
	result, err := s.failAtOnce(s.load(before), recreating, "containerPort", "70000")
	s.wantNoDelete()
	if output := err.Error() + s.json(result); errors.Is(err, engine.ErrImmutable) || strings.Contains(strings.ToLower(output), "immutable") {
		t.Errorf("the output speaks of immutability: %s", output)
	}
}

func TestAnInvalidChangeNeverRecreatesAService(t *testing.T) {
	s := start(t, "invalid-service")
	s.Converge(s.load(before), defaults)
	old := s.get(service)
	_, _ = s.failAtOnce(s.with(after, "Service/web", graph.State(resource.RecreateAware)), defaults, "spec.ports")
	s.WantNoWrites()
	wantEqual(s, "the Service", s.get(service), old)
}

func TestAnImmutableChangeThatIsAlsoInvalidDeletesNothing(t *testing.T) {
	s := start(t, "immutable-and-invalid")
	s.Converge(s.load(before), recreating)
	wantSame := s.pin(append(s.pods(), deployment)...)
	_, _ = s.failAtOnce(s.load(after), recreating, "spec.template.metadata.labels", "does not match")
	s.WantNoWrites()
	wantSame()
	s.wantPodsOf(deployment, 2)
}
