package engine_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

// hookLog records calls of hooks.
type hookLog struct {
	mu    sync.Mutex
	calls []string
}

func (l *hookLog) add(call string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, call)
}

func (l *hookLog) Run(_ context.Context, call hooks.Call) (hooks.Result, error) {
	l.add(string(call.Point))
	return hooks.Result{}, nil
}

func (l *hookLog) on(points ...hooks.Point) (options []graph.Option) {
	for _, point := range points {
		options = append(options, graph.On(point, l))
	}
	return options
}

// take returns the calls since the last take. The pure hooks run in every step,
// so they count only at their first call.
func (l *hookLog) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var calls []string
	for _, call := range l.calls {
		if pure := call == "mutate" || strings.HasPrefix(call, "should"); !pure || !slices.Contains(calls, call) {
			calls = append(calls, call)
		}
	}
	l.calls = nil
	return strings.Join(calls, " ")
}

func (l *hookLog) want(t *testing.T, when, calls string) {
	t.Helper()
	if got := l.take(); got != calls {
		t.Errorf("%s:\n got %q\nwant %q", when, got, calls)
	}
}

var everyPoint = []hooks.Point{
	hooks.Mutate, hooks.BeforeChange, hooks.AfterChange,
	hooks.ShouldCreate, hooks.BeforeCreate, hooks.AfterCreate, hooks.ShouldUpdate, hooks.BeforeUpdate, hooks.AfterUpdate,
	hooks.ShouldRecreate, hooks.BeforeRecreate, hooks.AfterRecreate, hooks.ShouldDelete, hooks.BeforeDelete, hooks.AfterDelete,
}

func answer(result hooks.Result, err error) hooks.Hook {
	return hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) { return result, err })
}

func TestHooksRunInOrderThroughAnObjectsLife(t *testing.T) {
	e := testkit.New(t)
	var log hookLog
	web := func(labels testkit.Labels, image string, options ...graph.Option) *graph.Graph {
		return single(e, testkit.Deployment("web", labels, image, 1), append(log.on(everyPoint...), options...)...)
	}
	plan := e.Plan(web(oldLabels, "app:1"), recreating)
	log.want(t, "plan", "mutate shouldCreate")
	if got := fmt.Sprint(plan.Changes[1].Hooks); got != "[beforeChange hook beforeCreate hook afterCreate hook afterChange hook]" {
		t.Errorf("the plan lists %s", got)
	}
	for _, c := range []struct {
		when, calls string
		first       func()
		graph       *graph.Graph
	}{
		{"create", "mutate shouldCreate beforeChange beforeCreate afterCreate afterChange", nil, web(oldLabels, "app:1")},
		{"in sync", "mutate", nil, web(oldLabels, "app:1")},
		{"update", "mutate shouldUpdate beforeChange beforeUpdate afterUpdate afterChange", nil, web(oldLabels, "app:2")},
		{"drift", "mutate shouldUpdate beforeUpdate afterUpdate", func() {
			e.Patch(testkit.Deployment("web", nil, "", 0), `{"spec":{"replicas":2}}`)
		}, web(oldLabels, "app:2")},
		{"loss", "mutate shouldCreate beforeCreate afterCreate", func() {
			e.Must(e.Client.Delete(t.Context(), e.Live(testkit.Deployment("web", nil, "", 0))))
		}, web(oldLabels, "app:2")},
		{"recreate", "mutate shouldRecreate beforeChange beforeRecreate afterRecreate afterChange", nil, web(newLabels, "app:2")},
		{"delete", "shouldDelete beforeDelete afterDelete", nil, web(newLabels, "app:2", graph.State(resource.Absent))},
	} {
		if c.first != nil {
			c.first()
		}
		e.Converge(c.graph, recreating)
		log.want(t, c.when, c.calls)
	}
}

func TestBeforeSeesTheOldObjectAndAfterTheReadyOneInTheRegisteredType(t *testing.T) {
	e := testkit.New(t)
	var log hookLog
	look := hooks.Typed(func(_ context.Context, _ client.Client, live, desired *appsv1.Deployment) (hooks.Result, error) {
		if live == nil {
			log.add("none")
		} else {
			log.add(fmt.Sprintf("%d/%d->%d", live.Status.ReadyReplicas, *live.Spec.Replicas, *desired.Spec.Replicas))
		}
		return hooks.Result{}, nil
	})
	for size := range int32(2) {
		g := e.Graph()
		web := g.Add(testkit.Deployment("web", oldLabels, "app", size+1), graph.On(hooks.BeforeChange, look), graph.On(hooks.AfterChange, look))
		g.Add(testkit.ConfigMap("x", fmt.Sprint(size)), graph.DependsOn(web), graph.On(hooks.BeforeChange, &log))
		e.Apply(g, defaults)
	}
	log.want(t, "two changes", "none 1/1->1 beforeChange 1/1->2 2/2->2 beforeChange")
}

