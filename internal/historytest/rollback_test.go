package historytest

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

// release is manifests with a Service, a Deployment whose selector has the version in it, a migration, and rollback hooks.
func release(version string) string {
	job := func(name, annotations string) string {
		return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {%s}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: '%[1]s:%[3]s'}]}}}}\n---\n", name, annotations, version)
	}
	return job("migrate", "helm.sh/hook: 'pre-install,pre-upgrade'") + job("undo", "helm.sh/hook: post-rollback") + job("backup", "helm.sh/hook: pre-delete") + job("seed", "") +
		strings.ReplaceAll(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: VERSION}, ports: [{port: 80}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: VERSION}}
  template: {metadata: {labels: {app: VERSION}}, spec: {containers: [{name: c, image: "app:VERSION"}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: only-VERSION}}
---
`, "VERSION", version)
}

// watchingJobs notes the image of each Job that a run creates.
func (s scenario) watchingJobs(images *[]string) func(http.RoundTripper) http.RoundTripper {
	var mu sync.Mutex
	return func(next http.RoundTripper) http.RoundTripper {
		return testkit.Transport(func(r *http.Request) (*http.Response, error) {
			if request := testkit.RequestOf(r); request.Write && strings.Contains(request.Path, "/jobs") && r.GetBody != nil {
				body, _ := r.GetBody() // It is in memory.
				text, _ := io.ReadAll(body)
				mu.Lock()
				*images = append(*images, regexp.MustCompile(`(migrate|undo|backup|seed):v\d`).FindAllString(string(text), 1)...)
				mu.Unlock()
			}
			return next.RoundTrip(r)
		})
	}
}

func TestARollbackCrossesASelectorChangeAndRunsNoMigration(t *testing.T) {
	s := newScenario(t)
	s.Apply(s.load(release("v1")), recording)
	s.Apply(s.load(release("v2")), recreating)

	plan, err := s.Engine(recording).PlanRollback(t.Context(), s.Graph(), 0)
	s.Must(err)
	if web := testkit.ChangeOf(t, plan, "Deployment", "web"); plan.RollbackTo != 1 || web.Handover == nil || web.Handover.Kind != resource.Overlap {
		t.Errorf("the plan goes to %d with %+v", plan.RollbackTo, web)
	}
	var images []string
	_, err = s.Engine(recording, s.watchingJobs(&images)).Rollback(t.Context(), s.Graph(), 0)
	s.Must(err)
	if !slices.Equal(slices.Compact(images), []string{"undo:v1"}) {
		t.Errorf("it ran %v", images)
	}
	if s.Live(testkit.ConfigMap("only-v1", "")) == nil || s.Live(testkit.ConfigMap("only-v2", "")) != nil {
		t.Error("it did not restore the pruned object, or did not remove the added one")
	}
	s.wantNoChanges(s.load(release("v1")))
	s.wantHistory("1 good, 2 good, 3 good")

	// The way forward is open too, and the delete hooks are those of the revision.
	s.rollback(0)
	s.wantNoChanges(s.load(release("v2")))
	s.rollback(3)
	images = nil
	_, err = s.Engine(recording, s.watchingJobs(&images)).Destroy(t.Context(), s.Graph())
	s.Must(err)
	if !slices.Equal(slices.Compact(images), []string{"backup:v1"}) {
		t.Errorf("the destroy ran %v", images)
	}
}

func TestARollbackLeavesDataAsItIs(t *testing.T) {
	s := newScenario(t)
	version := func(size, password string, more ...client.Object) *graph.Graph {
		claim := testkit.Claim("data", "1Gi")
		claim.Labels = testkit.Labels{"size": size}
		g := s.Graph(claim)
		g.Add(testkit.Secret("password", password), graph.State(resource.CreateOnly))
		for _, obj := range more {
			g.Add(obj, graph.State(resource.CreateOnly), graph.AllowDataLoss())
		}
		return g
	}
	s.Apply(version("small", "first1"), recording)
	s.Apply(version("large", "second", testkit.Claim("added", "1Gi"), testkit.Secret("token", "hunter22")), recording)
	result := s.rollback(0)
	if result.Changed() {
		t.Errorf("it changed something: %+v", result.Nodes)
	}
	plan, err := s.Engine(recording).PlanRollback(t.Context(), s.Graph(), 1)
	s.Must(err)
	for _, change := range plan.Changes {
		s.WantWords(change.Reason, "a rollback leaves")
	}
}

func TestARollbackRecreatesOnlyWhatTheUndoneRunsMade(t *testing.T) {
	s := newScenario(t)
	s.Apply(s.settings("1"), recording)
	s.Apply(s.settings("2"), recording)
	s.Patch(testkit.ConfigMap("settings", ""), `{"immutable":true}`)
	if _, err := s.Engine(recording).Rollback(t.Context(), s.Graph(), 0); !errors.Is(err, engine.ErrImmutable) {
		t.Errorf("got %v", err)
	}
}

const gated = `apiVersion: stateengine.dev/v1
kind: Graph
spec:
  vars: {token: "", state: "", wanted: up}
  sensitiveVars: [token]
  nodes:
    - id: login
      object: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {k: "${{ 'pw-' + vars.state + '-of-the-db' }}"}}
    - id: settings
      readyWhen: live.data.k == vars.wanted
      timeout: 2s
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings}
        data: {k: "${{ vars.state }}", url: "${{ 'https://' + vars.token }}", copy: "${{ nodes.login.data.k + 'x' }}"}
