package enginetest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/engine/enginetest"
	"github.com/stateengine/stateengine/graph"
)

func ExampleAfter() {
	plan, err := enginetest.TryPlan(context.Background(), shop("web:2", "blue"), enginetest.After(shop("web:1", "blue")))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(plan)
	// Output:
	// none ConfigMap shop/settings
	// update web (Deployment shop/web)
	//   ~ spec.template.spec.containers[name=app].image: "web:1" -> "web:2"
}

func ExampleTryPlan() {
	g := graph.New("shop", graph.Namespace("shop"))
	g.Add(web("web:1", "green"))

	_, err := enginetest.TryPlan(context.Background(), g, enginetest.Live(web("web:1", "blue")))
	fmt.Println(errors.Is(err, engine.ErrImmutable))
	// Output: true
}
