package hookrun

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/ownership"
	"github.com/stateengine/stateengine/internal/hookenv"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Format 1 of the Secret that holds a step's sensitive outputs.
const (
	outputsType    = "stateengine.dev/step-outputs"
	outputsKey     = "outputs.json"
	stepAnnotation = "stateengine.dev/step"
)

// SecretOutputs is the Secret for the sensitive outputs of one step. It need not exist.
type SecretOutputs struct {
	ID     resource.ID
	runner *Runner
	step   string
}

// SecretOutputsOf returns a step's.
func SecretOutputsOf(r *Runner, step string) SecretOutputs {
	stem := strings.TrimRight(r.Graph.Name[:min(len(r.Graph.Name), 200)], "-.")
	name := model.InventoryPrefix + stem + ".step-" + object.Digest(r.Env.SetID, step)[:10]
	return SecretOutputs{object.Ref(object.Secret, r.Graph.Namespace, name), r, step}
}

// Effect is that of a stage which may delete the Secret.
func (s SecretOutputs) Effect() cluster.Effect {
	return cluster.TemporaryObjects(object.Secret, s.ID.Namespace)
}

// Load returns the outputs, or nil if the Secret is missing, and has them redacted.
func (s SecretOutputs) Load(ctx context.Context, r *cluster.Reader) (outputs map[string]string, _ error) {
	seen, err := r.View.Get(ctx, cluster.V1(object.Secret), s.ID)
	if err != nil || seen.Object == nil {
		return nil, s.describe(err)
	}
	if found := object.Annotation(seen.Object, formatAnnotation); found != storedFormat {
		return nil, s.describe(fmt.Errorf("it has format %q, and this version of stateengine reads format %s", found, storedFormat))
	}
	text := base64.NewDecoder(base64.StdEncoding, strings.NewReader(object.String(seen.Object, "data", outputsKey)))
	if json.NewDecoder(text).Decode(&outputs) != nil {
		return nil, s.describe(errDamaged)
	}
	for _, value := range outputs {
		s.runner.Secrets.Add(value)
	}
	return outputs, nil
}

var errDamaged = errors.New("it is damaged: restore it, or delete it to have the step run again")

func (s SecretOutputs) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s, for its sensitive outputs: %w", s.ID, err)
}

func (s SecretOutputs) get(ctx context.Context, w *cluster.Writer) (*unstructured.Unstructured, error) {
	live, err := w.View.Confirmed(ctx, cluster.V1(object.Secret), s.ID)
	if live != nil && object.Label(live, hookenv.GraphLabel) != s.runner.Env.SetID {
		return nil, ownership.ErrNotOwned
	}
	return live, err
}

// Save writes the outputs. Like the inventory, the Secret of a graph with an owner outlasts the deletion of its namespace.
func (s SecretOutputs) Save(ctx context.Context, w *cluster.Writer, outputs map[string]string) error {
	text, _ := json.Marshal(outputs) // A map of strings always marshals.
	live, err := s.get(ctx, w)
	if err != nil {
		return s.describe(err)
	}
	body := object.Stub(cluster.V1(object.Secret), s.ID.Namespace, s.ID.Name)
	body.SetLabels(map[string]string{hookenv.GraphLabel: s.runner.Env.SetID})
	body.SetAnnotations(map[string]string{formatAnnotation: storedFormat, stepAnnotation: s.step})
	object.Set(body, outputsType, "type")
	object.Set(body, base64.StdEncoding.EncodeToString(text), "data", outputsKey)
	if owner := s.runner.Graph.OwnerName(); owner != "" {
		object.Set(body, owner, "metadata", "annotations", object.OwnerAnnotation)
		inventory.SetFinalizer(body, true)
	}
	_, err = w.Apply(ctx, body, live)
	return s.describe(err)
}

// StepsWithSecrets returns the ids of a graph's steps that have a Secret.
func StepsWithSecrets(ctx context.Context, r *cluster.Reader, namespace, setID string) (steps []string, _ error) {
	secrets, err := r.Search(ctx, object.Secret, namespace, hookenv.GraphLabel+"="+setID)
	for _, secret := range secrets {
		if step := secret.Annotations[stepAnnotation]; step != "" {
			steps = append(steps, step)
		}
	}
	return steps, err
}

// Release takes away the Secret's finalizer, and deletes the Secret unless it is to stay.
func (s SecretOutputs) Release(ctx context.Context, w *cluster.Writer, stays bool) error {
	live, err := s.get(ctx, w)
	if live == nil {
		return s.describe(err)
	}
	_, err = w.Edit(ctx, live, func(u *unstructured.Unstructured) { inventory.SetFinalizer(u, false) })
	if err = client.IgnoreNotFound(err); err == nil && !stays {
		err = w.Delete(ctx, live, metav1.DeletePropagationBackground)
	}
	return s.describe(err)
}
