package standin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/sandbox/standin"
)

var labels = map[string]string{"app": "web"}

func template(spec corev1.PodSpec) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec}
}

func TestADeploymentGetsReadyEndpointsWithDistinctAddressesAndIsCollected(t *testing.T) {
	s := newSpace(t)
	const replicas = 20
	deployment := &appsv1.Deployment{ObjectMeta: s.meta("web"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(replicas)),
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: template(podSpec("web", corev1.RestartPolicyAlways)),
	}}
	s.create(deployment, &corev1.Service{ObjectMeta: s.meta("web"), Spec: corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Port: 80}}}})
	s.await(deployment, "to be available", func() bool { return deployment.Status.AvailableReplicas == replicas })
	sandboxtest.Eventually(t, "an address for each pod", func() (bool, string) {
		var list discoveryv1.EndpointSliceList
		s.must(s.client.List(t.Context(), &list, client.InNamespace(s.name)))
		addresses := map[string]bool{}
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					addresses[endpoint.Addresses[0]] = true
				}
			}
		}
		return len(addresses) == replicas, fmt.Sprint(addresses)
	})

	s.must(s.client.Delete(t.Context(), deployment))
	sandboxtest.Eventually(t, "the pods to be gone", func() (bool, string) {
		var pods corev1.PodList
		s.must(s.client.List(t.Context(), &pods, client.InNamespace(s.name)))
		return len(pods.Items) == 0, fmt.Sprint(len(pods.Items), " pods")
	})
}

func TestADaemonSetThatSelectsTheUsualLabelsRunsOnEveryNode(t *testing.T) {
	s := newSpace(t)
	spec := podSpec("agent", corev1.RestartPolicyAlways)
	spec.NodeSelector = map[string]string{"kubernetes.io/os": "linux", "beta.kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
	spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	set := &appsv1.DaemonSet{ObjectMeta: s.meta("agent"), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: template(spec),
	}}
	s.create(set)
	s.await(set, "to be ready on 3 nodes", func() bool { return set.Status.NumberReady == 3 })
}

func TestImagesAndRestartPoliciesDecideWhatBecomesOfAPod(t *testing.T) {
	s := newSpace(t)
	const always, onFailure, never = corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever
	cases := []struct {
		init    string
		sidecar bool
		image   string
		policy  corev1.RestartPolicy
		want    string
		ready   bool
	}{
		{image: "web", policy: always, want: "Running ready=true", ready: true},
		{image: "task", policy: never, want: "Succeeded exit=0"},
		{image: "task", policy: onFailure, want: "Succeeded exit=0"},
		{image: "web:pull-error", policy: always, want: "Pending ImagePullBackOff"},
		{image: "web:crash", policy: always, want: "Running CrashLoopBackOff"},
		{image: "task:crash", policy: onFailure, want: "Running CrashLoopBackOff"},
		{image: "task:crash", policy: never, want: "Failed exit=1"},
		{image: "web:never-ready", policy: always, want: "Running ready=false"},
		{image: "task:never-ready", policy: never, want: "Running ready=false"},
		{init: "setup", image: "web", policy: always, want: "Running exit=0 ready=true", ready: true},
		{init: "crash", image: "web", policy: always, want: "Pending CrashLoopBackOff PodInitializing"},
		{init: "crash", image: "task", policy: never, want: "Failed exit=1 PodInitializing"},
		{init: "proxy", sidecar: true, image: "web", policy: always, want: "Running ready=true ready=true", ready: true},
		{init: "never-ready", sidecar: true, image: "web", policy: always, want: "Running ready=false ready=true"},
	}
	pods := make([]*corev1.Pod, len(cases))
	for i, c := range cases {
		pods[i] = &corev1.Pod{ObjectMeta: s.meta(fmt.Sprint("case-", i)), Spec: podSpec(c.image, c.policy)}
		if c.init != "" {
			pods[i].Spec.InitContainers = []corev1.Container{{Name: "init", Image: c.init}}
		}
		if c.sidecar {
			pods[i].Spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		s.create(pods[i])
	}
	for i, c := range cases {
		pod := pods[i]
		s.await(pod, "to be "+c.want, func() bool { return describe(pod) == c.want })
		if ready(pod) != c.ready {
			t.Errorf("%+v: ready is %v", c, ready(pod))
		}
		if exit := pod.Status.ContainerStatuses[0].State.Terminated; exit != nil && exit.ExitCode != 0 && !strings.Contains(exit.Message, c.image) {
			t.Errorf("%+v: the termination message is %q", c, exit.Message)
		}
	}
}

func TestAPodRecoversWhenItsImageIsMended(t *testing.T) {
	s := newSpace(t)
	pod := s.pod("web", "web:crash")
	s.create(pod)
	s.await(pod, "to crash", func() bool { return describe(pod) == "Running CrashLoopBackOff" })
	s.patch(pod, `{"spec":{"containers":[{"name":"main","image":"web:2"}]}}`)
	s.await(pod, "to be ready", func() bool { return ready(pod) })
}

func TestJobsFinish(t *testing.T) {
	s := newSpace(t)
	job := func(name, image string, policy corev1.RestartPolicy, retries int32) *batchv1.Job {
		job := &batchv1.Job{ObjectMeta: s.meta(name), Spec: batchv1.JobSpec{BackoffLimit: &retries, Template: template(podSpec(image, policy))}}
		s.create(job)
		return job
	}
	for job, want := range map[*batchv1.Job]batchv1.JobConditionType{
		job("works", "task", corev1.RestartPolicyNever, 0):         batchv1.JobComplete,
		job("fails", "crash", corev1.RestartPolicyNever, 0):        batchv1.JobFailed,
		job("restarts", "crash", corev1.RestartPolicyOnFailure, 3): batchv1.JobFailed,
	} {
		s.await(job, "to be "+string(want), func() bool {
			return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
				return c.Type == want && c.Status == corev1.ConditionTrue
			})
		})
	}
}

