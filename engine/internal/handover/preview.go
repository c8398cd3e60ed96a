package handover

import (
	"context"
	"fmt"
	"net"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/object"
)

// Preview makes sure of a temporary Service that reaches only the pods of the replacement,
// on the given ports, and returns its address once the proxies have had the time to hear of it.
func (r Router) Preview(ctx context.Context, w *cluster.Writer, replacement *unstructured.Unstructured, ports []*unstructured.Unstructured, pause Pause) (address string, _ stage.Progress, err error) {
	selector := labels.Merge(object.PodLabels(replacement), nil)
	if r.Of.id.GroupKind() == object.Deployment {
		if selector[object.HashLabel], err = CurrentHash(ctx, w.Reader, replacement); err != nil {
			return "", stage.Progress{}, err
		}
	}
	preview := object.Stub(Services, r.Of.id.Namespace, "")
	preview.SetLabels(r.Of.marked(nil))
	object.SetServiceSelector(preview, selector)
	var list []any
	for _, port := range ports {
		list = append(list, port.Object)
	}
	object.Set(preview, list, "spec", "ports")
	preview.SetName(previewPrefix + object.Digest(r.Of.mark, object.Fingerprint(preview)))
	pause.ID = object.IDOf(preview)
	live, err := w.Get(ctx, Services, pause.ID)
	if err == nil && live == nil {
		pause.End() // An earlier attempt may have had a Service of this name.
		live, err = r.replacePreviews(ctx, w, preview)
	}
	if err != nil {
		return "", stage.Progress{}, fmt.Errorf("creating a Service for the beforeSwitch hooks: %w", err)
	}
	const message = "giving the beforeSwitch hooks an address"
	if listed, err := Listed(ctx, w.Reader, live); err != nil || !listed {
		return "", stage.WaitOn(Slices, message), err
	}
	progress, err := pause.Await(ctx, w, message)
	return net.JoinHostPort(object.String(live, "spec", "clusterIP"), fmt.Sprint(ports[0].Object["port"])), progress, err
}

const previewPrefix = "stateengine-preview-"

// replacePreviews creates a preview Service in place of those of earlier attempts.
func (r Router) replacePreviews(ctx context.Context, w *cluster.Writer, preview *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	temporary, err := r.Of.listMarked(ctx, Services)
	if err != nil {
		return nil, err
	}
	for _, earlier := range temporary {
		if strings.HasPrefix(earlier.GetName(), previewPrefix) && earlier.GetName() != preview.GetName() {
			if err := w.Delete(ctx, earlier, metav1.DeletePropagationBackground); err != nil {
				return nil, err
			}
		}
	}
	return w.Create(ctx, preview)
}