func TestAVetoShowsInThePlanAndLeavesTheObject(t *testing.T) {
	e := testkit.New(t)
	e.Apply(single(e, frozen("1")), defaults)
	no := answer(hooks.Result{Veto: "not today"}, nil)
	g := single(e, frozen("2"), graph.State(resource.RecreateAware), graph.On(hooks.ShouldRecreate, no))
	expect(e, g, engine.None, "1")
	e.WantWords(e.Plan(g, defaults).Changes[1].Reason, "recreate vetoed: not today")
	expect(e, single(e, frozen("2"), graph.State(resource.Absent), graph.On(hooks.ShouldDelete, no)), engine.None, "1")
}

func TestPureHooksCannotWrite(t *testing.T) {
	e := testkit.New(t)
	e.Fail(single(e, frozen("1"), graph.On(hooks.ShouldCreate, hooks.Func(func(ctx context.Context, call hooks.Call) (hooks.Result, error) {
		return hooks.Result{}, call.Client.Create(ctx, call.Desired)
	}))), defaults, "nothing may be written")
	e.WantNoWrites()
}

func TestMutateCanAvertARecreateAndIsNoChange(t *testing.T) {
	e := testkit.New(t)
	var log hookLog
	version := func(value string) *graph.Graph {
		return single(e, frozen(value), graph.On(hooks.BeforeChange, &log), graph.On(hooks.Mutate,
			hooks.Typed(func(_ context.Context, _ client.Client, live, desired *corev1.ConfigMap) (hooks.Result, error) {
				if live != nil {
					desired.Data, desired.Labels = live.Data, testkit.Labels{"seen": "yes"}
				}
				return hooks.Result{}, nil
			})))
	}
	e.Apply(version("1"), defaults)
	e.Converge(version("1"), defaults)
	log.want(t, "following the live object", "beforeChange")
	expect(e, version("2"), engine.Update, "1")
}

func TestAnAfterHookIsOwedUntilItSucceedsAndNotYetIsAskedAgain(t *testing.T) {
	e := testkit.New(t)
	var log hookLog
	with := func(last hooks.Hook) *graph.Graph {
		return single(e, frozen("1"), graph.On(hooks.AfterCreate, &log, last))
	}
	broken := errors.New("broken")
	if _, err := e.Fail(with(answer(hooks.Result{}, broken)), defaults, "afterCreate hook: broken"); !errors.Is(err, broken) {
		t.Errorf("the cause is lost: %v", err)
	}
	e.Fail(with(hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) { panic("oops") })), defaults, "panic: oops")
	calls := 0
	patient := with(hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		if calls++; calls < 3 {
			return hooks.Result{NotYet: "warming up"}, nil
		}
		return hooks.Result{}, nil
	}))
	if !e.Plan(patient, defaults).HasChanges() {
		t.Error("the plan hides the owed hook")
	}
	if e.Converge(patient, defaults); calls != 3 {
		t.Errorf("the hook was called %d times", calls)
	}
	log.want(t, "the hook before it", "afterCreate")
}

func TestAfterUpdateCanAskToBeCalledInSync(t *testing.T) {
	e := testkit.New(t)
	var log hookLog
	for _, value := range []string{"1", "1", "2"} {
		e.Apply(single(e, testkit.ConfigMap("x", value), graph.On(hooks.AfterUpdate, hooks.EvenInSync(hooks.Func(
			func(_ context.Context, call hooks.Call) (hooks.Result, error) {
				log.add(fmt.Sprint(call.InSync))
				return hooks.Result{}, nil
			})))), defaults)
	}
	log.want(t, "create, in sync, update", "true false")
}

func TestUpdateOnlyIfOwnedStopsWhenTheReferenceIsRemoved(t *testing.T) {
	e := testkit.New(t)
	e.Create(testkit.ConfigMap("owner", "v"))
	version := func(value string) *graph.Graph {
		return single(e, ownedBy(testkit.ConfigMap("x", value), e.Live(testkit.ConfigMap("owner", ""))), graph.On(hooks.ShouldUpdate, hooks.UpdateOnlyIfOwned()))
	}
	e.Apply(version("1"), defaults)
	expect(e, version("2"), engine.Update, "2")
	e.Patch(frozen(""), `{"metadata":{"ownerReferences":null}}`)
	expect(e, version("3"), engine.None, "2")
}

func TestAnObjectWithDeleteHooksIsNotDeletedWithoutThem(t *testing.T) {
	e := testkit.New(t)
	var log hookLog
	hooked := single(e, frozen("1"), log.on(hooks.BeforeDelete, hooks.AfterDelete)...)
	e.Apply(hooked, defaults)
	expect(e, single(e, nil), engine.Keep, "1")
	e.Destroy(defaults)
	log.want(t, "without the hooks", "")
	_, err := e.Engine(defaults).Destroy(t.Context(), hooked)
	e.Must(err)
	log.want(t, "with the graph at hand", "beforeDelete afterDelete")

	e.Apply(hooked, defaults)
	e.Converge(single(e, nil), engine.Options{SkipHooks: true})
	if log.want(t, "skipped", ""); valueOf(e, "x") != "missing" {
		t.Error("it was kept")
	}
}

