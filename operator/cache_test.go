package operator_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/operator"
	"github.com/stateengine/stateengine/resource"
)

// app is a workload with its configuration and its Service.
func (r *rig) app(image, track, config string) nodes {
	return func(g *graph.Graph) {
		g.Add(r.configMap(config, "wanted"))
		g.Add(r.deployment(image, track, config), graph.ID("web"), graph.State(resource.RecreateAware), graph.RollOnChange())
		g.Add(r.service(track))
	}
}

func TestAPassOverAConvergedGraphSendsNoRequestAndStillSeesDrift(t *testing.T) {
	for name, options := range map[string]cache.Options{
		"whole objects": {}, "no managedFields": {DefaultTransform: cache.TransformStripManagedFields()},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			e, app := r.newEngine(options, engine.Options{}), r.app("web:1", "blue", "config")
			r.settle(e, app)
			for range 20 {
				if result, err := r.pass(e, app); err != nil || !result.Done || result.Changed() {
					t.Fatalf("%+v, %v", result, err)
				}
			}
			if sent := r.sent(); len(sent) > 0 {
				t.Errorf("converged passes sent %v", sent)
			}

			web := r.deployment("", "")
			r.patch(r.configMap("config", ""), `{"data":{"key":"drifted"}}`)
			r.patch(web, `{"spec":{"replicas":1}}`)
			r.check(r.admin.Delete(t.Context(), r.service("")))
			r.until(e, app, "the drift to be repaired", func(*engine.Result, error) bool {
				return r.value("config") == "wanted" && r.has(web) && *web.Spec.Replicas == 2 && r.has(r.service(""))
			})
			r.settle(e, app)
		})
	}
}

// lagging is a cache that goes on giving its first answer for each object,
// found or not, until it is told to catch up.
type lagging struct {
	client.Client

	mu      sync.Mutex
	answers map[string]client.Object
	served  int
}

func (l *lagging) catchUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.answers = map[string]client.Object{}
}

func (l *lagging) Get(ctx context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := obj.GetObjectKind().GroupVersionKind().Kind + "/" + key.String()
	answer, asked := l.answers[name]
	if !asked {
		if err := l.Client.Get(ctx, key, obj); err == nil {
			answer = obj.DeepCopyObject().(client.Object)
		} else if !apierrors.IsNotFound(err) {
			return err
		}
		l.answers[name] = answer
	}
	if answer == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	l.served++
	u, err := object.From(answer)
	if err != nil {
		return err
	}
	return object.Into(u, obj)
}

// freeze returns an engine whose cache is stuck at the converged graph.
func (r *rig) freeze(add nodes) (*operator.Engine, *lagging) {
	r.Helper()
	stuck := &lagging{Client: r.admin}
	stuck.catchUp()
	e := r.newEngine(cache.Options{}, engine.Options{Cache: stuck})
	r.settle(e, func(g *graph.Graph) { stuck.catchUp(); add(g) })
	return e, stuck
}

func TestALaggingCacheCausesNoFalseReadyAndNoEarlyCleanUp(t *testing.T) {
	for name, track := range map[string]string{"in an update": "blue", "in a handover": "green"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			good, broken := r.app("web:1", "blue", "old"), r.app("never-ready", track, "new")
			e, stuck := r.freeze(good)
			restarted := r.newEngine(cache.Options{}, engine.Options{Cache: stuck})
			for _, e := range []*operator.Engine{e, restarted} {
				passes := 0
				r.until(e, broken, "passes after the broken pods have started", func(result *engine.Result, err error) bool {
					if r.check(err); result.Done || phaseOf(result, "web") == engine.Ready {
						t.Fatalf("ready with broken pods: %+v", result.Nodes)
					}
					if r.serving() != 2 || r.value("old") == "" {
						t.Fatalf("%d pods are serving, and their ConfigMap holds %q", r.serving(), r.value("old"))
					}
					if len(r.pods(nil)) > 2 {
						passes++
					}
					return passes == 5
				})
			}

			// The cache still shows exactly what going back wants.
			r.converge(restarted, good)
			if web := r.deployment("", ""); !r.has(web) || web.Spec.Template.Spec.Containers[0].Image != "web:1" || r.value("new") != "" {
				t.Errorf("done, with the pods %+v and the new ConfigMap holding %q", web.Spec.Template, r.value("new"))
			}
		})
	}
}

