package charttest

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/graph/spec"
	"github.com/stateengine/stateengine/internal/object"
)

// generator makes every sort of value that differs from one rendering to the next, with no lookup to keep any.
const generator = `
{{- $password := randAlphaNum 16 }}
{{- $ca := genCA "ca" 30 }}
{{- $cert := genSignedCert "web" nil (list "web") 30 $ca }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: {{ $password | b64enc }}}, stringData: {id: {{ uuidv4 }}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: url}, stringData: {url: "db://app:{{ $password }}@db"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: tls}, data: {cert: {{ $cert.Cert | b64enc }}, key: {{ $cert.Key | b64enc }}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  ca: {{ $ca.Cert | quote }}
  checksum: {{ sha256sum $password | quote }}
  day: {{ now | date "2006-01-02" | quote }}
  coin: {{ randInt 0 2 | quote }}
  revision: "{{ .Release.Revision }} {{ .Release.IsUpgrade }}"
  fixed: {{ .Values.fixed | default "fixed" | quote }}
  named: once-{{ $name := randAlpha 5 | lower }}{{ $name }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: once-{{ $name }}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
        - name: app
          image: app
          env: [{name: FIXED, value: a}, {name: RANDOM, value: {{ randAlpha 9 | quote }}}]
          volumeMounts: [{name: tmp, mountPath: /a}, {name: tmp, mountPath: /b}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: at-{{ now | unixEpoch }}}}
`

func (r *rig) wantGeneratedValuesToFit() {
	r.T.Helper()
	password := r.secret("db", "password")
	r.want("the URL", r.secret("url", "url"), "db://app:"+password+"@db")
	r.want("the checksum", r.data("settings", "checksum"), fmt.Sprintf("%x", sha256.Sum256([]byte(password))))
	if r.get("ConfigMap", r.data("settings", "named")) == nil {
		r.T.Error("the reference to the generated name leads nowhere")
	}
	pair, err := tls.X509KeyPair([]byte(r.secret("tls", "cert")), []byte(r.secret("tls", "key")))
	r.Must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(r.data("settings", "ca")))
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots})
	r.Must(err)
}

func TestGeneratedValuesStayUntilTheChartOrItsValuesChange(t *testing.T) {
	r := newRig(t)
	r.install(inline(generator))
	password := r.secret("db", "password")
	r.want("the revision", r.data("settings", "revision"), "1 false")
	r.wantGeneratedValuesToFit()
	if inventory := fmt.Sprint(r.get("ConfigMap", "stateengine.app")); strings.Contains(inventory, password) {
		t.Errorf("the inventory has the password: %s", inventory)
	}

	r.Patch(stub("ConfigMap", "settings"), `{"data": {"fixed": "edited"}}`)
	r.Apply(r.load(inline(generator)), engine.Options{})
	r.want("the repaired field", r.data("settings", "fixed"), "fixed")
	r.want("the password after a repair", r.secret("db", "password"), password)

	r.WantWords(shown(t, r.Plan(r.load(inline(generator, "fixed=other")), engine.Options{})), "generates id, password anew")
	r.install(inline(generator, "fixed=other"))
	r.want("the revision", r.data("settings", "revision"), "2 true")
	r.want("an upgrade makes a new password, as Helm's does", r.secret("db", "password") != password, true)
	r.wantGeneratedValuesToFit()
}

func TestALostObjectComesBackToFitTheOthers(t *testing.T) {
	r := newRig(t)
	r.install(inline(generator))
	password := r.secret("db", "password")
	for _, lost := range [][]string{{"url"}, {"db", "tls"}, {"db", "url"}} {
		for _, name := range lost {
			r.Must(r.Client.Delete(t.Context(), r.get("Secret", name)))
		}
		survived := !slices.Equal(lost, []string{"db", "url"})
		warns := strings.Contains(shown(t, r.Plan(r.load(inline(generator)), engine.Options{})), "password anew")
		r.want(fmt.Sprint("the plan warns of a new password after the loss of ", lost), warns, !survived)
		r.Apply(r.load(inline(generator)), engine.Options{})
		r.wantGeneratedValuesToFit()
		r.want(fmt.Sprint("the password stays after the loss of ", lost), r.secret("db", "password") == password, survived)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// failToWrite applies a graph through a server that forbids real writes of the objects with these names.
func (r *rig) failToWrite(g *graph.Graph, names ...string) {
	r.T.Helper()
	_, err := r.Engine(engine.Options{Adopt: r.charts.Adopt}, func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.Method == http.MethodGet || request.URL.Query().Has("dryRun") || !slices.Contains(names, path.Base(request.URL.Path)) {
				return next.RoundTrip(request)
			}
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: request}, nil
		})
	}).Apply(r.T.Context(), g)
	if err == nil {
		r.T.Fatal("the apply succeeded")
	}
}

