package hooks_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/engine/offline"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
)

func ExampleTyped() {
	unlessPinned := hooks.Typed(func(_ context.Context, _ client.Client, live, _ *corev1.ConfigMap) (hooks.Result, error) {
		if live.Labels["pinned"] == "true" {
			return hooks.Result{Veto: "it is pinned"}, nil
		}
		return hooks.Result{}, nil
	})
	g := graph.New("shop")
	g.Add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: map[string]string{"mode": "new"}},
		graph.On(hooks.ShouldUpdate, unlessPinned))

	c, err := offline.NewClient(g, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings", Labels: map[string]string{"pinned": "true"}}})
	if err != nil {
		log.Fatal(err)
	}
	eng, err := engine.New(c, engine.Options{})
	if err != nil {
		log.Fatal(err)
	}
	plan, err := eng.Plan(context.Background(), g)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Changes[0].Reason)
	// Output: update vetoed: it is pinned
}
