package task

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
)

// awaitUsers returns the stage in which an absent object waits for the workloads and routes that the run takes it out of, since their old
// pods need it for as long as those changes may fail. It does not wait if a node depends on it. The prune needs no such stage: it comes last.
func awaitUsers(ctx context.Context, v *visit) ([]stage.Stage, error) {
	if v.node.Leaving || v.node.Awaited || v.env.Destroying || !object.MayBeUsed(v.Live) || v.node.Is(object.Service) {
		return nil, nil
	}
	scene, _, err := v.scene(ctx)
	users := scene.FormerUsers(v.node.ID)
	if len(users) == 0 {
		return nil, err
	}
	return []stage.Stage{{Name: "wait until the changes that stop using it are done", Run: func(context.Context, *cluster.Writer) (stage.Progress, error) {
		for _, user := range users {
			switch s := v.peers.Now(user); {
			case s.Phase == stage.Ready && !s.Decision.Vetoed:
			case s.Phase.Finished():
				return stage.Hold("it stays, because " + user.Label() + " may still use it"), nil
			default:
				return stage.WaitForPeers("it stays while " + user.Label() + " may use it"), nil
			}
		}
		return stage.Progress{}, nil
	}}}, nil
}

// awaitUnmounted returns the stage in which an absent PVC waits for the pods that mount it. Once it is deleted, no pod could start in place of those.
func awaitUnmounted(v *visit) []stage.Stage {
	if v.node.Leaving || v.env.Destroying || !v.node.Is(object.Claim) {
		return nil
	}
	return []stage.Stage{{Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		pods, err := w.List(ctx, handover.Pods, v.node.ID.Namespace)
		mounts := func(pod *unstructured.Unstructured) bool {
			return object.PodIsActive(pod) && slices.Contains(object.Uses(pod), v.node.ID)
		}
		if i := slices.IndexFunc(pods, mounts); i >= 0 {
			return stage.Poll("it stays while the pod " + pods[i].GetName() + " mounts it"), nil
		}
		return stage.Progress{}, apierror.IgnoreForbidden(err)
	}}}
}
