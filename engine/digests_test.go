package engine_test

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/engine/offline"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/testkit"
)

// These digests are stored in clusters and saved plans, so the values below never change: another
// would restart pods, run a migration again, or refuse a reviewed plan. Some cover a UID, which a
// real server would choose anew, so the cluster is the offline one.
func TestTheDigestsOfFormat1StayTheSame(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	secret, settings := testkit.Secret("s", "not-a-real-secret"), testkit.ConfigMap("x", "1")
	secret.Namespace, secret.UID = "pinned", "the-secret"
	settings.Namespace, settings.UID = "pinned", "the-settings"
	web := testkit.Deployment("web", oldLabels, "app:1", 1)
	web.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "s"}}}}

	g := graph.New("app", graph.Namespace("pinned"))
	g.AddRef(testkit.Secret("s", ""))
	g.Add(web, graph.RollOnChange())
	g.Add(testkit.ConfigMap("x", "2"), graph.On(hooks.BeforeChange, hooks.Job(testkit.Job("node", "app:1"))))
	release := g.Group("release", graph.On(hooks.BeforeChange, hooks.Job(testkit.Job("group", "app:1"))))
	g.Add(testkit.ConfigMap("y", "1"), graph.In(release))
	c, err := offline.NewClient(g, secret, settings)
	must(err)
	eng, err := engine.New(c, defaults)
	must(err)

	plan, err := eng.Plan(t.Context(), g)
	must(err)
	got := map[string]string{
		"the basis of a create":  testkit.ChangeOf(t, plan, "ConfigMap", "y").Basis,
		"the basis of an update": testkit.ChangeOf(t, plan, "ConfigMap", "x").Basis,
	}
	_, err = eng.Reconcile(t.Context(), g)
	must(err)
	// A Job's name also covers the random token of its change, so the run is resumed with a known one.
	var stored corev1.ConfigMap
	must(c.Get(t.Context(), client.ObjectKey{Namespace: "pinned", Name: "stateengine.app"}, &stored))
	stored.Data["inventory.json"] = regexp.MustCompile(`"token":"\w+"`).ReplaceAllString(stored.Data["inventory.json"], `"token":"known"`)
	must(c.Update(t.Context(), &stored))
	for range 2 { // One pass removes the first Jobs, and the next starts the new ones.
		_, err = eng.Reconcile(t.Context(), g)
		must(err)
	}
	_, got["the changes under way"], _ = strings.Cut(stored.Data["inventory.json"], `"changes":`)

	var workloads appsv1.DeploymentList
	must(c.List(t.Context(), &workloads))
	for _, workload := range workloads.Items {
		got["the config of "+workload.Name] = workload.Spec.Template.Annotations["stateengine.dev/config"]
	}
	var jobs batchv1.JobList
	must(c.List(t.Context(), &jobs))
	for _, job := range jobs.Items {
		got["the hook of Job "+job.Name] = job.Labels["stateengine.dev/hook"]
	}

	want := map[string]string{
		"the basis of a create":  "113ef106588dd56a",
		"the basis of an update": "dd1c178b052bf795",
		"the config of web":      "d70bd6588e47b34e",

		"the hook of Job group-74728995c1": "45a7a65114c45752",
		"the hook of Job node-2ba76b5c1d":  "d9a11b7b5673a35c",

		"the changes under way": `{"ConfigMap/pinned/x":{"token":"known","target":"07c796fe9edefbe6"},` +
			`"group/release":{"token":"known","target":"f5ef0e5e47d1c513","install":true}}}`,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}
