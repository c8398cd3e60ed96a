package operator_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
	"github.com/stateengine/stateengine/steps"
)

func TestAStepIsFinalizedAfterTheInventoryWasLost(t *testing.T) {
	off := graph.When(func(graph.Values) (bool, error) { return false, nil })
	cases := map[string]struct {
		option   graph.Option
		teardown bool
	}{
		"in a teardown":         {graph.State(resource.Present), true},
		"absent":                {graph.State(resource.Absent), false},
		"absent, in a teardown": {graph.State(resource.Absent), true},
		"switched off":          {off, false},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			t.Parallel()
			r := newRig(t)
			var finalized []string
			r.restartUntil(func(g *graph.Graph) { g.Step("login", credential{&finalized}) })
			r.loseInventory()
			if c.teardown {
				r.check(r.admin.Delete(t.Context(), r.owner))
			}
			r.restartUntil(func(g *graph.Graph) { g.Step("login", credential{&finalized}, c.option) })
			var secrets corev1.SecretList
			r.check(r.admin.List(t.Context(), &secrets, client.InNamespace(r.namespace)))
			table.Equal(t, "what was finalized", finalized, []string{"a-long-token"})
			table.Equal(t, "the Secrets", len(secrets.Items), 0)
		})
	}
}

func TestAStepThatIsLeftOutAfterTheInventoryWasLostIsReportedAndHoldsNothing(t *testing.T) {
	cases := map[string]struct{ passBetween, withNamespace bool }{
		"owner": {}, "a pass, then the owner": {true, false}, "namespace": {false, true}, "a pass, then the namespace": {true, true},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			t.Parallel()
			r := newRig(t)
			r.restartUntil(func(g *graph.Graph) { g.Step("login", credential{}) })
			r.loseInventory()
			without := func(g *graph.Graph) { g.Add(r.configMap("a", "a")) }
			wantReported := func() {
				t.Helper()
				result, err := r.restarting(without)
				r.check(err)
				if !slices.ContainsFunc(result.Nodes, func(n engine.NodeResult) bool { return n.Object.Name == "login" && n.Action == engine.Keep }) {
					t.Errorf("the step is not reported: %+v", result.Nodes)
				}
			}
			if c.passBetween {
				wantReported()
			}
			if c.withNamespace {
				r.deleteNamespace()
				r.eventually("the members are gone", func() bool { return r.value("a") == "" })
			} else {
				r.check(r.admin.Delete(t.Context(), r.owner))
			}
			wantReported()
			r.restartUntil(without, func() bool { return !r.has(r.owner) })
			var secrets corev1.SecretList
			r.check(r.admin.List(t.Context(), &secrets, client.InNamespace(r.namespace)))
			if !c.withNamespace && len(secrets.Items) != 1 || len(secrets.Items) > 0 && len(secrets.Items[0].Finalizers) > 0 {
				t.Errorf("want the Secret to stay unless its namespace goes, with no finalizer, got %v", secrets.Items)
			}
		})
	}
}

func TestANewOwnerFindsTheSensitiveOutputsWithoutTheInventory(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var finalized []string
	add := func(g *graph.Graph) { g.Step("login", credential{&finalized}) }
	r.restartUntil(add)
	r.check(r.admin.Delete(t.Context(), r.owner, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	r.restartUntil(add, func() bool { return !r.has(r.owner) })
	r.loseInventory()
	r.owner.ObjectMeta = r.named(r.owner.Name)
	r.check(r.admin.Create(t.Context(), r.owner))
	r.restartUntil(func(g *graph.Graph) {
		g.Step("login", credential{&finalized}, graph.State(resource.Absent))
		g.Step("never-ran", credential{&finalized}, graph.State(resource.Absent))
	})
	table.Equal(t, "what was finalized", finalized, []string{"a-long-token"})
}

func TestAPasswordWhoseUsersAreForgottenStaysWhileAClaimDoes(t *testing.T) {
	for name, hasClaim := range map[string]bool{"with a PVC": true, "with none": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			add := func(g *graph.Graph) {
				g.Add(&corev1.Secret{ObjectMeta: r.named("password")}, graph.Generate("key", nil))
			}
			r.restartUntil(add)
			if hasClaim {
				claim := testkit.Claim("data-db-0", "1Gi")
				claim.Namespace = r.namespace
				r.check(r.admin.Create(t.Context(), claim))
			}
			r.loseInventory()
			r.restartUntil(add)
			r.check(r.admin.Delete(t.Context(), r.owner))
			r.restartUntil(add, func() bool { return !r.has(r.owner) })
			table.Equal(t, "the password stays", r.has(&corev1.Secret{ObjectMeta: r.named("password")}), hasClaim)
		})
	}
}

