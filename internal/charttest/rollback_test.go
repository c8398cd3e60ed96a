package charttest

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/testkit"
)

const withPasswords = `{{ $old := lookup "v1" "Secret" .Release.Namespace "kept" }}
{apiVersion: v1, kind: Secret, metadata: {name: kept}, data: {k: {{ dig "data" "k" (randAlphaNum 16 | b64enc) $old }} }}
---
{apiVersion: v1, kind: Secret, metadata: {name: fresh}, stringData: {k: {{ randAlphaNum 16 | quote }} }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: only-{{ .Values.v }} }, data: {revision: "{{ .Release.Revision }}", install: "{{ .Release.IsInstall }}"}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: "migrate:{{ .Values.v }}"}]}}}
`

func TestAfterARollbackTheOldChartPlansNoChange(t *testing.T) {
	r, recording := newRig(t), engine.Options{History: 10}
	r.Apply(r.load(inline(withPasswords, "v=a")), recording)
	kept, fresh := r.secret("kept", "k"), r.secret("fresh", "k")
	r.Apply(r.load(inline(withPasswords, "v=b")), recording)

	r.Requests.Reset()
	_, err := r.Engine(recording).Rollback(t.Context(), r.Graph(), 0)
	r.Must(err)
	r.want("a Job was written", slices.ContainsFunc(r.Requests.Writes(), func(w testkit.Request) bool { return strings.Contains(w.Path, "/jobs") }), false)
	r.want("the passwords", r.secret("kept", "k")+r.secret("fresh", "k"), kept+fresh)
	r.want("the added object is gone", r.get("ConfigMap", "only-b") == nil, true)
	if plan := r.Plan(r.load(inline(withPasswords, "v=a")), recording); plan.HasChanges() {
		t.Errorf("the plan is not empty:\n%s", plan)
	}
	r.Converge(r.load(inline(withPasswords, "v=c")), recording)
	r.want("the next run is an install", r.data("only-c", "install"), "false")
}

func TestARollbackLeavesAPasswordThatWasRotatedSince(t *testing.T) {
	r, recording := newRig(t), engine.Options{History: 10}
	r.Apply(r.load(inline(withPasswords, "v=a")), recording)
	r.Patch(stub("Secret", "kept"), `{"data":{"k":"cm90YXRlZA=="}}`)
	status, err := r.Engine(recording).Status(t.Context(), r.Graph())
	r.Must(err)
	r.want("drift", slices.ContainsFunc(status.Nodes, func(n engine.NodeStatus) bool { return len(n.Drift) > 0 }), false)

	r.Apply(r.load(inline(withPasswords, "v=b")), recording)
	_, err = r.Engine(recording).Rollback(t.Context(), r.Graph(), 0)
	r.Must(err)
	r.want("the password", r.secret("kept", "k"), "rotated")
}

const optionalPassword = `{{ $old := lookup "v1" "Secret" .Release.Namespace "db" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {v: "{{ .Values.v }}"}}
{{- if not .Values.outside }}
---
{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: {{ .Values.password | default "" | b64enc | default (dig "data" "password" (randAlphaNum 16 | b64enc) $old) }} }}
{{- end }}
`

func TestTheRevisionOfARollbackHoldsTheRotatedPasswordThatItLeft(t *testing.T) {
	r, recording := newRig(t), engine.Options{History: 10}
	rollBack := func() {
		_, err := r.Engine(recording).Rollback(t.Context(), r.Graph(), 0)
		r.Must(err)
		r.want("the password", r.secret("db", "password"), "rotated")
	}
	r.Apply(r.load(inline(optionalPassword, "v=a")), recording)
	r.rotate()
	r.Apply(r.load(inline(optionalPassword, "v=b")), recording)
	rollBack()
	r.Apply(r.load(inline(optionalPassword, "v=a", "password=chosen")), recording)
	rollBack()
}

func TestThePruneOfARotatedPasswordAndItsRollbackWarn(t *testing.T) {
	r, recording := newRig(t), engine.Options{History: 10}
	r.Apply(r.load(inline(optionalPassword)), recording)
	without := inline(optionalPassword, "outside=true")
	r.want("a warning before the rotation", strings.Contains(shown(t, r.Plan(r.load(without), recording)), "someone else"), false)
	r.rotate()
	r.WantWords(shown(t, r.Plan(r.load(without), recording)), "someone else has set password")
	r.Apply(r.load(without), recording)
	back, err := r.Engine(recording).PlanRollback(t.Context(), r.Graph(), 0)
	r.Must(err)
	r.WantWords(shown(t, back), "comes back with the values of that revision")
}

func TestUndoingAFailedRunBringsBackTheRotatedPasswordThatItOverwrote(t *testing.T) {
	const chart = `{{ $old := lookup "v1" "Secret" .Release.Namespace "db" }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: {{ .Values.password | default "" | b64enc | default (dig "data" "password" (randAlphaNum 16 | b64enc) $old) }} }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: {{ .Values.image }}, envFrom: [{secretRef: {name: db}}]}]}}
`
	r := newRig(t)
	r.Apply(r.load(inline(chart, "image=db")), engine.Options{History: 10})
	r.rotate()
	broken := inline(chart, "image=bad-name", "password=chosen")
	r.WantWords(shown(t, r.Plan(r.load(broken), engine.Options{})), "overwrites password, which someone else has set")
	r.Fail(r.load(broken), engine.Options{History: 10, RollbackOnFailure: true}, "was rolled back")
	r.want("the password", r.secret("db", "password"), "rotated")
}

