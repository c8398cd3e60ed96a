package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/operator"
)

// web is the sample MonitoredService, as an administrator sees it.
type web struct {
	*testing.T
	c   client.WithWatch
	svc *MonitoredService
}

var named = metav1.ObjectMeta{Namespace: "default", Name: "web"}

func createSample(t *testing.T, c client.WithWatch, url string) *web {
	sample := manifests(t, "config/sample.yaml")[0]
	sample.SetNamespace(named.Namespace)
	check(t, unstructured.SetNestedField(sample.Object, url, "spec", "configURL"))
	check(t, c.Create(t.Context(), sample))
	return &web{T: t, c: c, svc: &MonitoredService{ObjectMeta: named}}
}

func (w *web) get(obj client.Object) error {
	return w.c.Get(w.Context(), client.ObjectKey{Namespace: named.Namespace, Name: named.Name}, obj)
}

func (w *web) patch(obj client.Object, patch string) {
	w.Helper()
	check(w.T, w.c.Patch(w.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (w *web) pods(labels client.MatchingLabels) (names []string) {
	var pods corev1.PodList
	check(w.T, w.c.List(w.Context(), &pods, client.InNamespace(named.Namespace), labels))
	for _, pod := range pods.Items {
		names = append(names, pod.Name)
	}
	return names
}

func (w *web) config() string {
	var cm corev1.ConfigMap
	check(w.T, client.IgnoreNotFound(w.get(&cm)))
	return cm.Data[configKey]
}

// await waits for a condition at the current generation, and for whatever else must hold with it.
func (w *web) await(condition string, status metav1.ConditionStatus, also func() bool) {
	w.Helper()
	eventually(w.T, func() error {
		w.svc = &MonitoredService{}
		check(w.T, w.get(w.svc))
		c := meta.FindStatusCondition(w.svc.Status.Conditions, condition)
		if c == nil || c.Status != status || c.ObservedGeneration != w.svc.Generation || !also() {
			return fmt.Errorf("waiting for %s=%s: the status is %+v, and the pods are %v", condition, status, w.svc.Status, w.pods(nil))
		}
		return nil
	})
}

// ready waits until size pods, none of them old, are all there are and are in the status.
func (w *web) ready(size int, old ...string) []string {
	w.Helper()
	w.await(operator.Ready, metav1.ConditionTrue, func() bool {
		pods := w.svc.Status.Pods
		return len(pods) == size && slices.Equal(pods, w.pods(nil)) && !slices.ContainsFunc(pods, func(pod string) bool { return slices.Contains(old, pod) })
	})
	return w.svc.Status.Pods
}

func (w *web) delete() {
	w.Helper()
	check(w.T, w.c.Delete(w.Context(), w.svc))
	eventually(w.T, func() error {
		if err := w.get(w.svc); !apierrors.IsNotFound(err) {
			return fmt.Errorf("still there: %+v", w.svc.Status)
		}
		return nil
	})
	for _, obj := range []client.Object{&corev1.ConfigMap{}, &corev1.Service{}, &appsv1.Deployment{}} {
		if err := w.get(obj); !apierrors.IsNotFound(err) {
			w.Errorf("the %T outlived its owner: %v", obj, err)
		}
	}
	if pods := w.pods(nil); len(pods) > 0 {
		w.Errorf("the pods %v outlived their owner", pods)
	}
}

func TestTheOperator(t *testing.T) {
	admin, cfg := newCluster(t)
	t.Run("keeps a service through its life with only its own rights", func(t *testing.T) { testLife(t, admin, cfg) })
	t.Run("runs as a command", func(t *testing.T) { testCommand(t, admin, cfg) })
}

func testLife(t *testing.T, admin client.WithWatch, cfg *rest.Config) {
	server, stop := serveConfig(t, ""), startManager(t, cfg)
	w := createSample(t, admin, server.URL)

	t.Log("nothing runs until there is a configuration")
	w.await(configFetched, metav1.ConditionFalse, func() bool { return meta.IsStatusConditionTrue(w.svc.Status.Conditions, operator.Reconciling) })
	if err := w.get(&appsv1.Deployment{}); !apierrors.IsNotFound(err) {
		t.Fatalf("there is a Deployment: %v", err)
	}

	t.Log("create")
	server.body.Store(new("one"))
	w.ready(3)

	t.Log("scale")
	w.patch(w.svc, `{"spec":{"size":2}}`)
	pods := w.ready(2)

	t.Log("a new configuration rolls the pods")
	server.body.Store(new("two"))
	if pods = w.ready(2, pods...); w.config() != "two" {
		t.Fatalf("the configuration is %q", w.config())
	}

	t.Log("a failing URL keeps the last good configuration, also across a restart")
	server.body.Store(new(""))
	w.await(configFetched, metav1.ConditionFalse, func() bool { return true })
	stop()
	w.patch(w.svc, `{"spec":{"size":3}}`)
	stop = startManager(t, cfg)
	if now := w.ready(3); w.config() != "two" || !slices.Contains(now, pods[0]) || !slices.Contains(now, pods[1]) {
		t.Fatalf("the configuration is %q, and the pods went from %v to %v", w.config(), pods, now)
	}
	server.body.Store(new("two"))
	w.await(configFetched, metav1.ConditionTrue, func() bool { return true })

	t.Log("drift")
	deployment := &appsv1.Deployment{ObjectMeta: named}
	w.patch(deployment, `{"spec":{"replicas":5}}`)
	w.patch(&corev1.ConfigMap{ObjectMeta: named}, `{"data":{"config":"edited"}}`)
	check(t, admin.Delete(t.Context(), &corev1.Service{ObjectMeta: named}))
	w.await(operator.Ready, metav1.ConditionTrue, func() bool {
		return w.get(deployment) == nil && *deployment.Spec.Replicas == 3 && w.config() == "two" && w.get(&corev1.Service{}) == nil
	})
	pods = w.ready(3)

	t.Log("a selector change")
	fewest := watchEndpoints(t, admin, client.ObjectKeyFromObject(w.svc), 3)
	w.patch(w.svc, `{"spec":{"podLabels":{"track":"blue"}}}`)
	pods = w.ready(3, pods...)

	t.Log("a restart in the middle of a handover, which pods that never get ready hold open")
	w.patch(w.svc, `{"spec":{"podLabels":{"track":"green"},"image":"never-ready"}}`)
	w.await(operator.Reconciling, metav1.ConditionTrue, func() bool { return len(w.pods(client.MatchingLabels{"track": "green"})) == 3 })
	stop()
	if old := w.pods(client.MatchingLabels{"track": "blue"}); !slices.Equal(old, pods) {
		t.Fatalf("the old pods went from %v to %v", pods, old)
	}
	w.patch(w.svc, `{"spec":{"image":"web:2"}}`)
	startManager(t, cfg)
	w.ready(3, pods...)
	var service corev1.Service
	if check(t, w.get(&service)); service.Spec.Selector["track"] != "green" {
		t.Errorf("the Service selects %v", service.Spec.Selector)
	}
	if n := fewest(); n != 3 {
		t.Errorf("the Service was down to %d ready endpoints", n)
	}

	t.Log("events")
	eventually(t, func() error {
		var events eventsv1.EventList
		check(t, admin.List(t.Context(), &events, client.InNamespace(named.Namespace)))
		if !slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return e.Regarding.UID == w.svc.UID && e.Reason == "Recreated" }) {
			return fmt.Errorf("none of %d Events tells of the recreate", len(events.Items))
		}
		return nil
	})

	t.Log("deletion in the middle of a handover")
	w.patch(w.svc, `{"spec":{"podLabels":{"track":"red"},"image":"never-ready"}}`)
	w.await(operator.Reconciling, metav1.ConditionTrue, func() bool { return len(w.pods(nil)) == 6 })
	w.delete()
}

func testCommand(t *testing.T, admin client.WithWatch, cfg *rest.Config) {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"sandbox": {Server: cfg.Host, CertificateAuthorityData: cfg.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"operator": {Token: cfg.BearerToken, Impersonate: cfg.Impersonate.UserName}},
		Contexts:       map[string]*clientcmdapi.Context{"sandbox": {Cluster: "sandbox", AuthInfo: "operator"}},
		CurrentContext: "sandbox",
	}, kubeconfig))
	command := exec.CommandContext(t.Context(), os.Args[0], "-kubeconfig", kubeconfig, "-poll", "5s")
	command.Env, command.Stderr = append(os.Environ(), asOperator+"=1"), t.Output()
	check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the end of the test's context kills it

	w := createSample(t, admin, serveConfig(t, "one").URL)
	w.ready(3)
	w.delete()
}