func jobsStarted(e *testkit.Env) (n int) {
	for _, write := range e.Requests.Writes() {
		if write.Method == http.MethodPost && strings.HasSuffix(write.Path, "/jobs") {
			n++
		}
	}
	return n
}

func TestAHookJobRunsOncePerChangeAndAgainAfterAFailure(t *testing.T) {
	e := testkit.New(t)
	version := func(value, image string) *graph.Graph {
		return single(e, testkit.ConfigMap("x", value), graph.On(hooks.BeforeChange, hooks.Job(testkit.Job("migrate", image))))
	}
	for i, c := range []struct {
		value string
		runs  int
	}{{"a", 1}, {"a", 0}, {"b", 1}, {"a", 1}} {
		if e.Apply(version(c.value, "app"), defaults); jobsStarted(e) != c.runs || len(e.List("batch/v1", "Job")) != 1 {
			t.Errorf("apply %d started %d Jobs, want %d", i, jobsStarted(e), c.runs)
		}
	}
	for range 2 {
		if e.Fail(version("c", "crash"), defaults, "beforeChange hook (Job migrate)", "exited with 1"); jobsStarted(e) != 1 || valueOf(e, "x") != "a" {
			t.Errorf("started %d Jobs, and the value is %q", jobsStarted(e), valueOf(e, "x"))
		}
	}
	// No container runs in the sandbox, so the log is made up on the way.
	_, err := e.Engine(defaults, func(next http.RoundTripper) http.RoundTripper {
		return testkit.Transport(func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/log") {
				return respond(r, http.StatusOK, "no such column\n"), nil
			}
			return next.RoundTrip(r)
		})
	}).Apply(t.Context(), version("c", "crash"))
	e.WantWords(fmt.Sprint(err), "exited with 1:\nno such column")
	e.Converge(version("c", "app"), defaults)
	e.Destroy(defaults)
	sandboxtest.Eventually(t, "nothing is left", func() (bool, string) {
		return len(e.List("batch/v1", "Job"))+len(e.List("v1", "Pod")) == 0, ""
	})
}

func TestAGroupsHooksRunOnceAroundAllItsMembersThroughAHandover(t *testing.T) {
	e := testkit.New(t)
	var log hookLog
	note := hooks.Func(func(_ context.Context, call hooks.Call) (hooks.Result, error) {
		web := e.Live(testkit.Deployment("web", nil, "", 0))
		log.add(fmt.Sprintf("%s(%t,%s,%s)", call.Point, call.Install, valueOf(e, "x"), object.PodLabels(web)["tier"]))
		return hooks.Result{}, nil
	})
	for _, labels := range []testkit.Labels{oldLabels, newLabels} {
		g := e.Graph()
		release := g.Group("release", graph.On(hooks.BeforeChange, note), graph.On(hooks.AfterChange, note))
		for _, obj := range []client.Object{testkit.ConfigMap("x", labels["tier"]), testkit.Service("web", labels), testkit.Deployment("web", labels, "app", 1)} {
			g.Add(obj, graph.In(release))
		}
		e.Converge(g, recreating)
	}
	log.want(t, "install and upgrade", "beforeChange(true,missing,) afterChange(true,front,front) beforeChange(false,front,front) afterChange(false,edge,edge)")
}

func TestAPlanOfOneMemberListsTheGroupsHookThatItsApplyRuns(t *testing.T) {
	e := testkit.New(t)
	var log hookLog
	version := func(value string) *graph.Graph {
		g := e.Graph()
		release := g.Group("release", log.on(hooks.BeforeChange, hooks.AfterChange)...)
		g.Add(testkit.ConfigMap("x", value), graph.In(release))
		g.Add(testkit.ConfigMap("y", value), graph.In(release))
		return g
	}
	e.Apply(version("1"), defaults)
	log.want(t, "the install", "beforeChange afterChange")
	only := engine.Options{Only: []string{"ConfigMap/x"}}
	if plan := e.Plan(version("2"), only).String(); !strings.Contains(plan, "run beforeChange") || strings.Contains(plan, "run afterChange") {
		t.Errorf("the plan is\n%s", plan)
	}
	e.WantWords(fmt.Sprint(e.Apply(version("2"), only).Nodes), "afterChange hooks of release wait")
	log.want(t, "one member", "beforeChange")
}

func TestAVetoShowsInTheResultAndInTheStatus(t *testing.T) {
	e := testkit.New(t)
	e.Apply(e.Graph(testkit.ConfigMap("x", "1")), defaults)
	g := single(e, testkit.ConfigMap("x", "2"), graph.On(hooks.ShouldUpdate, hooks.UpdateOnlyIfOwned()))
	e.WantWords(fmt.Sprint(e.Apply(g, defaults).Nodes[1].Warnings), "update vetoed")
	status, err := e.Engine(defaults).Status(t.Context(), g)
	e.Must(err)
	e.WantWords(status.Nodes[1].Message, "update vetoed")
}
