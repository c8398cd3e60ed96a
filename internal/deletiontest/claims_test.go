package deletiontest

import (
	"context"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestAChangedVolumeClaimTemplateIsNamedAndARenamedOneNeedsPermission(t *testing.T) {
	s := newScenario(t, "claim-template-changed")
	s.CreateAs(s.Objects("class.yaml")[0], "someone")
	s.Apply(s.Load("v1.yaml"), defaults)
	s.WantWords(warningsOf(t, s.Plan(s.Load("class-changed.yaml"), recreating), "StatefulSet", "db"), "existing claims keep their storage class", "data-db-1")
	s.Converge(s.Load("class-changed.yaml"), recreating)

	s.wantNoAdvice(s.refused(s.Load("renamed.yaml"), defaults, "data-db-0", "undo that change"))
	s.wantIs(s.refused(s.Load("renamed.yaml"), recreating, "data-db-0", "data-db-1", "--allow-data-loss=StatefulSet/db"), engine.ErrDataLoss)
	allowed := engine.Options{Recreate: true, AllowDataLossOf: []string{"sts/db"}}
	s.WantWords(warningsOf(t, s.Plan(s.Load("renamed.yaml"), allowed), "StatefulSet", "db"), "data-db-0", "data-db-1")
	s.Converge(s.Load("renamed.yaml"), allowed)
	s.wantLive(testkit.Claim("data-db-0", "1Gi"), testkit.Claim("storage-db-0", "1Gi"))
}

func TestAScaleDownNamesThePVCsThatKubernetesDeletes(t *testing.T) {
	s := newScenario(t, "scale-down-deletes-claims")
	s.Apply(s.Load("sts-2.yaml"), defaults)
	s.WantWords(warningsOf(t, s.Plan(s.Load("sts-0.yaml"), defaults), "StatefulSet", "db"), "whenScaled", "d-db-0", "d-db-1")
	s.wantIs(s.refused(s.Load("sts-0.yaml"), engine.Options{NoDelete: true}, "d-db-0"), engine.ErrDeletes)
	if warnings := warningsOf(t, s.Plan(s.Load("sts-0.yaml", "whenScaled: Delete", "whenScaled: Retain"), engine.Options{NoDelete: true}), "StatefulSet", "db"); warnings != "" {
		t.Errorf("with Retain it warns: %s", warnings)
	}
	s.Converge(s.Load("sts-0.yaml"), defaults)
}

func TestAPlanNamesThePVCThatAnUpdateOrARecreateStopsMounting(t *testing.T) {
	s := newScenario(t, "")
	web := func(track, claim string) *graph.Graph {
		d := testkit.Deployment("web", testkit.Labels{"app": track}, "web:1", 1)
		pod := &d.Spec.Template.Spec
		pod.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
		pod.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
		return s.Graph(d, testkit.Claim("files", "1Gi"), testkit.Claim("empty", "1Gi"))
	}
	losses := func(g *graph.Graph) string {
		return strings.Join(testkit.ChangeOf(t, s.Plan(g, recreating), "Deployment", "web").Losses, "\n")
	}
	s.Apply(web("blue", "files"), defaults)
	s.WantWords(losses(web("blue", "empty")), "no longer mount: files")
	s.WantWords(losses(web("green", "empty")), "no longer mount: files")
	if lost := losses(web("green", "files")); lost != "" {
		t.Errorf("with the same PVC it warns: %s", lost)
	}
}

// killBeforeItsReplacement ends a run that recreates the StatefulSet db once the old one is gone.
func (s *scenario) killBeforeItsReplacement(g *graph.Graph, opts engine.Options) {
	s.T.Helper()
	creates := func(r testkit.Request) bool {
		return r.Method == http.MethodPatch && strings.HasSuffix(r.Path, "/statefulsets/db")
	}
	if !s.Interrupt(testkit.Interruption{At: creates}, opts, func(ctx context.Context, e *engine.Engine) { _, _ = e.Apply(ctx, g) }) {
		s.T.Fatal("the run was not interrupted")
	}
	s.wantGone(testkit.StatefulSet("db", nil, "", 0))
}

func TestARunThatFindsTheStatefulSetDeletedStillChecksItsPVCs(t *testing.T) {
	s := newScenario(t, "scale-down-deletes-claims")
	version := func(edits ...string) *graph.Graph {
		return s.Load("sts-2.yaml", append(edits, "app: db", "app: other")...)
	}
	s.Apply(s.Load("sts-2.yaml"), defaults)
	s.killBeforeItsReplacement(version(), recreating)
	if warnings := warningsOf(t, s.Plan(version(), recreating), "StatefulSet", "db"); warnings != "" {
		t.Errorf("with the same input it warns: %s", warnings)
	}

	s.WantWords(warningsOf(t, s.Plan(s.Graph(anchor), defaults), "StatefulSet", "db"), "detached its pods", "d-db-*")

	smaller := []string{"replicas: 2", "replicas: 1"}
	s.WantWords(warningsOf(t, s.Plan(version(smaller...), recreating), "StatefulSet", "db"), "whenScaled", "d-db-1")
	s.wantIs(s.refused(version(smaller...), engine.Options{Recreate: true, NoDelete: true}, "d-db-1"), engine.ErrDeletes)
	s.wantIs(s.refused(version("{name: d}", "{name: e}"), recreating, "d-db-0", "--allow-data-loss=StatefulSet/db"), engine.ErrDataLoss)
	s.Converge(version(), recreating)
	s.wantLive(testkit.Claim("d-db-0", "1Gi"), testkit.Claim("d-db-1", "1Gi"))
}

func TestALossThatWasAllowedIsFinishedWithoutTheFlag(t *testing.T) {
	s := newScenario(t, "scale-down-deletes-claims")
	s.Apply(s.Load("sts-2.yaml"), defaults)
	s.killBeforeItsReplacement(s.Load("sts-2.yaml", "{name: d}", "{name: e}"), engine.Options{Recreate: true, AllowDataLoss: true})
	s.Converge(s.Load("sts-2.yaml", "{name: d}", "{name: e}"), defaults)
	s.wantLive(testkit.Claim("d-db-0", "1Gi"), testkit.Claim("e-db-0", "1Gi"))
}

func TestAPermissionByNameCoversOnlyThatObject(t *testing.T) {
	s := newScenario(t, "")
	one, two := testkit.Claim("one", "1Gi"), testkit.Claim("two", "1Gi")
	s.Apply(s.Graph(anchor, one, two), defaults)
	s.wantKept(s.Plan(s.Graph(anchor), defaults), "PersistentVolumeClaim", "two", "--allow-data-loss=PersistentVolumeClaim/two")
	s.Converge(s.Graph(anchor), engine.Options{AllowDataLossOf: []string{"PersistentVolumeClaim/one"}})
	s.wantGone(one)
	s.wantLive(two)
}

func TestANameThatFitsTwoNamespacesIsRefused(t *testing.T) {
	s := newScenario(t, "")
	elsewhere := testkit.Claim("data", "1Gi")
	elsewhere.Namespace = sandboxtest.Namespace(t, s.Client)
	s.wantRefused(s.Graph(elsewhere, testkit.Claim("data", "1Gi")), engine.Options{AllowDataLossOf: []string{"pvc/data"}}, "Kind/namespace/name")
}

func TestNoDeleteRefusesDeletesAndRecreatesAndNothingElse(t *testing.T) {
	s := newScenario(t, "")
	strict := engine.Options{Recreate: true, NoDelete: true}
	data := testkit.Claim("data", "1Gi")
	s.Converge(s.Graph(anchor, data, testkit.Job("once", "job:1")), strict)
	changed := testkit.ConfigMap("anchor", "changed")
	s.wantIs(s.refused(s.Graph(changed, data), strict, "Job", "delete"), engine.ErrDeletes)
	s.wantIs(s.refused(s.Graph(changed, data, testkit.Job("once", "job:2")), strict, "Job", "recreate"), engine.ErrDeletes)
	s.Converge(s.Graph(changed, testkit.Job("once", "job:1")), strict)
	s.wantLive(data)
}
