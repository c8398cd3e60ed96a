package offline_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/engine/offline"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/resource"
)

func ExampleNewClient() {
	live := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 5432}}},
	}
	headless := live.DeepCopy()
	headless.Spec.ClusterIP = corev1.ClusterIPNone

	g := graph.New("shop", graph.Namespace("shop"))
	g.Add(headless, graph.State(resource.RecreateAware))

	c, err := offline.NewClient(g, live)
	if err != nil {
		log.Fatal(err)
	}
	e, err := engine.New(c, engine.Options{})
	if err != nil {
		log.Fatal(err)
	}
	plan, err := e.Plan(context.Background(), g)
	if err != nil {
		log.Fatal(err)
	}
	change := plan.Changes[0]
	fmt.Println(change.Action, change.Object, change.Handover.Fields)
	// Output: recreate Service shop/db [spec.clusterIP]
}
