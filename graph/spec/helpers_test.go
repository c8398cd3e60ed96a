package spec_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stateengine/stateengine/graph/spec"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// header is five lines, so that what follows begins on line 6.
const header = "apiVersion: stateengine.dev/v1\nkind: Graph\nmetadata: {name: app}\nspec:\n  nodes:\n"

// files maps paths to contents. The one that is loaded is app.yaml.
type files map[string]string

func withVars(vars, nodes string) string { return header + nodes + "\n  vars: " + vars + "\n" }

// manifest is one document on two lines.
func manifest(apiVersion, kind, name, annotations, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {%s}}, %s}\n---\n", apiVersion, kind, name, annotations, rest)
}

func configMap(name, data string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {" + data + "}}"
}

func pods(image string) string {
	return "{restartPolicy: Never, containers: [{name: app, image: " + image + "}]}"
}

func job(name, annotations string) string {
	return manifest("batch/v1", "Job", name, annotations, "spec: {template: {spec: "+pods("app")+"}}")
}

func deployment(name, container string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[1]s}}, "+
		"template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, %s}]}}}}", name, container)
}

func (f files) write(t testing.TB) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range f {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}

// load loads the paths, or else app.yaml, from within a new folder.
func (f files) load(t *testing.T, opts spec.Options, paths ...string) (*spec.Loaded, error) {
	t.Helper()
	t.Chdir(f.write(t))
	if len(paths) == 0 {
		paths = []string{"app.yaml"}
	}
	if opts.Name == "" {
		opts.Name = "app"
	}
	return spec.Load(paths, opts)
}

func (f files) compile(t *testing.T, opts spec.Options, paths ...string) compiled {
	t.Helper()
	loaded, err := f.load(t, opts, paths...)
	must(t, err)
	return compile(t, loaded)
}

func compileText(t *testing.T, text string) compiled {
	t.Helper()
	return files{"app.yaml": text}.compile(t, spec.Options{})
}

type compiled struct {
	*model.Compiled
	warnings []string
}

func compile(t testing.TB, loaded *spec.Loaded) compiled {
	t.Helper()
	c, err := model.Compile((*model.GraphHandle)(loaded.Graph).Model(), model.Env{})
	must(t, err)
	return compiled{c, loaded.Warnings}
}

// short is a vertex's id, or else its object's name.
func short(v *model.Vertex) string {
	if v.Name != "" {
		return v.Name
	}
	return v.ID.Name
}

func (c compiled) vertex(t testing.TB, name string) *model.Vertex {
	t.Helper()
	i := slices.IndexFunc(c.Vertices, func(v *model.Vertex) bool { return short(v) == name })
	if i < 0 {
		t.Fatalf("there is no %s among %v", name, c.names())
	}
	return c.Vertices[i]
}

func (c compiled) names() (names []string) {
	for _, v := range c.Vertices {
		names = append(names, short(v))
	}
	return names
}

// field returns a part of a desired object as JSON.
func (c compiled) field(t testing.TB, name string, path ...string) string {
	t.Helper()
	return toJSON(t, object.Get(c.vertex(t, name).Desired, path...))
}

// waitsFor lists, sorted, where a vertex's explicit edges lead.
func waitsFor(v *model.Vertex) string {
	var names []string
	for _, edge := range v.Edges {
		if !edge.Inferred {
			names = append(names, short(edge.To))
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func toJSON(t testing.TB, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	must(t, err)
	return string(data)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("there is no error; want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q:\n%v", part, err)
		}
	}
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}
