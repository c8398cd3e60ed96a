package standin_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m)) }

// space is one test's namespace in the shared sandbox.
type space struct {
	t      *testing.T
	client client.Client
	name   string
}

func newSpace(t *testing.T) space {
	t.Helper()
	t.Parallel()
	c := sandboxtest.Client(t, sandboxtest.Shared(t).Config())
	return space{t: t, client: c, name: sandboxtest.Namespace(t, c)}
}

func (s space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.name, Name: name}
}

func (s space) pod(name, image string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: s.meta(name), Spec: podSpec(image, corev1.RestartPolicyAlways)}
}

func podSpec(image string, policy corev1.RestartPolicy) corev1.PodSpec {
	return corev1.PodSpec{RestartPolicy: policy, Containers: []corev1.Container{{Name: "main", Image: image}}}
}

func (s space) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s space) create(objects ...client.Object) {
	s.t.Helper()
	for _, object := range objects {
		s.must(s.client.Create(s.t.Context(), object))
	}
}

func (s space) reload(object client.Object) {
	s.t.Helper()
	s.must(s.client.Get(s.t.Context(), client.ObjectKeyFromObject(object), object))
}

func (s space) patch(object client.Object, patch string) {
	s.t.Helper()
	s.must(s.client.Patch(s.t.Context(), object, client.RawPatch(types.StrategicMergePatchType, []byte(patch))))
}

// await reloads object until holds is true.
func (s space) await(object client.Object, what string, holds func() bool) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, object.GetName()+" "+what, func() (bool, string) {
		s.reload(object)
		return holds(), fmt.Sprint(object)
	})
}

func (s space) awaitGone(object client.Object) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, object.GetName()+" to be gone", func() (bool, string) {
		err := s.client.Get(s.t.Context(), client.ObjectKeyFromObject(object), object)
		return apierrors.IsNotFound(err), fmt.Sprint(err, object)
	})
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func ready(pod *corev1.Pod) bool {
	return condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// describe gives the phase, then the state of each container.
func describe(pod *corev1.Pod) string {
	text := string(pod.Status.Phase)
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch state := s.State; {
		case state.Waiting != nil:
			text += " " + state.Waiting.Reason
		case state.Terminated != nil:
			text += fmt.Sprint(" exit=", state.Terminated.ExitCode)
		default:
			text += fmt.Sprint(" ready=", s.Ready)
		}
	}
	return text
}
