package property

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

// cutting returns a wrapper that calls cancel after the last write that the version is given.
func (s *series) cutting(cancel context.CancelFunc) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper {
		return testkit.Transport(func(r *http.Request) (*http.Response, error) {
			if request := testkit.RequestOf(r); isOfTheGraph(request) && s.writesLeft.Add(-1) == 0 {
				s.log.add("CUT SHORT after %s", request)
				defer cancel()
			}
			return next.RoundTrip(r)
		})
	}
}

func (s *series) apply(ctx context.Context, eng *engine.Engine, g *graph.Graph, v version) (done bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.log.add("apply")
	if strings.HasSuffix(v.image, unreadySuffix) {
		go s.log.cancelAtRest(ctx, cancel)
	}
	result, err := eng.Apply(ctx, g)
	return result.Done, err
}

// reconcile makes passes until one is done, or until they have long written nothing and no pod is on its way.
func (s *series) reconcile(ctx context.Context, eng *engine.Engine, g *graph.Graph) (done bool, err error) {
	wrote := time.Now()
	sandboxtest.Eventually(s.T, "the passes come to rest", func() (bool, string) {
		s.Requests.Reset()
		var result *engine.Result
		result, err = eng.Reconcile(ctx, g)
		writes := slices.DeleteFunc(s.Requests.Writes(), func(r testkit.Request) bool { return !isOfTheGraph(r) })
		if done = result.Done; len(writes) > 0 || s.hasPodOnItsWay() {
			wrote = time.Now()
		}
		return done || ctx.Err() != nil || time.Since(wrote) > restTime && s.mayRest(result, err), fmt.Sprint(writes, result.Nodes)
	})
	return done, err
}

// mayRest tells a pass that has a reason not to be done.
func (s *series) mayRest(result *engine.Result, err error) bool {
	isWaiting := func(n engine.NodeResult) bool { return n.Phase == engine.Waiting }
	return err != nil || !slices.ContainsFunc(result.Nodes, isWaiting) || slices.ContainsFunc(s.pods(), isUnready)
}

func isUnready(pod corev1.Pod) bool {
	return strings.HasSuffix(pod.Spec.Containers[0].Image, unreadySuffix)
}

func (s *series) pods() []corev1.Pod {
	var list corev1.PodList
	s.Must(s.Client.List(s.T.Context(), &list, client.InNamespace(s.Namespace)))
	return list.Items
}

func (s *series) hasPodOnItsWay() bool {
	return slices.ContainsFunc(s.pods(), func(pod corev1.Pod) bool {
		isReady := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
		return pod.DeletionTimestamp != nil || !isReady && !isUnready(pod) && len(pod.Spec.SchedulingGates) == 0
	})
}
