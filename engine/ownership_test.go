package engine_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestAForeignObjectIsRefusedNamingItsOwner(t *testing.T) {
	for owner, meta := range map[string]metav1.ObjectMeta{
		`Helm release "shop"`:        {Annotations: map[string]string{"meta.helm.sh/release-name": "shop"}},
		`Argo CD application "shop"`: {Annotations: map[string]string{"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:ns/x"}},
		`Flux Kustomization "shop"`:  {Labels: testkit.Labels{"kustomize.toolkit.fluxcd.io/name": "shop"}},
		`controller, Shop "one"`:     {OwnerReferences: []metav1.OwnerReference{{APIVersion: "unserved.example.com/v1", Kind: "Shop", Name: "one", UID: "u", Controller: new(true)}}},
		"written by someone":         {},
	} {
		t.Run(owner, func(t *testing.T) {
			e := testkit.New(t)
			meta.Name = "x"
			e.Create(&corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"k": "theirs"}})
			if _, err := e.Fail(single(e, testkit.ConfigMap("x", "ours")), defaults, owner, "--adopt"); !errors.Is(err, engine.ErrNotOwned) {
				t.Errorf("got %v", err)
			}
			e.WantNoWrites()
			expect(e, single(e, testkit.ConfigMap("x", "ours"), graph.Adopt()), engine.Update, "ours")
		})
	}
}

func TestAdoptionFromHelmRestartsNoPodAndPlansOnlyWhatReallyGoes(t *testing.T) {
	e := testkit.New(t)
	web := testkit.Deployment("web", oldLabels, "app", 2)
	theirs := web.DeepCopy()
	theirs.Namespace, theirs.Annotations, theirs.Spec.MinReadySeconds = e.Namespace, map[string]string{"meta.helm.sh/release-name": "shop"}, 1
	e.Must(e.Client.Create(t.Context(), theirs, client.FieldOwner("helm")))
	sandboxtest.Eventually(t, "it is ready", func() (bool, string) { return object.Int(e.Live(web), "status", "availableReplicas") == 2, "" })
	pods := uids(e, "Pod")
	change := e.Plan(e.Graph(web), engine.Options{Adopt: true}).Changes[0]
	if got := fmt.Sprint(change.Diff); got != `[{metadata.annotations["meta.helm.sh/release-name"] "shop"  false helm} {spec.minReadySeconds 1  false helm}]` {
		t.Errorf("the diff is %s", got)
	}
	e.WantWords(fmt.Sprint(e.Converge(e.Graph(web), engine.Options{Adopt: true}).Nodes[0].Warnings), "helm uninstall shop")
	if !maps.Equal(pods, uids(e, "Pod")) || object.Get(e.Live(web), "spec", "minReadySeconds") != nil {
		t.Errorf("the pods were %v and are %v, of %v", pods, uids(e, "Pod"), e.Live(web))
	}
}

func TestACreateNeverOverwritesWhatAppearedMeanwhile(t *testing.T) {
	e := testkit.New(t)
	crd, widget := widgets(e)
	e.Apply(e.Graph(crd), defaults)
	for _, obj := range []client.Object{testkit.ConfigMap("x", "v"), widget("w", "a"), testkit.Service("s", nil), testkit.Deployment("d", oldLabels, "app", 0)} {
		_, err := e.Fail(e.Graph(crd, obj), engine.Options{Approve: func(context.Context, *engine.Plan) error { return nil }, OnEvent: func(event engine.Event) {
			if event.Phase == engine.Pending && event.Action == engine.Create {
				e.Create(obj)
			}
		}})
		if !errors.Is(err, engine.ErrNotOwned) || len(e.Live(obj).GetLabels()) > 0 {
			t.Errorf("got %v, and %v", err, e.Live(obj))
		}
	}
}

func TestDriftIsRepairedAndOtherFieldsAreLeftAlone(t *testing.T) {
	e := testkit.New(t)
	web := testkit.Deployment("web", oldLabels, "app:1", 0)
	web.Spec.Template.Spec.Containers[0].Args = []string{"serve"}
	g := single(e, web, graph.Ignore("/spec/template/spec/containers/0/image"))
	e.Apply(g, defaults)
	e.Patch(web, `[{"op":"add","path":"/spec/template/spec/containers/0","value":{"name":"sidecar","image":"proxy"}},
		{"op":"replace","path":"/spec/template/spec/containers/1/image","value":"app:hotfix"},{"op":"add","path":"/metadata/labels/team","value":"a"}]`)
	e.Apply(g, defaults)
	e.WantNoWrites()
	e.Patch(web, `[{"op":"add","path":"/spec/template/spec/containers/1/args/-","value":"--debug"}]`)
	if change := e.Plan(g, defaults).Changes[1]; !change.Drift || change.Reason != "drifted, changed by someone" || len(change.Diff) != 1 {
		t.Errorf("planned %+v", change)
	}
	e.Converge(g, defaults)
	var live appsv1.Deployment
	e.Must(object.Into(e.Live(web), &live))
	if c := live.Spec.Template.Spec.Containers; len(c) != 2 || c[1].Image != "app:hotfix" || len(c[1].Args) != 1 || live.Labels["team"] != "a" {
		t.Errorf("the Deployment is %+v", live)
	}
}

func TestWatchRepairsDriftAsItHappens(t *testing.T) {
	e := testkit.New(t)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	eng := e.Engine(defaults)
	go func() { ended <- eng.Watch(ctx, single(e, testkit.ConfigMap("x", "1")), nil) }()
	repaired := func() {
		sandboxtest.Eventually(t, "the value is right", func() (bool, string) { return valueOf(e, "x") == "1", valueOf(e, "x") })
	}
	repaired()
	e.Patch(frozen(""), `{"data":{"k":"drift"}}`)
	repaired()
	e.Must(e.Client.Delete(t.Context(), e.Live(frozen(""))))
	repaired()
	cancel()
	e.Must(<-ended)
}
