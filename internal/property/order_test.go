package property

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/testkit"
)

// order checks, as each write reaches the server, that all that must come before it is done.
type order struct {
	*world
	nodes   []*node
	next    model
	actions map[*slot]engine.Action
}

func (o order) check(next http.RoundTripper) http.RoundTripper {
	return testkit.Transport(func(r *http.Request) (*http.Response, error) {
		request := testkit.RequestOf(r)
		if i := slices.IndexFunc(slots, func(s *slot) bool { return s.isAt(request.Path) }); i >= 0 && request.Write {
			for _, earlier := range o.before(slots[i]) {
				if err := o.done(earlier); err != nil {
					o.T.Errorf("%s came too early for %s: %v", request, earlier, err)
				}
			}
		}
		return next.RoundTrip(r)
	})
}

// before returns a node's dependencies. For an object that is pruned, it returns
// the whole graph, and what depended on the object and is pruned too.
func (o order) before(s *slot) (earlier []*slot) {
	inGraph := func(s *slot) int { return slices.IndexFunc(o.nodes, func(n *node) bool { return n.slot == s }) }
	if i := inGraph(s); i >= 0 {
		for _, dependency := range o.nodes[i].dependsOn {
			earlier = append(earlier, dependency.slot)
		}
		return earlier
	}
	for _, n := range o.nodes {
		earlier = append(earlier, n.slot)
	}
	for _, n := range o.last {
		if inGraph(n.slot) < 0 && o.actions[n.slot] == engine.Delete && slices.ContainsFunc(n.dependsOn, func(d *node) bool { return d.slot == s }) {
			earlier = append(earlier, n.slot)
		}
	}
	return earlier
}

// done says how a slot differs from the end of the run. It is called off the test's goroutine.
func (o order) done(s *slot) error {
	gvk, err := o.Client.GroupVersionKindFor(s.stub())
	if err != nil {
		return err
	}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(gvk)
	switch err := o.Client.Get(o.T.Context(), client.ObjectKey{Namespace: o.Namespace, Name: s.name}, live); {
	case apierrors.IsNotFound(err) && !o.next[s].exists:
		return nil
	case err != nil:
		return err
	case !o.next[s].exists:
		return errors.New("it still exists")
	case s.read(live) != o.next[s].content || !isReady(live):
		return fmt.Errorf("it is %v, with the status %v", s.read(live), live.Object["status"])
	}
	return nil
}
