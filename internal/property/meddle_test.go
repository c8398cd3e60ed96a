package property

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
)

const (
	// edited is a value that no graph wants.
	edited = "edited"
	note   = "example.com/note"
)

// meddle does what other people and controllers do between runs.
func (w *world) meddle() {
	for range w.random.IntN(5) {
		s := pick(w.random, slots...)
		f := w.model[s]
		switch what := w.random.IntN(6); {
		case !f.exists:
			f = w.fill(s, f)
		case what == 0:
			f = w.remove(s, f)
		case what == 1:
			f = w.fill(s, w.remove(s, f))
		case what == 2:
			w.T.Log("someone annotates", s)
			w.Patch(s.stub(), `{"metadata":{"annotations":{"`+note+`":"mine"}}}`)
			f.noted = true
		default:
			w.T.Log("someone edits", s)
			f.value = edited
			changed, err := object.From(s.object(f.content))
			w.Must(err)
			w.Must(object.Normalize(changed))
			patch, err := json.Marshal(changed.Object)
			w.Must(err)
			w.Patch(s.stub(), string(patch))
		}
		if w.model[s] = f; f.exists {
			sandboxtest.Eventually(w.T, s.String()+" to be ready", func() (bool, string) {
				live := w.Live(s.stub())
				return isReady(live), fmt.Sprint(live.Object["status"])
			})
		}
	}
	// A controller copies a member's marks to a child of its own.
	if member := w.Live(slots[0].stub()); member != nil {
		child := testkit.ConfigMap(fmt.Sprint("child-", w.random.Uint32()), "theirs")
		child.Labels, child.Annotations = member.GetLabels(), member.GetAnnotations()
		w.Create(child)
	}
}

func (w *world) fill(s *slot, f fact) fact {
	f = fact{exists: true, content: randomContent(w.random, s), listed: f.listed}
	w.T.Log("someone creates", s, f.content)
	w.Create(s.object(f.content))
	return f
}

func (w *world) remove(s *slot, f fact) fact {
	w.T.Log("someone deletes", s)
	w.Must(w.Client.Delete(w.T.Context(), w.Live(s.stub()), client.PropagationPolicy(metav1.DeletePropagationForeground)))
	sandboxtest.Eventually(w.T, s.String()+" to go", func() (bool, string) { return w.Live(s.stub()) == nil, "it exists" })
	return fact{listed: f.listed}
}