func TestUndoingAFirstInstallKeepsTheGeneratedPasswordWithItsData(t *testing.T) {
	const database = `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {k: {{ randAlphaNum 16 | quote }} }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: {{ .Values.image }}, envFrom: [{secretRef: {name: db}}]}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
`
	r := newRig(t)
	r.Fail(r.load(inline(database, "image=bad-name")), engine.Options{History: 10, RollbackOnFailure: true}, "first install was removed")
	r.want("the StatefulSet is gone", r.get("StatefulSet", "db") == nil, true)
	password := r.secret("db", "k")
	r.install(inline(database, "image=db"))
	r.want("the password", r.secret("db", "k"), password)
}

func TestWhatSharesAPasswordWithACreateOnlySecretKeepsIt(t *testing.T) {
	dir := write(t, map[string]string{
		"app/templates/all.yaml": `{{ $password := randAlphaNum 16 }}{{ $ca := genCA "ca" 30 }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {k: {{ $password | quote }}, ca: {{ $ca.Cert | quote }} }}
---
{apiVersion: v1, kind: Secret, metadata: {name: url}, stringData: {k: "pg://u:{{ $password }}@db/{{ .Values.v }}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: salted}, data: {k: {{ printf "%s:%s" $password (randAlpha 9 | sha1sum) | b64enc }} }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: trust}, data: {ca: {{ $ca.Cert | quote }}, v: {{ .Values.v }} }}
`,
		"spec.yaml": `apiVersion: stateengine.dev/v1
kind: Graph
spec:
  vars: {v: a}
  nodes: [{id: app, overrides: [{kind: Secret, name: db, state: create-only}], chart: {source: app, values: {v: "${{ vars.v }}"}}}]
`})
	r := newRig(t)
	salted := map[string]bool{}
	for _, v := range []string{"a", "longer"} {
		r.settle(func() *graph.Graph { return r.loadSpec(filepath.Join(dir, "spec.yaml"), "v="+v) })
		r.want("the URL", r.secret("url", "k"), "pg://u:"+r.secret("db", "k")+"@db/"+v)
		salted[r.secret("salted", "k")] = true
		r.want("the values of a field that cannot be worked out again", len(salted), 1)
		r.want("the CA and the value", r.data("trust", "ca")+r.data("trust", "v"), r.secret("db", "ca")+v)
	}
}

// optionalDatabases adds, for each name in dbs, a StatefulSet that has a Secret of its own and a key in a shared one.
const optionalDatabases = `{{ $shared := lookup "v1" "Secret" .Release.Namespace "shared" }}
apiVersion: v1
kind: Secret
metadata: {name: shared}
data:
{{- range append .Values.dbs "admin" }}
  {{ . }}: {{ dig "data" . (randAlphaNum 16 | b64enc) $shared }}
{{- end }}
{{- range .Values.dbs }}
---
{apiVersion: v1, kind: Secret, metadata: {name: {{ . }} }, data: {k: {{ dig "data" "k" (randAlphaNum 16 | b64enc) (lookup "v1" "Secret" $.Release.Namespace .) }} }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ . }} }
spec:
  selector: {matchLabels: {app: {{ . }} }}
  template: {metadata: {labels: {app: {{ . }} }}, spec: {containers: [{name: c, image: db, envFrom: [{secretRef: {name: {{ . }} }}, {secretRef: {name: shared}}]}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
{{- end }}
`

func TestAGeneratedPasswordStaysWithItsDataUntilTheGraphIsDestroyed(t *testing.T) {
	r, recording := newRig(t), engine.Options{History: 10}
	one, two := inline(optionalDatabases, "dbs={a}"), inline(optionalDatabases, "dbs={a,b}")
	r.Apply(r.load(one), recording)
	r.Apply(r.load(two), recording)
	own, shared := r.secret("b", "k"), r.secret("shared", "b")

	_, err := r.Engine(recording).Rollback(t.Context(), r.Graph(), 0)
	r.Must(err)
	r.want("the StatefulSet is gone", r.get("StatefulSet", "b") == nil, true)
	r.Apply(r.load(one), recording)
	r.Apply(r.load(two), recording)
	r.want("the passwords", r.secret("b", "k")+r.secret("shared", "b"), own+shared)

	r.WantWords(strings.Join(testkit.ChangeOf(t, r.Plan(r.load(one), recording), "Secret", "shared").Warnings, "\n"), "it loses b,")

	plan, err := r.Engine(recording).PlanDestroy(t.Context(), r.Graph())
	r.Must(err)
	change := testkit.ChangeOf(t, plan, "Secret", "b")
	r.want("the action of a destroy", change.Action, engine.Delete)
	r.WantWords(strings.Join(change.Warnings, "\n"), "save that first")
}
