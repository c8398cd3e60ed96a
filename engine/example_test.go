package engine_test

import (
	"context"
	"fmt"
	"log"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/engine/offline"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func Example() {
	ctx := context.Background()
	password, migration := testkit.Secret("password", "first value"), testkit.Job("migrate", "shop:1.4")
	statefulSet := testkit.StatefulSet("db", testkit.Labels{"app": "db"}, "postgres:17", 1)
	deployment := testkit.Deployment("web", testkit.Labels{"app": "web"}, "shop:1.4", 3)

	g := graph.New("shop", graph.Namespace("shop"))
	g.Add(password, graph.State(resource.CreateOnly))
	db := g.Add(statefulSet) // typed or unstructured
	g.Add(deployment, graph.State(resource.RecreateAware), graph.DependsOn(db),
		graph.On(hooks.BeforeChange, hooks.Job(migration)))

	// Any controller-runtime client will do. This one needs no cluster.
	c, err := offline.NewClient(g)
	if err != nil {
		log.Fatal(err)
	}

	eng, err := engine.New(c, engine.Options{}) // the zero Options are safe
	if err != nil {
		log.Fatal(err)
	}
	plan, err := eng.Plan(ctx, g) // or Apply, or Reconcile in an operator
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range plan.Changes {
		fmt.Println(change.Action, change.Object, change.Hooks)
	}
	// Output:
	// create Secret shop/password []
	// create StatefulSet shop/db []
	// create Deployment shop/web [beforeChange hook (Job migrate)]
}