func TestThePVCOfAnotherGraphDoesNotKeepAPassword(t *testing.T) {
	for name, destroyed := range map[string]bool{"its StatefulSet runs": false, "it is destroyed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			password := func(g *graph.Graph, name string) {
				g.Add(&corev1.Secret{ObjectMeta: r.named(name)}, graph.Generate("key", nil))
			}
			set := testkit.StatefulSet("db", testkit.Labels{"app": "db"}, "db:1", 1)
			set.Spec.Template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "theirs"}}
			other := graph.New("other", graph.Namespace(r.namespace))
			other.Add(set)
			password(other, "theirs")
			e, err := engine.New(r.admin, engine.Options{})
			r.check(err)
			_, err = e.Apply(t.Context(), other)
			r.check(err)
			if destroyed {
				_, err = e.Destroy(t.Context(), other)
				r.check(err)
			}
			var claims corev1.PersistentVolumeClaimList
			r.check(r.admin.List(t.Context(), &claims, client.InNamespace(r.namespace)))
			table.Equal(t, "the PVCs", len(claims.Items), 1)

			add := func(g *graph.Graph) { password(g, "password") }
			r.restartUntil(add)
			r.loseInventory()
			r.check(r.admin.Delete(t.Context(), r.owner))
			r.restartUntil(add, func() bool { return !r.has(r.owner) })
			table.Equal(t, "the password stays", r.has(&corev1.Secret{ObjectMeta: r.named("password")}), false)
		})
	}
}

func TestAnInventoryThatOnlyItsFinalizerHeldOutlastsAnOrphaning(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	made := 0
	add := func(g *graph.Graph) { g.Step("register", counter{&made}) }
	r.restartUntil(add)
	r.check(r.admin.Delete(t.Context(), r.configMap("stateengine.app", "")))
	r.orphan()
	r.restartUntil(add, func() bool { return !r.has(r.owner) })
	r.owner.ObjectMeta = r.named(r.owner.Name)
	r.check(r.admin.Create(t.Context(), r.owner))
	r.restartUntil(add)
	table.Equal(t, "the registrations", made, 1)
}

func TestATeardownWithoutInventoryOrWorkloadDeletesTheDetachedPods(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	version := func(image, track string) nodes {
		return func(g *graph.Graph) { g.Add(r.deployment(image, track), graph.State(resource.RecreateAware)) }
	}
	broken := version("never-ready", "new")
	r.restartUntil(version("app:1", "old"))
	r.restartUntil(broken, func() bool { return len(r.pods(client.MatchingLabels{"track": "new"})) > 0 })
	r.loseInventory()
	r.check(r.admin.Delete(t.Context(), r.owner, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	r.eventually("Kubernetes has collected the Deployment", func() bool { return !r.has(r.deployment("", "")) })
	r.restartUntil(broken, func() bool { return !r.has(r.owner) })
	table.Equal(t, "the old pods", len(r.pods(client.MatchingLabels{"track": "old"})), 0)
}

// outage is a step whose calls fail while down is set.
type outage struct{ down *bool }

func (o outage) Ensure(context.Context, steps.Call) (steps.Result, error) {
	if *o.down {
		return steps.Result{}, errors.New("the other system is down")
	}
	return steps.Result{}, nil
}

func (outage) Finalize(context.Context, steps.Call) (steps.Result, error) { return steps.Result{}, nil }

func TestAMemberThatNoPassHasReachedSinceTheInventoryWasLostGetsItsDeleteHook(t *testing.T) {
	foreground := func(r *rig) {
		owner := r.owner.DeepCopy()
		r.check(r.admin.Delete(r.Context(), owner, client.PropagationPolicy(metav1.DeletePropagationForeground)))
		r.eventually("the garbage collector is done", func() bool { return r.has(owner) && len(owner.Finalizers) == 1 })
	}
	cases := map[string]struct {
		inTeardown bool
		delete     func(*rig)
		wantLive   bool
	}{
		"in the foreground":                     {false, foreground, true},
		"in the foreground, as a second delete": {true, foreground, true},
		"with its namespace": {false, func(r *rig) {
			r.deleteNamespace()
			r.eventually("the member is gone", func() bool { return r.value("a") == "" })
		}, false},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			testkit.SampleOf(t, cases, name)
			t.Parallel()
			r := newRig(t)
			var sawLive []bool
			down := false
			backup := hooks.Func(func(_ context.Context, call hooks.Call) (hooks.Result, error) {
				if down {
					return hooks.Result{}, errors.New("the other system is down")
				}
				sawLive = append(sawLive, call.Live != nil)
				return hooks.Result{}, nil
			})
			add := func(g *graph.Graph) {
				g.Add(r.configMap("a", "a"), graph.DependsOn(g.Step("register", outage{&down})), graph.On(hooks.BeforeDelete, backup))
			}
			r.restartUntil(add)
			r.loseInventory()
			if c.inTeardown {
				r.check(r.admin.Delete(t.Context(), r.owner))
			}
			down = true
			if _, err := r.restarting(add); err == nil {
				t.Fatal("the pass has succeeded")
			}
			c.delete(r)
			down = false
			r.restartUntil(add, func() bool { return !r.has(r.owner) })
			table.Equal(t, "whether each call of the hook saw the member", sawLive, []bool{c.wantLive})
		})
	}
}