func TestALaggingCacheCausesNoWrongWrite(t *testing.T) {
	r := newRig(t)
	both := func(value string) nodes {
		return func(g *graph.Graph) {
			g.Add(r.configMap("replaced", value))
			g.Add(r.configMap("password", value), graph.State(resource.CreateOnly))
		}
	}
	e, stuck := r.freeze(both("first"))

	// The cache shows drift that has since been undone.
	r.patch(r.configMap("replaced", ""), `{"data":{"key":"drifted"}}`)
	stuck.catchUp()
	drifted := &corev1.ConfigMap{}
	drifted.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	r.check(stuck.Get(t.Context(), client.ObjectKeyFromObject(r.configMap("replaced", "")), drifted))
	r.converge(r.newEngine(cache.Options{}, engine.Options{}), both("first"))
	r.sent()
	r.converge(e, both("first"))
	if written := r.written(); len(written) > 0 {
		t.Errorf("drift that was gone led to %v", written)
	}

	// The cache shows as ours what is by now someone else's.
	r.settle(e, func(g *graph.Graph) { stuck.catchUp(); both("first")(g) })
	r.check(r.admin.Delete(t.Context(), r.configMap("replaced", "")))
	r.check(r.admin.Create(t.Context(), r.configMap("replaced", "theirs")))
	if _, err := r.pass(e, both("second")); !errors.Is(err, engine.ErrNotOwned) {
		t.Errorf("got %v, want ErrNotOwned", err)
	}
	r.converge(r.newEngine(cache.Options{}, engine.Options{Cache: stuck}), func(g *graph.Graph) {
		g.Add(r.configMap("password", "third"), graph.State(resource.CreateOnly))
	})
	if replaced, password := r.value("replaced"), r.value("password"); replaced != "theirs" || password != "first" {
		t.Errorf("the foreign object holds %q, and the create-only one %q", replaced, password)
	}
}

func TestAHandoverKeepsServingWhateverTheCache(t *testing.T) {
	cases := map[string]func(*rig) (e *operator.Engine, beforePass func()){
		"one that lags by four passes": func(r *rig) (*operator.Engine, func()) {
			slow, passes := &lagging{Client: r.admin}, 0
			r.Cleanup(func() {
				if slow.served == 0 {
					r.Error("the cache was never read")
				}
			})
			return r.newEngine(cache.Options{}, engine.Options{Cache: slow}), func() {
				if passes++; passes%4 == 1 {
					slow.catchUp()
				}
			}
		},
		"one that filters everything out": func(r *rig) (*operator.Engine, func()) {
			return r.newEngine(cache.Options{DefaultLabelSelector: labels.Set{"no": "such"}.AsSelector()}, engine.Options{}), func() {}
		},
		"one that strips managedFields": func(r *rig) (*operator.Engine, func()) {
			return r.newEngine(cache.Options{DefaultTransform: cache.TransformStripManagedFields()}, engine.Options{}), func() {}
		},
	}
	for name, prepare := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			r := newRig(t)
			e, beforePass := prepare(r)
			version := func(image, track, config string) nodes {
				return func(g *graph.Graph) { beforePass(); r.app(image, track, config)(g) }
			}
			r.converge(e, version("web:1", "blue", "old"))
			green := version("web:2", "green", "new")
			r.until(e, green, "the handover", func(result *engine.Result, err error) bool {
				if r.check(err); r.serving() < 2 {
					t.Fatalf("only %d pods are serving after %+v", r.serving(), result.Nodes)
				}
				if r.value("old") == "" && len(r.pods(client.MatchingLabels{"track": "blue"})) > 0 {
					t.Fatal("the old pods have lost their ConfigMap")
				}
				return result.Done
			})
			if old := r.pods(client.MatchingLabels{"track": "blue"}); len(old) > 0 || r.value("old") != "" {
				t.Errorf("done, with %d old pods and their ConfigMap holding %q", len(old), r.value("old"))
			}
			r.sent()
			for range 8 {
				r.converge(e, green)
			}
			if written := r.written(); len(written) > 0 {
				t.Errorf("converged passes wrote %v", written)
			}
		})
	}
}
