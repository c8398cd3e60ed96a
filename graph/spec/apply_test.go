package spec_test

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/resource"
)

const service = "{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 5432}]}}"

// after lists what a change sets, by path.
func after(change engine.Change) map[string]string {
	values := map[string]string{}
	for _, field := range change.Diff {
		values[field.Path] = field.After
	}
	return values
}

func TestAValueFromANodeIsKnownAfterApply(t *testing.T) {
	c := newCluster(t, header+`    - id: settings
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings}
        data:
          host: db at ${{ nodes.db.Service.db.spec.clusterIP }}
          port: ${{ string(nodes.db.Service.db.spec.ports[0].port) }}
          guarded: ${{ nodes.db.Service.db.spec.?clusterIP.orValue("none") }}
    - {id: patched, file: patched.yaml, patch: {data: "${{ nodes.settings.data }}"}}
    - {id: db, file: db.yaml}`)
	c.write("db.yaml", service+"\n---\n"+manifest("v1", "Secret", "unread", "", "stringData: {k: hunter2}"))
	c.write("patched.yaml", configMap("patched", "own: kept"))

	planned, unknown := after(change(t, c.plan(), "settings")), `"`+resource.Unknown+`"`
	equal(t, []string{planned["data.host"], planned["data.guarded"], planned["data.port"]}, []string{unknown, unknown, `"5432"`})

	c.apply()
	address := object.String(c.live("Service", "db"), "spec", "clusterIP")
	equal(t, c.data("settings", "guarded"), address)
	equal(t, c.data("patched", "host")+", "+c.data("patched", "own"), "db at "+address+", kept")
}

func TestAConditionOnANodeAddsAndPrunes(t *testing.T) {
	c := newCluster(t, withVars("{mode: 'on'}", `    - {id: switch, object: `+configMap("switch", `mode: "${{ vars.mode }}"`)+`}
    - {id: by-node, when: nodes.switch.data.mode == "on", object: `+configMap("by-node", "")+`}
    - {id: by-var, when: vars.mode == "on", object: `+configMap("by-var", "")+`}
    - {id: last, dependsOn: [by-node, by-var], object: `+configMap("last", "")+"}"))
	for _, mode := range []string{"on", "off", "on"} {
		c.apply("mode=" + mode)
		equal(t, []bool{c.live("ConfigMap", "by-node") != nil, c.live("ConfigMap", "by-var") != nil, c.live("ConfigMap", "last") != nil},
			[]bool{mode == "on", mode == "on", true})
	}
}

func TestForEachPrunesOnlyTheItemThatLeft(t *testing.T) {
	c := newCluster(t, withVars("{regions: [us, eu]}", `    - {id: region, forEach: vars.regions, object: `+configMap(`"${{ each.key }}"`, "")+`}
    - {id: index, object: `+configMap("index", `uids: "${{ nodes.region.map(r, nodes.region[r].metadata.uid).join(' ') }}"`)+"}"))
	c.apply()
	eu := string(c.live("ConfigMap", "eu").GetUID())
	equal(t, c.data("index", "uids"), eu+" "+string(c.live("ConfigMap", "us").GetUID()))

	c.apply("regions=[eu]")
	equal(t, c.data("index", "uids"), eu)
	equal(t, c.live("ConfigMap", "us"), nil)
}

func TestReadyWhenAndFailWhenJudgeTheLiveObject(t *testing.T) {
	for _, phase := range []string{"done", "broken"} {
		t.Run(phase, func(t *testing.T) {
			c := newCluster(t, header+`    - {id: gate, readyWhen: live.data.phase == "done", failWhen: live.data.phase == "broken", object: `+configMap("gate", "")+`}
    - {id: behind, dependsOn: gate, object: `+configMap("behind", `seen: "${{ nodes.gate.data.phase }}"`)+"}")
			g, done := c.graph(), make(chan error, 1)
			go func() {
				_, err := c.engine.Apply(t.Context(), g)
				done <- err
			}()
			sandboxtest.Eventually(t, "the gate", func() (bool, string) { return c.live("ConfigMap", "gate") != nil, "missing" })
			must(t, c.client.Patch(t.Context(), c.live("ConfigMap", "gate"), client.RawPatch(types.MergePatchType, []byte(`{"data":{"phase":"`+phase+`"}}`))))

			if err := <-done; phase == "done" {
				must(t, err)
				equal(t, c.data("behind", "seen"), "done")
			} else {
				wantError(t, err, "app.yaml:6", "gate")
				equal(t, errors.Is(err, engine.ErrTimeout), false)
				equal(t, c.live("ConfigMap", "behind"), nil)
			}
		})
	}
}

func TestRollOnChangeRollsTheWorkloadsOfAFile(t *testing.T) {
	c := newCluster(t, withVars("{v: a}", `    - {id: all, file: all.yaml, rollOnChange: true, overrides: [{kind: ConfigMap, patch: {data: {k: "${{ vars.v }}"}}}]}`))
	c.write("all.yaml", configMap("config", "")+"\n---\n"+deployment("web", "image: app, envFrom: [{configMapRef: {name: config}}]"))
	template := func() string { return toJSON(t, object.Get(c.live("apps/v1 Deployment", "web"), "spec", "template")) }
	c.apply()
	before := template()
	if c.apply("v=b"); template() == before {
		t.Errorf("the pod template is still %s", before)
	}
}