func TestTheDelayAnnotationHoldsAPodBack(t *testing.T) {
	s := newSpace(t)
	delayed := func(name, delay string) *corev1.Pod {
		pod := s.pod(name, "web")
		pod.Annotations = map[string]string{standin.DelayAnnotation: delay}
		s.create(pod)
		return pod
	}
	began := time.Now()
	slow, held, mistaken := delayed("slow", "2s"), delayed("held", "1h"), delayed("mistaken", "soon")

	s.await(slow, "to be ready", func() bool { return ready(slow) })
	if took := time.Since(began); took < 2*time.Second {
		t.Errorf("a pod with a delay of 2s was ready after %s", took)
	}
	s.await(mistaken, "to be refused", func() bool { return describe(mistaken) == "Pending CreateContainerConfigError" })
	s.await(held, "to be starting", func() bool { return describe(held) == "Pending ContainerCreating" })
	s.patch(held, fmt.Sprintf(`{"metadata":{"annotations":{%q:"0s"}}}`, standin.DelayAnnotation))
	s.await(held, "to be ready", func() bool { return ready(held) })
}

func TestAPodIsReadyOnlyOnceItsReadinessGateOpens(t *testing.T) {
	s := newSpace(t)
	pod := s.pod("web", "web")
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/registered"}}
	s.create(pod)
	s.await(pod, "to run", func() bool { return describe(pod) == "Running ready=true" })
	if c := condition(pod, corev1.PodReady); c.Status != corev1.ConditionFalse || c.Reason != "ReadinessGatesNotReady" {
		t.Fatalf("behind a closed gate, the Ready condition is %+v", c)
	}
	s.must(s.client.Status().Patch(t.Context(), pod, client.RawPatch(types.StrategicMergePatchType,
		[]byte(`{"status":{"conditions":[{"type":"example.com/registered","status":"True"}]}}`))))
	s.await(pod, "to be ready", func() bool { return ready(pod) })
}

func TestAMissingConfigMapOrSecretDoesNotBlockAPod(t *testing.T) {
	s := newSpace(t)
	pod := s.pod("web", "web")
	pod.Spec.Volumes = []corev1.Volume{{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "missing"}}}}
	pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{
		ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "missing"}},
	}}
	s.create(pod)
	s.await(pod, "to be ready", func() bool { return ready(pod) })
}

func TestADeletedPodEndsAtOnceAndWaitsOnlyForItsFinalizers(t *testing.T) {
	s := newSpace(t)
	pod := s.pod("web", "web")
	pod.Finalizers = []string{"example.com/hold"}
	pod.Spec.TerminationGracePeriodSeconds = new(int64(3600))
	s.create(pod)
	s.await(pod, "to be ready", func() bool { return ready(pod) })
	s.must(s.client.Delete(t.Context(), pod))
	s.await(pod, "to end", func() bool { return describe(pod) == "Failed exit=143" && !ready(pod) })
	s.patch(pod, `{"metadata":{"finalizers":null}}`)
	s.awaitGone(pod)
}
