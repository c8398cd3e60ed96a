package engine_test

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

// workload is one way to run three pods.
type workload struct {
	name     string
	handover resource.Handover
	// fewest is how many endpoints its handover must keep ready.
	fewest int
	make   func(labels testkit.Labels, image string, port int32) client.Object
}

var lastHostPort atomic.Int32

// hostPort is one that no other test uses, since all share three nodes.
func hostPort() int32 { return 20000 + lastHostPort.Add(1) }

func onHostPort(template *corev1.PodTemplateSpec, port int32) {
	template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: port}}
}

var workloads = []workload{
	{"Deployment", resource.Overlap, 3, func(labels testkit.Labels, image string, _ int32) client.Object {
		return testkit.Deployment("web", labels, image, 3)
	}},
	{"ReplicaSet", resource.Overlap, 3, func(labels testkit.Labels, image string, _ int32) client.Object {
		return testkit.ReplicaSet("web", labels, image, 3)
	}},
	{"host-port Deployment", resource.Roll, 2, func(labels testkit.Labels, image string, port int32) client.Object {
		d := testkit.Deployment("web", labels, image, 3)
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))}
		onHostPort(&d.Spec.Template, port)
		return d
	}},
	{"StatefulSet", resource.Roll, 2, func(labels testkit.Labels, image string, _ int32) client.Object {
		s := testkit.StatefulSet("web", labels, image, 3)
		s.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: "Delete", WhenScaled: "Delete"}
		return s
	}},
	{"DaemonSet", resource.Roll, 2, func(labels testkit.Labels, image string, port int32) client.Object {
		d := testkit.DaemonSet("web", labels, image)
		onHostPort(&d.Spec.Template, port)
		return d
	}},
}

var (
	oldLabels = testkit.Labels{"app": "web", "tier": "front"}
	newLabels = testkit.Labels{"app": "web", "tier": "edge"}
)

// served is a workload behind a Service, with three endpoints that are being watched.
type served struct {
	*testkit.Env
	workload
	port   int32
	lowest func() int
	claims map[string]types.UID
}

func serve(e *testkit.Env, w workload) *served {
	s := &served{Env: e, workload: w, port: hostPort()}
	e.Apply(s.version(oldLabels, "app:1"), defaults)
	s.lowest, s.claims = e.WatchEndpoints("web", 3), uids(e, "PersistentVolumeClaim")
	return s
}

func (s *served) version(labels testkit.Labels, image string) *graph.Graph {
	return s.Graph(testkit.Service("web", labels), s.make(labels, image, s.port))
}

func uids(e *testkit.Env, kind string) map[string]types.UID {
	all := map[string]types.UID{}
	for _, u := range e.List("v1", kind) {
		all[u.GetName()] = u.GetUID()
	}
	return all
}

// wantEnd checks what every handover must end with.
func (s *served) wantEnd(labels testkit.Labels, image string) {
	s.T.Helper()
	s.WantNothingDetached()
	sandboxtest.Eventually(s.T, "pods that were deleted are gone", func() (bool, string) {
		n := len(s.List("v1", "Pod"))
		return n == 3, fmt.Sprint(n, " pods")
	})
	for _, pod := range s.List("v1", "Pod") {
		running := object.String(object.Containers(&pod)[0], "image")
		if running != image || !object.Selects(labels, pod.GetLabels()) || !object.IsTrue(&pod, "Ready") {
			s.T.Errorf("pod %s has the image %s and the labels %v", pod.GetName(), running, pod.GetLabels())
		}
		for key := range oldLabels {
			if _, wanted := labels[key]; !wanted && pod.GetLabels()[key] != "" {
				s.T.Errorf("pod %s still has the label %s", pod.GetName(), key)
			}
		}
	}
	if got := object.ServiceSelector(s.Live(testkit.Service("web", nil))); !maps.Equal(got, labels) {
		s.T.Errorf("the Service selects %v", got)
	}
	if got := s.lowest(); got < s.fewest {
		s.T.Errorf("ready endpoints fell to %d, want at least %d", got, s.fewest)
	}
	if got := uids(s.Env, "PersistentVolumeClaim"); !maps.Equal(got, s.claims) {
		s.T.Errorf("the claims were %v and are %v", s.claims, got)
	}
}

func TestASelectorChangeKeepsEndpointsAndEndsOnTheNewTemplate(t *testing.T) {
	changes := []struct {
		name, image string
		labels      testkit.Labels
	}{
		{"gains a label", "app:2", testkit.Labels{"app": "web", "tier": "front", "zone": "a"}},
		{"loses a label", "app:2", testkit.Labels{"app": "web"}},
		{"renames a label", "app:2", testkit.Labels{"app": "web", "layer": "front"}},
		{"changes a value", "app:2", newLabels},
		{"changes a value and nothing else", "app:1", newLabels},
	}
	for row, w := range workloads {
		for column, c := range changes {
			t.Run(w.name+" "+c.name, func(t *testing.T) {
				testkit.SampleCell(t, row, column, len(changes))
				s := serve(testkit.New(t), w)
				next := s.version(c.labels, c.image)
				change := s.Plan(next, recreating).Changes[1]
				if change.Action != engine.Recreate || change.Handover.Kind != w.handover || change.Handover.Downtime != "" ||
					fmt.Sprint(change.Handover.Fields) != "[spec.selector]" {
					t.Errorf("planned %+v with %+v", change, change.Handover)
				}
				s.Converge(next, recreating)
				s.wantEnd(c.labels, c.image)
			})
		}
	}
}

func TestASelectorOfExpressionsIsHandedOver(t *testing.T) {
	selectors := map[string][]metav1.LabelSelectorRequirement{
		"that forbids an old label": {{Key: "app", Operator: "In", Values: []string{"web", "api"}}, {Key: "tier", Operator: "DoesNotExist"}},
		"that only excludes":        {{Key: "tier", Operator: "NotIn", Values: []string{"front"}}},
	}
	for row, w := range workloads {
		for column, name := range slices.Sorted(maps.Keys(selectors)) {
			t.Run(w.name+" "+name, func(t *testing.T) {
				testkit.SampleRow(t, row)
				testkit.SampleCell(t, row/2, column, len(selectors))
				s := serve(testkit.New(t), w)
				labels := testkit.Labels{"app": "web"}
				next, err := object.From(w.make(labels, "app:2", s.port))
				s.Must(err)
				gvk, err := s.Client.GroupVersionKindFor(w.make(labels, "", 0))
				s.Must(err)
				next.SetGroupVersionKind(gvk)
				object.Set(next, metav1.LabelSelector{MatchExpressions: selectors[name]}, "spec", "selector")
				s.Converge(s.Graph(testkit.Service("web", labels), next), recreating)
				s.wantEnd(labels, "app:2")
			})
		}
	}
}