func TestWhatComesFromASecretIsRedacted(t *testing.T) {
	c := newCluster(t, withVars("{password: first-hunter2, key: k}", `    - id: secret
      object: {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: "${{ vars.password }}"}}
    - id: derived
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: derived}
        data:
          ${{ vars.key }}: db://${{ string(base64.decode(nodes.secret.data.k)).upperAscii() }}@db`))
	shown := []any{c.plan(), c.apply(), c.plan("key=renamed"), c.plan("password=second-hunter2"), c.apply("password=second-hunter2")}
	equal(t, c.data("derived", "k"), "db://SECOND-HUNTER2@db")
	result, err := c.try("password=second-hunter2", "key=not valid")
	wantError(t, err, "not valid")

	text := toJSON(t, append(shown, result, err.Error(), c.events))
	for _, secret := range []string{"hunter2", "HUNTER2", base64.StdEncoding.EncodeToString([]byte("second-hunter2"))} {
		if at := strings.Index(text, secret); at >= 0 {
			t.Errorf("%s is shown: %s", secret, text[max(0, at-200):at+len(secret)])
		}
	}
}

func TestASyncWaveIsNotStartedUntilTheOneBeforeIsReady(t *testing.T) {
	waves := func(image string) string {
		return manifest("v1", "ConfigMap", "late", "argocd.argoproj.io/sync-wave: '1'", "") +
			manifest("batch/v1", "Job", image, "", "spec: {backoffLimit: 0, template: {spec: "+pods(image)+"}}")
	}
	c := newCluster(t, waves("crash"))
	_, err := c.try()
	wantError(t, err, "app.yaml:3")
	equal(t, c.live("ConfigMap", "late"), nil)

	c.write("app.yaml", waves("sound"))
	c.apply()
	equal(t, c.live("ConfigMap", "late") != nil, true)
}

func TestYAMLIsStoredAsItWasMeant(t *testing.T) {
	text := caseFile(t, "yaml-bom-crlf-separators/before")
	for _, name := range []string{"yaml-boolean-keys", "yaml-scalars", "script-with-dollars", "large-object", "yaml-nonstring-annotation"} {
		text += "\n---\n" + caseFile(t, name+"/before")
	}
	c := newCluster(t, text+"\n---\n"+caseFile(t, "yaml-lists/before"))
	c.apply()
	equal(t, c.data("first", "notes"), "top\n---\nbottom\n")
	equal(t, object.Strings(c.live("ConfigMap", "axes"), "data"), map[string]string{"x": "1", "y": "2", "no": "3", "on": "4"})
	equal(t, toJSON(t, c.live("scalars.example.com/v1 Widget", "one").Object["spec"]),
		`{"big":9007199254740993,"enabled":false,"million":3000000,"mode":288,"op":"=","since":"2031-05-06"}`)
	equal(t, strings.Split(c.data("script", "run.sh"), "\n")[1], `out="${TARGET:-/tmp}/job.$$"`)
	equal(t, object.Annotation(c.live("ConfigMap", "noted"), "example.com/team"), "blue")
	if large := c.live("ConfigMap", "large"); len(toJSON(t, large.Object["data"])) < 300<<10 || len(toJSON(t, large.GetAnnotations())) > 1<<10 {
		t.Errorf("the large object is cut, or copied into its annotations")
	}

	clean := strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r", "")
	c.write("app.yaml", clean+"\n---\n"+caseFile(t, "yaml-lists/after"))
	var changed []string
	for _, n := range c.apply().Nodes {
		if n.Action != engine.None {
			changed = append(changed, string(n.Action)+" "+n.Object.Name)
		}
	}
	equal(t, changed, []string{"delete b"})
}

func TestEmptyInputPrunesNothing(t *testing.T) {
	c := newCluster(t, caseFile(t, "empty-input/before"))
	c.apply()
	uid := c.live("ConfigMap", "keep").GetUID()
	c.write("app.yaml", caseFile(t, "empty-input/after"))
	if _, err := c.try(); !errors.Is(err, engine.ErrEmpty) {
		t.Errorf("the error is %v", err)
	}
	equal(t, c.live("ConfigMap", "keep").GetUID(), uid)
}

func TestExportsApplyBesideTheirOriginals(t *testing.T) {
	c := newCluster(t, strings.Replace(service, "spec: {", "spec: {type: LoadBalancer, ", 1)+"\n---\n"+job("task", "")+deployment("web", "image: app")+"\n---\n"+
		manifest("v1", "PersistentVolumeClaim", "data", "", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"))
	c.apply()
	original := c.namespace
	elsewhere := sandboxtest.Namespace(t, c.client)
	exported := ""
	for kind, name := range map[string]string{"Service": "db", "batch/v1 Job": "task", "apps/v1 Deployment": "web", "PersistentVolumeClaim": "data"} {
		exported += strings.ReplaceAll(toJSON(t, c.live(kind, name)), original, elsewhere)
	}
	c.namespace = elsewhere
	c.write("app.yaml", exported)
	c.apply()
	equal(t, object.String(c.live("PersistentVolumeClaim", "data"), "status", "phase"), "Bound")
}
