package operator

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/resource"
)

func TestAWarningIsAnEventOnlyBesideItsWrite(t *testing.T) {
	recorder := events.NewFakeRecorder(10)
	for _, action := range []engine.Action{engine.Recreate, engine.None} {
		record(recorder, &corev1.ConfigMap{}, &engine.Result{Nodes: []engine.NodeResult{
			{Node: "db", Object: resource.ID{Kind: "StatefulSet", Name: "db"}, Action: action, Phase: engine.Ready, Warnings: []string{"a claim keeps its size"}},
		}}, nil)
	}
	close(recorder.Events)
	var got []string
	for event := range recorder.Events {
		got = append(got, event)
	}
	if want := []string{"Normal Recreated Recreated StatefulSet db", "Warning Caution db: a claim keeps its size"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
