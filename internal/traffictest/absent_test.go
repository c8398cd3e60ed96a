package traffictest

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func TestAnAbsentPVCAndSecretStayWhileTheOldPodsOfAFailedReleaseNeedThem(t *testing.T) {
	s, claim, secret := newScenario(t, ""), testkit.Claim("files", "1Gi"), testkit.Secret("login", "password1")
	web := testkit.Deployment("web", oldLabels, "app:1", 1)
	web.Spec.Template.Spec.Volumes = []corev1.Volume{
		{Name: "files", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "files"}}},
		{Name: "login", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "login"}}},
	}
	next := func(image string) *graph.Graph {
		g := s.Graph(testkit.Deployment("web", oldLabels, image, 1))
		g.Add(claim, graph.State(resource.Absent))
		g.Add(secret, graph.State(resource.Absent))
		return g
	}
	s.Apply(s.Graph(web, claim, secret), engine.Options{History: 10})
	s.applyUntilBroken(next("app:never-ready"), defaults)
	s.Fail(next("app:crash"), engine.Options{Timeout: time.Second})
	for _, live := range []*unstructured.Unstructured{s.Live(claim), s.Live(secret)} {
		if live == nil || object.Terminating(live) {
			t.Fatalf("an object that the old pods need was deleted: %v", live)
		}
	}
	s.Converge(next("app:2"), defaults)
	s.wantGone(claim)
	s.wantGone(secret)

	back, err := s.Engine(engine.Options{History: 10}).PlanRollback(t.Context(), s.Graph(), 1)
	s.Must(err)
	s.WantWords(strings.Join(testkit.ChangeOf(t, back, "PersistentVolumeClaim", "files").Warnings, "\n"), "comes back as a new PVC")
}