func TestAFailedInstallGoesOnWithThePasswordThatItWrote(t *testing.T) {
	for name, set := range map[string][]string{"as it was": nil, "with other values": {"fixed=mended"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.failToWrite(r.load(inline(generator)), "url", "settings")
			password := r.secret("db", "password")
			r.install(inline(generator, set...))
			r.want("the password", r.secret("db", "password"), password)
			r.want("the revision", r.data("settings", "revision"), "1 false")
			r.wantGeneratedValuesToFit()
		})
	}
}

func TestAFailedUpgradeDoesNotKeepTheChecksumOfTheOldPassword(t *testing.T) {
	r := newRig(t)
	r.install(inline(generator))
	r.failToWrite(r.load(inline(generator, "fixed=other")), "url", "settings")
	password := r.secret("db", "password")
	r.install(inline(generator, "fixed=other"))
	r.want("the password", r.secret("db", "password"), password)
	r.wantGeneratedValuesToFit()
}

func TestAPlanCoversTheRunOfAnotherRendering(t *testing.T) {
	r := newRig(t)
	for _, c := range []spec.Chart{inline(generator), inline(generator, "fixed=other")} {
		r.charts.Pins = nil
		planned := r.loaded(c)
		plan := r.Plan(planned.Graph, engine.Options{})
		r.charts.Pins = planned.ChartPins
		again := r.loaded(c)
		r.want("the digest", again.Digest, planned.Digest)
		r.Apply(again.Graph, engine.Options{Approve: func(_ context.Context, later *engine.Plan) error { return plan.Covers(later) }})
	}
}

func TestWhatAChartLooksUpOfItsOwnObjectsIsNoChange(t *testing.T) {
	const template = `
{{- define "password" }}{{ (lookup "v1" "Secret" .Release.Namespace "db").data | default dict | dig "password" (randAlphaNum 16 | b64enc) }}{{ end }}
{{- $counter := lookup "v1" "ConfigMap" .Release.Namespace "counter" }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: {{ include "password" . }}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: counter}
data: {count: "{{ dig "data" "count" 0 $counter | add1 }}", checksum: "{{ include "password" . | sha256sum }}"}
{{- if not (lookup "v1" "Secret" .Release.Namespace "once") }}
---
{apiVersion: v1, kind: Secret, metadata: {name: once, annotations: {helm.sh/resource-policy: keep}}, stringData: {key: {{ randAlpha 9 }}}}
{{- end }}`
	r := newRig(t)
	r.install(inline(template))
	password, key := r.secret("db", "password"), r.secret("once", "key")
	r.install(inline(template, "any=change"))
	r.want("the password", r.secret("db", "password"), password)
	r.want("the key", r.secret("once", "key"), key)
	r.want("the count of revisions", r.data("counter", "count"), "2")
}

func TestAChangeToWhatAChartLooksUpElsewhereIsAnUpgrade(t *testing.T) {
	const template = `
{{- $theirs := dig "data" "token" "bm9uZQ==" (lookup "v1" "Secret" .Release.Namespace "theirs") }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {token: "{{ b64dec $theirs }}", upgrade: "{{ .Release.IsUpgrade }}", id: "{{ uuidv4 }}"}}`
	r := newRig(t)
	r.install(inline(template))
	id := r.data("copy", "id")
	r.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}, StringData: map[string]string{"token": "s3cr3t-t0ken"}})
	if text := shown(t, r.Plan(r.load(inline(template)), engine.Options{})); strings.Contains(text, "s3cr3t-t0ken") || !strings.Contains(text, "data.token") {
		t.Errorf("the plan shows the Secret's value, or not the change: %s", text)
	}
	r.install(inline(template))
	r.want("the data", object.Strings(r.get("ConfigMap", "copy"), "data"), map[string]string{"token": "s3cr3t-t0ken", "upgrade": "true", "id": id})
}

func TestARenderingIsRefusedOnceAnotherRunHasChangedTheRelease(t *testing.T) {
	r := newRig(t)
	const template = `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: {{ randAlpha 9 }}}}`
	late := r.load(inline(template, "a=b"))
	r.Apply(r.load(inline(template)), engine.Options{})
	r.Fail(late, engine.Options{}, "another run has changed the release")
	r.WantNoWrites()
}

func TestAnInstallIsFollowedByUpgradesUntilADestroy(t *testing.T) {
	r := newRig(t)
	c := func(v string) spec.Chart {
		return spec.Chart{Source: "testdata/install-or-upgrade/chart", Set: []string{"v=" + v}}
	}
	r.install(c("1"))
	r.want("the object for an install is there", r.get("ConfigMap", "only-on-install") != nil, true)
	r.WantWords(hooksOf(r.Plan(r.load(c("2")), engine.Options{})), "migrate")
	r.install(c("2"))
	r.want("the object for an install is gone", r.get("ConfigMap", "only-on-install") == nil, true)
	r.Destroy(engine.Options{})
	r.install(c("2"))
	r.want("the object for an install is back", r.get("ConfigMap", "only-on-install") != nil, true)
}
