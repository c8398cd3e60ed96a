package cases

import (
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestAFailedJobFailsEveryRunAndStopsItsDependents(t *testing.T) {
	s := start(t, "job-failed")
	g, nodes := s.build(before)
	nodes["ConfigMap/next"].With(graph.DependsOn(nodes["Job/doomed"]))
	for range 2 {
		result, _ := s.failAtOnce(g, defaults, "doomed", "DeadlineExceeded")
		s.wantPhase(result, "ConfigMap", "next", engine.Skipped, "doomed")
		s.wantGone(configMap("next"))
	}
}

func TestASuspendedJobIsHeldAndNotComplete(t *testing.T) {
	s := start(t, "job-suspended")
	node := testkit.ResultOf(t, s.Converge(s.load(before), defaults), "Job", "later")
	wantEqual(s, "the phase", node.Phase, engine.Held)
	wantEqual(s, "the message", node.Message, "suspended")
}

func TestAJobWithANewTemplateRunsOnceMore(t *testing.T) {
	s := start(t, "job-template-change")
	migrate := job("migrate")
	s.Converge(s.load(before), recreating)
	old := s.UID(migrate)

	s.wantAction(s.Plan(s.load(after), recreating), "Job", "migrate", engine.Recreate)
	s.Apply(s.load(after), recreating)
	wantEqual(s, "the number of creates", s.writes(http.MethodPatch, "/jobs/migrate"), 1)
	s.wantReplaced(migrate, old)
	s.wantField(migrate, "status.succeeded", "1")
	pods := s.List("v1", "Pod")
	if len(pods) != 1 || !metav1.IsControlledBy(&pods[0], s.get(migrate)) {
		t.Errorf("want only the new Job's pod, got %v", pods)
	}
	s.Apply(s.load(after), recreating)
	s.WantNoWrites()
}

func TestAJobThatDeletesItselfRunsOncePerChange(t *testing.T) {
	s := start(t, "job-with-ttl")
	once := s.objects(before)[0]
	for _, image := range []string{"registry.example/app:1", "registry.example/app:2"} {
		object.Set(object.Containers(object.Template(once))[0], image, "image")
		result := s.Apply(s.Graph(once), defaults)
		wantEqual(s, "the action for "+image, testkit.ResultOf(t, result, "Job", "once").Action, engine.Create)
		s.wantPhase(result, "Job", "once", engine.Ready)
		s.awaitField(once, "metadata", "null")
		s.Apply(s.Graph(once), defaults)
		s.WantNoWrites()
	}
}

func TestAJobThatVanishesUnfinishedIsNoSuccess(t *testing.T) {
	s := start(t, "job-with-ttl")
	once := s.objects(before)[0]
	object.Set(object.Containers(object.Template(once))[0], "never-ready", "image")
	r := s.begin(s.Graph(once), defaults).waitsFor("once", "not complete")
	s.Must(s.Client.Delete(t.Context(), s.get(once), client.PropagationPolicy(metav1.DeletePropagationBackground)))
	r.fails("once", "deleted before it finished")
	s.awaitField(once, "metadata", "null")
	s.wantAction(s.Plan(s.Graph(once), defaults), "Job", "once", engine.Create)
}
