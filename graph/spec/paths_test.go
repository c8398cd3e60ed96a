package spec_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stateengine/stateengine/graph/spec"
)

func TestAFolderIsReadInOrderWithAllBelowIt(t *testing.T) {
	t.Chdir(files{
		"in/b.YML": configMap("b", ""), "in/a.yaml": configMap("a", ""), "in/c/d.json": configMap("d", ""), "out/e.yaml": configMap("e", ""),
		"in/README.md": "# no", "in/.github/ci.yaml": "on: push", "in/._a.yaml": "\x00\x05",
	}.write(t))
	must(t, os.Symlink("../out", "in/link"))
	must(t, os.Symlink("..", "in/c/up"))
	loaded, err := spec.Load([]string{"in"}, spec.Options{Name: "app"})
	must(t, err)
	equal(t, compile(t, loaded).names(), []string{"a", "b", "d", "e"})

	must(t, os.Symlink("../gone", "in/broken"))
	_, err = spec.Load([]string{"in"}, spec.Options{Name: "app"})
	wantError(t, err, "broken")
}

func TestASpecsPathsStartAtItsFolderAndPassOverTheSpec(t *testing.T) {
	c := files{
		"[x]/app.yaml": header + "    - {id: here, file: '*.yaml'}\n    - {id: piped, file: '-'}",
		"[x]/a.yaml":   configMap("a", ""), "[x]/b.yaml": configMap("b", ""),
	}.compile(t, spec.Options{Stdin: strings.NewReader(configMap("c", ""))}, "[x]/app.yaml")
	equal(t, c.names(), []string{"a", "b", "here", "piped"})
	equal(t, c.vertex(t, "piped").Source, "<stdin>:1")
}

func TestAPathThatGivesNothingIsRefused(t *testing.T) {
	for path, want := range map[string]string{
		"app.yml": `did you mean "app.yaml"?`, "*.json": "no file matches", "**/*.yaml": "name the folder", "": "a path is empty",
		"-": "no standard input", "https://files.invalid/app.yaml": "a URL is not fetched",
	} {
		_, err := files{"app.yaml": ""}.load(t, spec.Options{}, path)
		wantError(t, err, want)
	}
	_, err := files{}.load(t, spec.Options{Stdin: strings.NewReader(header + "    - {id: a, file: '-'}")}, "-")
	wantError(t, err, "<stdin>:6", "only once")
}

func TestAKustomizationIsBuilt(t *testing.T) {
	f := files{
		"base/kustomization.yaml": "resources: [a.yaml]\nconfigMapGenerator: [{name: made, literals: [url=https://shop.example], options: {disableNameSuffixHash: true}}]",
		"base/a.yaml":             configMap("a", "k: v"), "base/unused.yaml": configMap("unused", ""),
		"live/kustomization.yaml": "\ufeffresources: [../base]\r\nnamePrefix: live-\r\ncommonAnnotations: {path: 'https://shop.example'}\r\n",
		"app.yaml":                header + "    - {id: all, file: live}",
	}
	for _, path := range []string{"live", "live/kustomization.yaml", "app.yaml"} {
		c := f.compile(t, spec.Options{}, path)
		equal(t, c.names()[:2], []string{"live-a", "live-made"})
		equal(t, c.field(t, "live-made", "data"), `{"url":"https://shop.example"}`)
	}
}

func TestAKustomizationFetchesNothingAndRunsNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched", r.URL) }))
	defer server.Close()
	url := server.URL + "/a.yaml"
	patcher := "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: '" + url + "'}"
	for kustomization, want := range map[string]string{
		"resources: ['" + url + "']":                                "kustomization.yaml:1: remote files and bases are not fetched",
		"Resources: ['" + server.URL + "/repo.git//base?ref=v1']":   "not fetched",
		"resources: [../base]":                                      "not fetched",
		"patches: [{path: '" + url + "'}]":                          "not fetched",
		"configMapGenerator: [{name: c, files: ['k=" + url + "']}]": "not fetched",
		"transformers: [patcher.yaml]":                              "not fetched",
		"transformers:\n- |\n  " + patcher:                          "not fetched",
		"transformers: [plugin.yaml]":                               "plugins and Helm charts are not run",
		"helmCharts: [{name: chart}]":                               "plugins and Helm charts are not run",
		"resources: [missing.yaml]":                                 "kustomization.yaml: kustomize: ",
		"resources: [function.yaml]\ntransformers: [function.yaml]": "plugins and Helm charts are not run",
	} {
		_, err := files{
			"top/kustomization.yaml": kustomization, "base/kustomization.yaml": "resources: ['" + url + "']",
			"top/patcher.yaml":  patcher,
			"top/plugin.yaml":   manifest("example.com/v1", "Plugin", "p", "", ""),
			"top/function.yaml": manifest("example.com/v1", "Function", "f", `config.kubernetes.io/function: "exec: {path: ./missing}"`, ""),
		}.load(t, spec.Options{}, "top")
		wantError(t, err, want)
	}
}

func TestTheDigestFollowsAllThatIsReadButNotWhereItIs(t *testing.T) {
	digest := func(object, varFile string, opts spec.Options) string {
		opts.VarFiles = []string{"vars.yaml"}
		loaded, err := files{"app.yaml": withVars("{v: a}", "    - {id: a, file: a.yaml}"), "a.yaml": object, "vars.yaml": varFile}.load(t, opts)
		must(t, err)
		return loaded.Digest
	}
	a := configMap("a", "")
	first := digest(a, "", spec.Options{})
	equal(t, digest(a, "", spec.Options{}), first)
	for i, other := range []string{
		digest(configMap("b", ""), "", spec.Options{}), digest(a, "v: b", spec.Options{}),
		digest(a, "", spec.Options{Vars: []string{"v=b"}}), digest(a, "", spec.Options{Namespace: "other"}),
	} {
		if other == first {
			t.Errorf("change %d left the digest as it was", i)
		}
	}
}

func TestFlagsWinOverTheSpecAndTheSpecOverTheContext(t *testing.T) {
	named := strings.Replace(node(""), "{name: app}", "{name: app, namespace: spec}", 1)
	for _, test := range []struct {
		text string
		opts spec.Options
		want string
	}{
		{node(""), spec.Options{}, "default/app"},
		{node(""), spec.Options{DefaultNamespace: "context"}, "context/app"},
		{named, spec.Options{DefaultNamespace: "context"}, "spec/app"},
		{named, spec.Options{Name: "other", Namespace: "flag"}, "flag/other"},
	} {
		test.opts.Stdin = strings.NewReader(test.text)
		loaded, err := spec.Load([]string{"-"}, test.opts)
		must(t, err)
		equal(t, loaded.Graph.Namespace()+"/"+loaded.Graph.Name(), test.want)
	}
	for _, text := range []string{configMap("a", ""), strings.Replace(node(""), "{name: app}", "{}", 1)} {
		_, err := spec.Load([]string{"-"}, spec.Options{Stdin: strings.NewReader(text)})
		wantError(t, err, "--name")
	}
}