`

func TestARollbackKeepsReadyWhenAndHidesWhatWasSecret(t *testing.T) {
	s := newScenario(t)
	s.Fail(s.load(gated, "state=down", "token=first-token"), recording)
	s.Apply(s.load(gated, "state=up", "token=second-token"), recording)
	plan, err := s.Engine(recording).PlanRollback(t.Context(), s.Graph(), 1)
	s.Must(err)
	revision, err := s.Engine(recording).Revision(t.Context(), s.Graph(), 2)
	s.Must(err)
	shown := fmt.Sprint(plan, revision, s.List("v1", "ConfigMap", client.HasLabels{"applyset.kubernetes.io/id"}))
	for _, u := range s.storedSecrets() {
		shown += fmt.Sprint(u.GetAnnotations())
	}
	for _, secret := range []string{"first-token", "second-token", "of-the-db", base64.StdEncoding.EncodeToString([]byte("pw-down-of-the-db"))[:16]} {
		if strings.Contains(shown, secret) {
			t.Errorf("%s is in: %s", secret, shown)
		}
	}
	_, err = s.Engine(recording).Rollback(t.Context(), s.Graph(), 1)
	s.WantWords(fmt.Sprint(err), "readyWhen")
	s.rollback(0)
	s.wantNoChanges(s.load(gated, "state=up", "token=second-token"))
}

func TestARollbackLetsGoOfAnAdoptedObjectUntilTheGraphWantsItAgain(t *testing.T) {
	s, theirs := newScenario(t), testkit.ConfigMap("theirs", "v")
	s.Apply(s.settings("1"), recording)
	s.Create(theirs.DeepCopy())
	adopting := s.settings("2")
	adopting.Add(theirs)
	s.Apply(adopting, engine.Options{History: 10, Adopt: true})

	s.rollback(1)
	s.wantNoChanges(s.settings("1"))
	s.rollback(2)
	if change := testkit.ChangeOf(t, s.Plan(s.settings("1"), recording), "ConfigMap", "theirs"); change.Action != engine.Delete {
		t.Errorf("it is not a member again: %+v", change)
	}
}

func TestARollbackPrunesWhatTheRevisionHadAsAbsent(t *testing.T) {
	s, old := newScenario(t), testkit.ConfigMap("old", "v")
	version := func(value string, state resource.State) *graph.Graph {
		g := s.Graph()
		g.Add(testkit.ConfigMap("settings", value), graph.DependsOn(g.Add(old, graph.State(state))))
		return g
	}
	s.Apply(version("1", resource.Absent), recording)
	s.Apply(version("2", resource.Present), recording)
	s.rollback(1)
	s.wantNoChanges(version("1", resource.Absent))
}
