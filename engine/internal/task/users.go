package task

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/model"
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
		return awaitDone(v.peers, users, "it stays, because %s may still use it"), nil
	}}}, nil
}

// awaitDone passes once each of the nodes has made its change to the end, and holds if one will not. The message has a %s for that node.
func awaitDone(peers Peers, nodes []*model.Vertex, message string) stage.Progress {
	for _, v := range nodes {
		switch s := peers.Now(v); {
		case s.Phase == stage.Ready && !s.Decision.Vetoed:
		case s.Phase.Finished():
			return stage.Hold(fmt.Sprintf(message, v.Label()))
		default:
			return stage.WaitForPeers(fmt.Sprintf(message, v.Label()))
		}
	}
	return stage.Progress{}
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
