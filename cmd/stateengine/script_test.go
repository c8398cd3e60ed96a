package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/stateengine/stateengine/internal/sandbox"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
)

type withSandbox struct{ m *testing.M }

func (w withSandbox) Run() int { return sandboxtest.Main(w.m) }

func TestMain(m *testing.M) {
	testscript.Main(withSandbox{m}, map[string]func(){
		"stateengine": main, "kubectl-stateengine": main, "kubectl_complete-stateengine": main,
	})
}

// paramsWithoutCluster gives each script a $KUBECONFIG that names no file, and
// in $DEAD a server that hangs up on every request.
func paramsWithoutCluster(t *testing.T) testscript.Params {
	t.Helper()
	dead := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(dead.Close)
	return testscript.Params{
		RequireUniqueNames: true,
		Cmds:               commands(nil),
		Setup: func(env *testscript.Env) error {
			env.Setenv("KUBECONFIG", filepath.Join(env.WorkDir, "none"))
			env.Setenv("DEAD", dead.URL)
			// This is what client-go falls back on, in place of localhost:8080.
			env.Setenv("KUBERNETES_MASTER", dead.URL+"/fallback")
			env.Setenv("GOMAXPROCS", os.Getenv("GOMAXPROCS"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
	}
}

// params also gives each script the shared sandbox in $KUBECONFIG, and a namespace of its own in $NS.
func params(t *testing.T) testscript.Params {
	t.Helper()
	cluster := sandboxtest.Shared(t)
	c := sandboxtest.Client(t, cluster.Config())
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	p := paramsWithoutCluster(t)
	setup := p.Setup
	p.Cmds = commands(c)
	p.Setup = func(env *testscript.Env) error {
		err := setup(env)
		if err != nil {
			return err
		}
		env.Setenv("KUBECONFIG", cluster.Kubeconfig())
		env.Setenv("NS", sandboxtest.Namespace(env.T().(testing.TB), c))
		env.Setenv("STATEENGINE_SANDBOX_CACHE", filepath.Join(cache, "stateengine", "programs"))
		for _, setting := range os.Environ() {
			if strings.HasPrefix(setting, "STATEENGINE_SANDBOX_") {
				env.Vars = append(env.Vars, setting)
			}
		}
		env.Defer(func() { _ = sandbox.Down(context.Background(), filepath.Join(env.WorkDir, "box")) })
		return nil
	}
	return p
}

func TestScriptsThatNeedNoCluster(t *testing.T) {
	t.Parallel()
	p := paramsWithoutCluster(t)
	p.Dir = filepath.Join("testdata", "nocluster")
	testscript.Run(t, p)
}

func TestScripts(t *testing.T) {
	t.Parallel()
	p := params(t)
	p.Dir = filepath.Join("testdata", "script")
	testscript.Run(t, p)
}

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	redirect   = regexp.MustCompile(` > (\S+)\n`)
)

func TestTheCommandsInTheManualWork(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(string(manual), -1) {
		script.WriteString(redirect.ReplaceAllString(block[1], "\ncp stdout $1\n"))
	}
	script.WriteString(`env NS=shop
grep 'will recreate' upgrade.dot
grep 'handover: overlap' comment.md
! get Deployment web
get PersistentVolumeClaim data-db-0
env NS=staging
get StatefulSet db
`)
	for _, name := range []string{"shop.yaml", "db.yaml", "upgrade.yaml"} {
		content, err := os.ReadFile(filepath.Join("../../examples/shop", name))
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&script, "-- %s --\n%s", name, content)
	}
	runManual(t, []string{"shop", "staging"}, script.String())
}

func TestTheREADMEShowsARealPlanAndTheMigrationCommandsWork(t *testing.T) {
	t.Parallel()
	var commands, plan string
	for line := range strings.Lines(blocks(t, "README.md", "console")) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			commands += command
		} else if line != "…\n" {
			plan += line
		}
	}
	migration := blocks(t, "docs/migrating.md", "sh")
	runManual(t, []string{"shop", "default"}, commands+`cmp stdout plan.txt
env NS=shop
create Namespace shop
create ConfigMap settings '{"data":{"mode":"old"}}'
`+migration+`get ConfigMap settings {.data.mode}
stdout new
get ConfigMap cache {.data.size}
stdout large
-- values.yaml --
size: large
-- chart/Chart.yaml --
{apiVersion: v2, name: cache, version: 1.0.0}
-- chart/templates/settings.yaml --
{apiVersion: v1, kind: ConfigMap, metadata: {name: cache}, data: {size: {{ .Values.size }}}}
-- manifests/settings.yaml --
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: new}}
-- web.yaml --
`+blocks(t, "README.md", "yaml")+"-- plan.txt --\n"+plan)
}

func TestTheBlueGreenReleaseInTheManualWorks(t *testing.T) {
	t.Parallel()
	runManual(t, []string{"default"}, blocks(t, "docs/recreate.md", "sh")+`stdout 'smoke'
stdout '1 recreated'
env NS=default
get Service web {.spec.selector}
! stdout pod-template-hash
-- web.yaml --
`+blocks(t, "docs/recreate.md", "yaml"))
}

// blocks returns the code blocks in a language from a page of the manual.
func blocks(t *testing.T, page, language string) (all string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../..", page))
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		all += block[1]
	}
	return all
}

// takenNamespaces are those of the shared sandbox that a script from the manual has used.
var takenNamespaces sync.Map

// runManual runs a script from the manual, which names its namespaces. If one of them is taken, it gets a sandbox of its own.
func runManual(t *testing.T, namespaces []string, script string) {
	t.Helper()
	p := params(t)
	p.Files = []string{filepath.Join(t.TempDir(), "manual.txtar")}
	if err := os.WriteFile(p.Files[0], []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	cluster, setup := sandboxtest.Shared(t), p.Setup
	if slices.ContainsFunc(namespaces, func(name string) bool { _, taken := takenNamespaces.LoadOrStore(name, true); return taken }) {
		cluster = sandboxtest.Fresh(t)
	}
	p.Cmds = commands(sandboxtest.Client(t, cluster.Config()))
	p.Setup = func(env *testscript.Env) error {
		defer env.Setenv("KUBECONFIG", cluster.Kubeconfig())
		return setup(env)
	}
	testscript.Run(t, p)
}
