package engine_test

import (
	"errors"
	"testing"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func TestThePasswordOfAKeptObjectStaysRunAfterRun(t *testing.T) {
	e := testkit.New(t)
	crd, widget := widgets(e)
	g := e.Graph(crd)
	g.Add(widget("db", "pw"), graph.Keep())
	g.Add(testkit.Secret("pw", "first-value"), graph.State(resource.CreateOnly))
	e.Apply(g, defaults)
	if e.Converge(e.Graph(crd), defaults); len(uids(e, "Secret")) != 1 {
		t.Fatal("the Secret is gone")
	}
	e.Must(e.Client.Delete(t.Context(), e.Live(widget("db", "pw"))))
	if e.Converge(e.Graph(crd), defaults); len(uids(e, "Secret")) != 0 {
		t.Error("the Secret outlived its user")
	}
}

func TestTheOwnerOfANamespaceHoldsData(t *testing.T) {
	e := testkit.New(t)
	crd, widget := widgets(e)
	object.Set(crd, "Cluster", "spec", "scope")
	e.Apply(e.Graph(crd, widget("tenant", "a")), defaults)
	e.Create(ownedBy(namespace(e.Namespace+"-tenant"), e.Live(widget("tenant", "a"))))
	kept := testkit.ResultOf(t, e.Converge(e.Graph(crd), defaults), "Widget", "tenant")
	e.WantWords(string(kept.Action)+kept.Message, "keep", "it owns Namespace")
}

func TestARecreateNeverStoresWhatMayBeSecret(t *testing.T) {
	for _, ignored := range []string{"/data/other", "/metadata/annotations", "/metadata/annotations/*"} {
		t.Run(ignored, func(t *testing.T) {
			e := testkit.New(t)
			version := func(value string) *graph.Graph {
				secret := testkit.Secret("x", value)
				secret.Immutable = new(true)
				return single(e, secret, graph.Ignore(ignored))
			}
			e.Apply(version("first-value"), defaults)
			if _, err := e.Fail(version("second-value"), recreating, "ignored fields"); !errors.Is(err, engine.ErrDataLoss) {
				t.Errorf("got %v", err)
			}
			e.WantNoWrites()
		})
	}
}
