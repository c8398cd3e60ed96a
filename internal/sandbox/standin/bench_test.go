package standin_test

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
)

func BenchmarkADeploymentOf2000PodsBecomesAvailable(b *testing.B) {
	const replicas = 2000
	c := sandboxtest.Client(b, sandboxtest.Fresh(b).Config())
	for b.Loop() {
		deployment := &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: sandboxtest.Namespace(b, c), Name: "web"},
			Spec: appsv1.DeploymentSpec{
				Replicas: new(int32(replicas)),
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: template(podSpec("web", corev1.RestartPolicyAlways)),
			},
		}
		if err := c.Create(b.Context(), deployment); err != nil {
			b.Fatal(err)
		}
		sandboxtest.Eventually(b, "every pod to be available", func() (bool, string) {
			err := c.Get(b.Context(), client.ObjectKeyFromObject(deployment), deployment)
			return deployment.Status.AvailableReplicas == replicas, fmt.Sprint(deployment.Status.AvailableReplicas, err)
		})
	}
}
