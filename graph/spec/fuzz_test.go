package spec_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stateengine/stateengine/graph/spec"
)

// leavesFolder matches what a spec needs in order to name a file outside its own folder.
var leavesFolder = regexp.MustCompile(`\.\.|(^|[^\w])/|\\[xuU/0-7]|\x00|!!binary|file\W*\$`)

func FuzzLoad(f *testing.F) {
	paths, err := filepath.Glob("testdata/cases/*/*.yaml")
	must(f, err)
	for _, path := range paths {
		f.Add([]byte(readFile(f, path)))
	}
	for _, test := range malformed {
		f.Add([]byte(test[0]))
	}
	f.Add([]byte(chart))
	f.Add([]byte(`{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"Service","metadata":{"name":"a","uid":"u"},"spec":{"ports":[{"nodePort":1}]}}]}`))
	f.Add([]byte(node("patch: [{op: add, path: /data/a, value: b}, {op: copy, from: /data, path: /spec}]")))
	f.Add([]byte(withVars("{m: {a: 1}}", widget(`"${{ vars.m.map(k, k + 'x')[0] }} $${{"`))))
	fixture := readFile(f, "testdata/v1/graph.yaml")
	f.Add([]byte(strings.Replace(regexp.MustCompile(`.*(ignore|op: add).*\n`).ReplaceAllString(fixture, ""), "owner: null", "owner: a", 1)))

	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.Contains(data, []byte("file")) && leavesFolder.Match(bytes.ReplaceAll(data, []byte("./notify"), nil)) {
			t.Skip("it might read the machine's files")
		}
		t.Chdir("testdata/v1")
		load := func() (*spec.Loaded, error) {
			return spec.Load([]string{"-"}, spec.Options{Name: "app", AllowExec: true, Stdin: bytes.NewReader(data)})
		}
		loaded, err := load()
		if err != nil {
			if strings.ContainsRune(err.Error(), '\x1b') || !strings.Contains(err.Error(), "<stdin>") && !strings.Contains(err.Error(), ".yaml") {
				t.Fatalf("the error has an escape, or no position: %q", err)
			}
			return
		}
		again, err := load()
		must(t, err)
		first, second := compile(t, loaded), compile(t, again)
		equal(t, second.names(), first.names())
		for i, v := range first.Vertices {
			equal(t, describe(t, second.Vertices[i]), describe(t, v))
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	for _, count := range []int{1000, 10000} {
		var manifests, nodes strings.Builder
		for i := range count {
			fmt.Fprintf(&manifests, "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c%d\n  labels:\n    app: shop\ndata:\n  k: v\n", i)
			fmt.Fprintf(&nodes, "    - {id: c%d, object: %s}\n", i, configMap(fmt.Sprint("c", i), `k: "${{ vars.v }}"`))
		}
		for _, input := range [][2]string{{"manifests", manifests.String()}, {"spec", withVars("{v: a}", nodes.String())}} {
			b.Run(fmt.Sprint(input[0], "-", count), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					_, err := spec.Load([]string{"-"}, spec.Options{Name: "app", Stdin: strings.NewReader(input[1])})
					must(b, err)
				}
			})
		}
	}
}
