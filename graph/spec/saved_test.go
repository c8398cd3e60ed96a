package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	kubectlyaml "sigs.k8s.io/yaml"

	"github.com/stateengine/stateengine/graph/spec"
	"github.com/stateengine/stateengine/internal/object"
)

func caseFile(t testing.TB, name string) string {
	t.Helper()
	return readFile(t, "testdata/cases/"+name+".yaml")
}

func TestFilesAsPeopleSaveThemGiveTheSameObjects(t *testing.T) {
	const (
		first  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  k: é/😀\n"
		second = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\ndata:\n  k: |\n    two\n    lines\n"
		clean  = first + "---\n" + second
		a      = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"k":"\u00e9\/\ud83d\ude00"}}`
		b      = "{\n\t\"apiVersion\":\"v1\",\"kind\":\"ConfigMap\",\"metadata\":{\"name\":\"b\"},\"data\":{\"k\":\"two\\nlines\\n\"}}"
	)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	encode := func(e encoding.Encoding, text string) string {
		encoded, err := e.NewEncoder().String(text)
		must(t, err)
		return encoded
	}
	for name, text := range map[string]string{
		"clean":             clean,
		"BOM and CRLF":      "\ufeff" + crlf,
		"CR":                strings.ReplaceAll(clean, "\n", "\r"),
		"no last newline":   strings.TrimSuffix(clean, "\n"),
		"joined by cat":     "\ufeff" + first + "\ufeff---\n" + second,
		"PowerShell":        encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), crlf),
		"UTF-16 big-endian": encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), clean),
		"UTF-16 unmarked":   encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), clean),
		"UTF-32":            encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), clean),
		"empty documents":   "---\n# nothing\n---\nnull\n---\n{}\n---\n" + first + "...\n--- # next\n" + second + "---\n",
		"a YAML directive":  "%YAML 1.2\n---\n" + clean,
		"a JSON stream":     a + "\n" + b,
		"a JSON array":      "[" + a + "," + b + "]",
		"a JSON List":       encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), `{"apiVersion":"v1","kind":"List","items":[`+a+","+b+"]}"),
		"the server's list": `{apiVersion: v1, kind: ConfigMapList, metadata: {}, items: [{metadata: {name: a}, data: {k: é/😀}}, {metadata: {name: b}, data: {k: "two\nlines\n"}}]}`,
		"anchors and merges": "apiVersion: v1\nkind: List\nitems:\n- &a " + configMap("a", "k: é/😀") +
			"\n- metadata: {name: b}\n  <<: [{data: {k: \"two\\nlines\\n\"}}, *a]\n",
	} {
		t.Run(name, func(t *testing.T) {
			c := compileText(t, text)
			equal(t, c.names(), []string{"a", "b"})
			equal(t, c.field(t, "a"), `{"apiVersion":"v1","data":{"k":"é/😀"},"kind":"ConfigMap","metadata":{"name":"a","namespace":"default"}}`)
			equal(t, c.field(t, "b"), `{"apiVersion":"v1","data":{"k":"two\nlines\n"},"kind":"ConfigMap","metadata":{"name":"b","namespace":"default"}}`)
		})
	}
}

func TestScalarsMeanWhatTheyMeanToKubectl(t *testing.T) {
	for scalar := range strings.SplitSeq(`y|N|yes|oN|Off|tRUE|~|Null|nULL|=|<<|0440|0o17|089|0x1F|0b11|-0b11|1_000|_1|+5|-0|1.0|1.10|1.|.5|-.5|._5|1e3|1E-2|1e999|`+
		`0x1p2|12:30:45|1.2.3|9007199254740993|9223372036854775808|99999999999999999999|2031-05-06|2031-05-06T07:08:09Z|inf|NaN|-x|+|.|100m|1Gi|"1"|'no'|`+
		`!!str 1|!!int "7"|!!float 2|!!bool "yes"|!!null ""|!!binary aGk=|!custom 5`, "|") {
		text := "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\nspec: " + scalar + "\n"
		data, err := kubectlyaml.YAMLToJSON([]byte(text))
		must(t, err)
		var want map[string]any
		must(t, utiljson.Unmarshal(data, &want))
		objects, err := spec.ReadObjects([]string{"-"}, strings.NewReader(text))
		must(t, err)
		if got := objects[0].Object["spec"]; got != want["spec"] {
			t.Errorf("%s is %#v, and to kubectl %#v", scalar, got, want["spec"])
		}
	}
}

func TestSeparatorsInsideValuesSplitNothing(t *testing.T) {
	before, after := caseFile(t, "yaml-bom-crlf-separators/before"), caseFile(t, "yaml-bom-crlf-separators/after")
	if !strings.HasPrefix(before, "\ufeff---\r\n") {
		t.Fatal("the fixture has lost its BOM or its CRLF")
	}
	for _, text := range []string{before, after} {
		c := compileText(t, text)
		equal(t, c.names(), []string{"first", "second"})
		equal(t, c.field(t, "first", "data"), `{"inline":"a --- b","notes":"top\n---\nbottom\n"}`)
	}
}

func TestKeysStayAsWritten(t *testing.T) {
	equal(t, compileText(t, caseFile(t, "yaml-boolean-keys/before")).field(t, "axes", "data"), `{"no":"3","on":"4","x":"1","y":"2"}`)
}

func TestListsAreUnpackedAndTheirItemsKeepTheirLines(t *testing.T) {
	c := compileText(t, caseFile(t, "yaml-lists/before"))
	equal(t, c.names(), []string{"a", "b", "c"})
	equal(t, c.vertex(t, "b").Source, "app.yaml:10")
}

func TestACustomKindThatEndsInListIsAnObject(t *testing.T) {
	equal(t, compileText(t, manifest("example.com/v1", "AllowList", "friends", "", "items: [a]")).field(t, "friends", "items"), `["a"]`)
}

func TestScalarsKeepTheirExactValues(t *testing.T) {
	equal(t, compileText(t, caseFile(t, "yaml-scalars/before")).field(t, "one", "spec"),
		`{"big":9007199254740993,"enabled":false,"million":3000000,"mode":288,"op":"=","since":"2031-05-06"}`)
}

func TestAnAnnotationThatIsNotAStringIsNamed(t *testing.T) {
	_, err := files{"app.yaml": caseFile(t, "yaml-nonstring-annotation/after")}.load(t, spec.Options{})
	wantError(t, err, "app.yaml:1", "example.com/enabled", "quotes")
}

func TestNothingIsExpandedInManifests(t *testing.T) {
	const script = "#!/bin/bash\nout=\"${TARGET:-/tmp}/job.$$\"\n" +
		"echo \"${HOME}\" \"${files[@]}\" \"${name%.txt}\" \"$(date)\" > \"${out}\"\necho '{{ .NotATemplate }}'\n"
	text := caseFile(t, "script-with-dollars/before")
	inline := "    - id: script\n      object:\n        " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n        ")
	for name, test := range map[string]struct {
		files
		more string
	}{
		"plain":    {files{"app.yaml": text + "    ${{ vars.HOME }}\n"}, "${{ vars.HOME }}\n"},
		"included": {files{"app.yaml": withVars("{HOME: a}", "    - {id: script, file: s.yaml}"), "s.yaml": text + "    $${{ x }}\n"}, "$${{ x }}\n"},
		"inline":   {files{"app.yaml": withVars("{HOME: a}", inline)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := test.compile(t, spec.Options{Vars: []string{"HOME=b"}})
			equal(t, object.String(c.vertex(t, "script").Desired, "data", "run.sh"), script+test.more)
		})
	}
}

func TestAliasesMayMakeALargeObject(t *testing.T) {
	if size := len(compileText(t, caseFile(t, "large-object/before")).field(t, "large", "data")); size < 300<<10 {
		t.Errorf("the data has %d bytes", size)
	}
}

func TestAGeneratedNameIsRefused(t *testing.T) {
	_, err := files{"app.yaml": caseFile(t, "generate-name/before")}.load(t, spec.Options{})
	wantError(t, err, "app.yaml:8", "needs metadata.name")
}

func TestEmptyInputIsAnEmptyGraphButAnEmptyFileOfANodeIsRefused(t *testing.T) {
	empty := caseFile(t, "empty-input/after")
	equal(t, len(compileText(t, empty).Vertices), 0)

	_, err := files{"app.yaml": header + "    - {id: a, file: empty.yaml}", "empty.yaml": empty}.load(t, spec.Options{})
	wantError(t, err, "app.yaml:6: empty.yaml holds no objects")

	c := files{"a.yaml": configMap("a", ""), "empty.yaml": empty}.compile(t, spec.Options{}, "a.yaml", "empty.yaml")
	equal(t, c.warnings, []string{"empty.yaml: holds no objects"})
}

func TestExportsLoseWhatBelongsToTheirCluster(t *testing.T) {
	const (
		server    = "uid: u1, resourceVersion: '7', creationTimestamp: '2031-05-06T07:08:09Z'"
		jobLabels = "{controller-uid: u1, job-name: x, batch.kubernetes.io/controller-uid: u1, batch.kubernetes.io/job-name: x}"
	)
	for name, test := range map[string]struct{ kind, metadata, rest, cleanMetadata, cleanRest string }{
		"a load balancer": {"v1, kind: Service", "finalizers: [service.kubernetes.io/load-balancer-cleanup]",
			"spec: {type: LoadBalancer, clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ipFamilies: [IPv4], ports: [{port: 80, nodePort: 31000}]}, status: {a: b}",
			"", "spec: {type: LoadBalancer, ports: [{port: 80}]}"},
		"a headless Service": {"v1, kind: Service", "", "spec: {clusterIP: None, clusterIPs: [None]}", "", "spec: {clusterIP: None}"},
		"a node port":        {"v1, kind: Service", "", "spec: {type: NodePort, ports: [{nodePort: 31000}]}", "", "spec: {type: NodePort, ports: [{nodePort: 31000}]}"},
		"chosen addresses": {"v1, kind: Service", `annotations: {` + object.LastApplied + `: '{"spec":{"clusterIP":"10.0.0.10","ports":[{"nodePort":30001}]}}'}`,
			"spec: {type: NodePort, clusterIP: 10.0.0.10, ports: [{nodePort: 30001}, {port: 2, nodePort: 31000}]}",
			"", "spec: {type: NodePort, clusterIP: 10.0.0.10, ports: [{nodePort: 30001}, {port: 2}]}"},
		"a Job": {"batch/v1, kind: Job", "labels: " + jobLabels + ", ownerReferences: [{uid: gone, controller: true}]",
			"spec: {selector: {matchLabels: {controller-uid: u1}}, template: {metadata: {labels: " + jobLabels + "}, spec: {a: b}}}",
			"", "spec: {template: {spec: {a: b}}}"},
		"a claim": {"v1, kind: PersistentVolumeClaim", "annotations: {pv.kubernetes.io/bind-completed: 'yes', pv.kubernetes.io/bound-by-controller: 'yes', a: b}",
			"spec: {volumeName: pvc-u1, storageClassName: fast}", "annotations: {a: b}", "spec: {storageClassName: fast}"},
		"a claim of a chosen volume": {"v1, kind: PersistentVolumeClaim", "", "spec: {volumeName: mine}", "", "spec: {volumeName: mine}"},
		"a volume":                   {"v1, kind: PersistentVolume", "", "spec: {claimRef: {name: c, uid: u2}}", "", "spec: {claimRef: {name: c}}"},
		"a Namespace":                {"v1, kind: Namespace", "labels: {kubernetes.io/metadata.name: x}", "spec: {finalizers: [kubernetes]}", "", ""},
		"a ServiceAccount":           {"v1, kind: ServiceAccount", "", "secrets: [{name: x-token-abcde}, {name: mine}]", "", "secrets: [{name: mine}]"},
		"a Pod": {"v1, kind: Pod", "generateName: x-",
			"spec: {nodeName: one, volumes: [{name: kube-api-access-abcde}], containers: [{name: a, volumeMounts: [{name: kube-api-access-abcde}]}]}",
			"", "spec: {containers: [{name: a}]}"},
	} {
		t.Run(name, func(t *testing.T) {
			const form = "{apiVersion: %s, metadata: {name: x, %s}, %s}"
			exported := compileText(t, fmt.Sprintf(form, test.kind, server+", "+test.metadata, test.rest))
			equal(t, exported.field(t, "x"), compileText(t, fmt.Sprintf(form, test.kind, test.cleanMetadata, test.cleanRest)).field(t, "x"))
		})
	}
}

func TestAWrittenObjectIsNotTakenForAnExport(t *testing.T) {
	c := compileText(t, "{apiVersion: v1, kind: Service, metadata: {name: dns, creationTimestamp: null, finalizers: [a/b]}, spec: {clusterIP: 10.0.0.10}}")
	equal(t, c.field(t, "dns", "spec")+c.field(t, "dns", "metadata", "finalizers"), `{"clusterIP":"10.0.0.10"}["a/b"]`)
}

func TestAnExportedChildIsLeftToItsControllerButReadObjectsKeepsAll(t *testing.T) {
	const text = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, uid: u1}, status: {replicas: 1}}\n---\n" +
		"{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-1, uid: u2, ownerReferences: [{kind: Deployment, name: web, uid: u1, controller: true}]}}"
	c := compileText(t, text)
	equal(t, c.names(), []string{"web"})
	equal(t, c.warnings, []string{"app.yaml:3: ReplicaSet web-1 is left out: Deployment web makes it"})

	objects, err := spec.ReadObjects([]string{"app.yaml"}, nil)
	must(t, err)
	equal(t, object.Int(objects[0], "status", "replicas"), 1)
	equal(t, objects[1].GetOwnerReferences()[0].Name, "web")
}
