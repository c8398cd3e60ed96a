package main

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/engine/enginetest"
	"github.com/stateengine/stateengine/graph"
)

func sample(config fetched, podLabels map[string]string) *graph.Graph {
	return newGraph(&MonitoredService{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1"},
		Spec:       Spec{Size: 3, Image: "web:1", PodLabels: podLabels},
	}, config)
}

var first, second = fetched{body: "a", good: true}, fetched{body: "b", good: true}

func TestANewConfigurationRollsThePods(t *testing.T) {
	plan := enginetest.Plan(t, sample(second, nil), enginetest.After(sample(first, nil)))
	enginetest.Expect(t, plan, enginetest.Actions{"ConfigMap web": engine.Update, "Deployment web": engine.Update})
}

func TestNewPodLabelsTakeAHandover(t *testing.T) {
	plan := enginetest.Plan(t, sample(first, map[string]string{"track": "green"}), enginetest.After(sample(first, nil)))
	enginetest.Golden(t, plan, "testdata/labels.golden")
}
