package operator_test

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/operator"
)

func TestANodeIsStalledPastItsTimeoutAndRecovers(t *testing.T) {
	r := newRig(t)
	version := func(image string, timeout time.Duration) nodes {
		return func(g *graph.Graph) {
			g.Add(r.deployment(image, "blue"), graph.ID("web"), graph.Timeout(timeout))
			g.Add(r.configMap("config", "wanted"))
		}
	}
	e := r.newEngine(cache.Options{}, engine.Options{})
	result, err := r.pass(e, version("never-ready", time.Hour))
	if err != nil || phaseOf(result, "web") != engine.Waiting || result.Requeue.RequeueAfter <= 0 {
		t.Fatalf("within the timeout: %+v, %v", result, err)
	}

	impatient := version("never-ready", time.Second)
	var conditions []metav1.Condition
	stalled := func(result *engine.Result, err error) bool {
		r.check(err)
		operator.SetConditions(&conditions, 1, result, err)
		return meta.IsStatusConditionTrue(conditions, operator.Stalled)
	}
	if result = r.until(e, impatient, "Stalled", stalled); result.Requeue.RequeueAfter <= 0 {
		t.Error("a stalled graph does not ask for another pass")
	}
	restarted := r.newEngine(cache.Options{}, engine.Options{})
	if !stalled(r.pass(restarted, impatient)) {
		t.Errorf("a restart reset the timeout: %+v", conditions)
	}
	r.patch(r.configMap("config", ""), `{"data":{"key":"drifted"}}`)
	r.until(restarted, impatient, "a repair while stalled", func(*engine.Result, error) bool { return r.value("config") == "wanted" })

	if stalled(r.pass(restarted, version("web:1", time.Hour))) {
		t.Errorf("still stalled after a change: %+v", conditions)
	}
	r.converge(restarted, version("web:1", time.Hour))
}

func TestARefusalHoldsBackOnlyTheChangesConnectedToIt(t *testing.T) {
	r := newRig(t)
	version := func(track, value string) nodes {
		return func(g *graph.Graph) {
			g.Add(r.configMap("config", value))
			g.Add(r.configMap("steady", "wanted"))
			g.Add(r.deployment("web:1", track, "config", "steady"), graph.ID("web"))
			g.Add(r.service(track))
			g.Add(r.configMap("unrelated", value))
		}
	}
	e := r.newEngine(cache.Options{}, engine.Options{})
	r.converge(e, version("blue", "1"))
	r.patch(r.configMap("steady", ""), `{"data":{"key":"drifted"}}`)

	r.until(e, version("green", "2"), "the unrelated change and the repair", func(result *engine.Result, err error) bool {
		if err == nil || phaseOf(result, "web") != engine.Failed {
			t.Fatalf("a new selector was not refused: %+v, %v", result.Nodes, err)
		}
		return r.value("unrelated") == "2" && r.value("steady") == "wanted"
	})
	if r.value("config") != "1" || r.serving() != 2 {
		t.Errorf("the workload's ConfigMap holds %q, and %d pods are serving", r.value("config"), r.serving())
	}
}

func TestAJobHookRunsOncePerChangeAcrossPassesAndRestarts(t *testing.T) {
	r := newRig(t)
	// The Job is suspended, so that the test decides when it runs.
	version := func(value, image string) nodes {
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "migrate"}, Spec: batchv1.JobSpec{
			Suspend: new(true), BackoffLimit: new(int32(0)),
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "migrate", Image: image}},
			}},
		}}
		return func(g *graph.Graph) {
			g.Add(r.configMap("schema", value), graph.On(hooks.BeforeChange, hooks.Job(job)))
		}
	}
	restart := func() *operator.Engine { return r.newEngine(cache.Options{}, engine.Options{}) }
	jobs := func() []batchv1.Job {
		var list batchv1.JobList
		r.check(r.admin.List(t.Context(), &list, client.InNamespace(r.namespace)))
		return list.Items
	}
	// runJob waits for a new Job, lets a restarted engine find it, and lets it run.
	var last batchv1.Job
	runJob := func(e *operator.Engine, add nodes, before string) *operator.Engine {
		t.Helper()
		r.until(e, add, "a new Job", func(*engine.Result, error) bool { now := jobs(); return len(now) == 1 && now[0].UID != last.UID })
		last, e = jobs()[0], restart()
		for range 3 {
			result, err := r.pass(e, add)
			if now := jobs(); err != nil || result.Done || result.Requeue.RequeueAfter <= 0 || r.value("schema") != before || len(now) != 1 || now[0].UID != last.UID {
				t.Fatalf("while the Job has not run: %+v, %v, %d Jobs, and the value %q", result, err, len(now), r.value("schema"))
			}
		}
		r.patch(&last, `{"spec":{"suspend":false}}`)
		return e
	}
	failed := func(_ *engine.Result, err error) bool { return err != nil }

	e := runJob(restart(), version("1", "migrate"), "")
	r.converge(e, version("1", "migrate"))
	r.patch(r.configMap("schema", ""), `{"data":{"key":"drifted"}}`)
	r.converge(restart(), version("1", "migrate"))
	if now := jobs(); r.value("schema") != "1" || len(now) != 1 || now[0].UID != last.UID {
		t.Fatalf("the repair of drift left the value %q and the Jobs %+v", r.value("schema"), now)
	}

	e = runJob(restart(), version("2", "crash"), "1")
	r.until(e, version("2", "crash"), "the Job's failure", failed)
	if !failed(r.pass(restart(), version("2", "crash"))) || jobs()[0].UID != last.UID {
		t.Fatal("a restart ran the failed Job again")
	}
	r.check(r.admin.Delete(t.Context(), &last, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	e = runJob(e, version("2", "crash"), "1")
	r.until(e, version("2", "crash"), "the Job's second failure", failed)
	e = runJob(e, version("2", "migrate"), "1")
	r.converge(e, version("2", "migrate"))

	// Going back is a change too, for which the first success does not pass.
	e = runJob(e, version("1", "migrate"), "2")
	r.converge(e, version("1", "migrate"))
	r.tearDown(e, version("1", "migrate"))
	if now := jobs(); len(now) > 0 {
		t.Errorf("the teardown left the Job %s", now[0].Name)
	}
}
