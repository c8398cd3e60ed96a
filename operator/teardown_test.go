package operator_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	sandboxtest.Eventually(r, what, func() (bool, string) { return holds(), "not yet" })
}

// restarting makes a pass with an engine that remembers nothing.
func (r *rig) restarting(add nodes) (*engine.Result, error) {
	r.Helper()
	e, err := engine.New(r.admin, engine.Options{})
	r.check(err)
	r.has(r.owner)
	g := graph.New("app", graph.Owner(r.owner))
	add(g)
	return e.Reconcile(r.Context(), g)
}

// restartUntil makes such passes until one is done, or if there is a condition, until that holds.
func (r *rig) restartUntil(add nodes, conditions ...func() bool) {
	r.Helper()
	sandboxtest.Eventually(r, "the passes", func() (bool, string) {
		result, err := r.restarting(add)
		r.check(err)
		return len(conditions) == 0 && result.Done || len(conditions) > 0 && conditions[0](), fmt.Sprintf("%+v", result.Nodes)
	})
}

// loseInventory deletes the inventory, in spite of its finalizer.
func (r *rig) loseInventory() {
	r.Helper()
	inventory := r.configMap("stateengine.app", "")
	r.patch(inventory, `{"metadata":{"finalizers":null}}`)
	r.check(r.admin.Delete(r.Context(), inventory))
}

func (r *rig) deleteNamespace() {
	r.Helper()
	r.check(r.admin.Delete(r.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.namespace}}))
	r.eventually("the owner is being deleted", func() bool { return r.has(r.owner) && r.owner.DeletionTimestamp != nil })
}

func TestDeleteHooksRunOnceAndInOrderHoweverTheOwnerGoes(t *testing.T) {
	cases := map[string]func(*rig){
		"background": func(r *rig) { r.check(r.admin.Delete(r.Context(), r.owner)) },
		"foreground": func(r *rig) {
			r.check(r.admin.Delete(r.Context(), r.owner, client.PropagationPolicy(metav1.DeletePropagationForeground)))
			r.eventually("the garbage collector is done", func() bool { return r.has(r.owner) && len(r.owner.Finalizers) == 1 })
		},
		"namespace": func(r *rig) {
			r.deleteNamespace()
			r.eventually("the members are gone", func() bool { return r.value("data")+r.value("registration") == "" })
		},
		"lost inventory": func(r *rig) {
			r.loseInventory()
			r.check(r.admin.Delete(r.Context(), r.owner))
		},
	}
	for how, remove := range cases {
		t.Run(how, func(t *testing.T) {
			testkit.SampleOf(t, cases, how)
			t.Parallel()
			r := newRig(t)
			var calls []string
			asked, backedUp := 0, false
			note := hooks.Func(func(_ context.Context, call hooks.Call) (hooks.Result, error) {
				if call.Node == "data" && !backedUp {
					asked++
					return hooks.Result{NotYet: "backing up"}, nil
				}
				calls = append(calls, fmt.Sprint(call.Node, " ", call.Point))
				return hooks.Result{}, nil
			})
			add := func(g *graph.Graph) {
				registration := g.Add(r.configMap("registration", "a"), graph.ID("registration"), graph.On(hooks.BeforeDelete, note), graph.On(hooks.AfterDelete, note))
				g.Add(r.configMap("data", "a"), graph.ID("data"), graph.DependsOn(registration), graph.On(hooks.BeforeDelete, note))
			}
			r.restartUntil(add)
			remove(r)
			r.restartUntil(add, func() bool { return asked >= 3 })
			if how != "namespace" && r.value("data")+r.value("registration") != "aa" {
				t.Error("a member was collected before the backup had finished")
			}
			backedUp = true
			r.restartUntil(add)
			table.Equal(t, "the calls", calls, []string{"data beforeDelete", "registration beforeDelete", "registration afterDelete"})
			r.eventually("all is gone", func() bool {
				return !r.has(r.owner) && r.value("data") == "" && !r.has(r.configMap("stateengine.app", ""))
			})
		})
	}
}

func TestATeardownWithoutItsRecordsStartsOneJob(t *testing.T) {
	for how, remove := range map[string]func(*rig){
		"lost inventory": func(r *rig) { r.check(r.admin.Delete(r.Context(), r.owner)) },
		"namespace":      (*rig).deleteNamespace,
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			job := testkit.Job("cleanup", "cleanup")
			job.Namespace = sandboxtest.Namespace(t, r.admin)
			add := func(g *graph.Graph) {
				g.Add(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: r.namespace}}, graph.On(hooks.BeforeDelete, hooks.Job(job)))
			}
			r.restartUntil(add)
			r.loseInventory()
			remove(r)
			started := map[string]bool{}
			r.restartUntil(add, func() bool {
				var jobs batchv1.JobList
				r.check(r.admin.List(t.Context(), &jobs, client.InNamespace(job.Namespace)))
				for _, job := range jobs.Items {
					started[string(job.UID)] = true
				}
				return !r.has(r.owner)
			})
			table.Equal(t, "the Jobs", len(started), 1)
		})
	}
}

func TestOrphaningDeletesNothing(t *testing.T) {
	for name, c := range map[string]struct{ controlled, hooked bool }{"plain": {true, false}, "with a hook": {true, true}, "with no controlled member": {}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			members := []client.Object{&corev1.Secret{ObjectMeta: r.named("password")}, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: r.namespace}}}
			if c.controlled {
				members = append(members, r.configMap("config", "a"))
			}
			add := func(g *graph.Graph) {
				for _, member := range members {
					n := g.Add(member, graph.State(resource.CreateOnly))
					if c.hooked {
						n.With(graph.On(hooks.BeforeDelete, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
							return hooks.Result{}, fmt.Errorf("%s is being deleted", member.GetName())
						})))
					}
				}
			}
			r.restartUntil(add)
			r.check(r.admin.Delete(t.Context(), r.owner, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
			r.eventually("the garbage collector is done", func() bool { return r.has(r.owner) && len(r.owner.Finalizers) == 1 })
			r.restartUntil(add, func() bool { return !r.has(r.owner) })
			for _, member := range members {
				if live := member.DeepCopyObject().(client.Object); !r.has(live) || len(live.GetOwnerReferences()) > 0 {
					t.Errorf("%s is gone, or has the owners %v", member.GetName(), live.GetOwnerReferences())
				}
			}
		})
	}
}

func TestAnInvalidGraphIsTornDownWithItsHooks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var calls atomic.Int32
	valid := func(g *graph.Graph) {
		g.Add(r.configMap("a", "a"), graph.On(hooks.BeforeDelete, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
			calls.Add(1)
			return hooks.Result{}, nil
		})))
	}
	r.restartUntil(valid)
	r.check(r.admin.Delete(t.Context(), r.owner))
	r.restartUntil(func(g *graph.Graph) {
		valid(g)
		g.Add(r.configMap("a", "twice"))
		g.Add(r.configMap("", "no name"), graph.State("unheard-of"))
		loop := g.Add(r.configMap("b", "b"))
		loop.With(graph.DependsOn(loop))
	})
	table.Equal(t, "the calls, the member and the owner", fmt.Sprint(calls.Load(), r.has(r.configMap("a", "")), r.has(r.owner)), "1 false false")
}

func TestAPassOverAnOwnerFromBeforeTheEndOfItsTeardownRunsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var mu sync.Mutex
	var tokens []string
	add := func(g *graph.Graph) {
		g.Add(r.configMap("a", "a"), graph.On(hooks.AfterDelete, hooks.Func(func(_ context.Context, call hooks.Call) (hooks.Result, error) {
			mu.Lock()
			defer mu.Unlock()
			tokens = append(tokens, call.Change)
			return hooks.Result{}, nil
		})))
	}
	e := r.newEngine(cache.Options{}, engine.Options{})
	r.converge(e, add)
	r.check(r.admin.Delete(t.Context(), r.owner))
	r.has(r.owner)
	stale := r.owner.DeepCopy()
	r.converge(e, add)
	g := graph.New("app", graph.Owner(stale))
	add(g)
	_, err := e.Reconcile(t.Context(), g)
	r.check(err)
	table.Equal(t, "the calls", len(slices.Clone(tokens)), 1)
}
