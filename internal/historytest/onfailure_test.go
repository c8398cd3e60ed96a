package historytest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func TestAFailedRunGoesBackUnderTheSameLock(t *testing.T) {
	s := newScenario(t)
	s.Apply(s.load(release("v1")), recording)
	broken := strings.ReplaceAll(release("v2"), "app:v2", "app:bad-name")
	result, _ := s.Fail(s.load(broken), atomic, "InvalidImageName", "rolled back to revision 1")
	leases := slices.DeleteFunc(s.Requests.All(), func(r testkit.Request) bool {
		return r.Method != http.MethodPost || !strings.HasSuffix(r.Path, "/leases")
	})
	if result.Rollback == nil || !result.Rollback.Done || len(leases) != 1 {
		t.Errorf("it took the lock %d times, and went back with %+v", len(leases), result.Rollback)
	}
	s.WantNothingDetached()
	s.wantNoChanges(s.load(release("v1")))
	s.wantHistory("1 good, 2 failed, 3 good")
}

func TestAFirstInstallThatFailsIsRemovedExceptForItsData(t *testing.T) {
	s := newScenario(t)
	g, data := s.failing("1"), testkit.Claim("data", "1Gi")
	g.Add(data, graph.AllowDataLoss())
	s.Fail(g, atomic, "failWhen", "removed")
	if s.Live(testkit.ConfigMap("added", "")) != nil || s.Live(data) == nil {
		t.Error("the ConfigMap is left, or the PVC is gone")
	}
}

func TestAFailedRunRemovesNothingThatWasThereBefore(t *testing.T) {
	for name, prepare := range map[string]func(scenario){
		"an adopted object":       func(s scenario) { s.Create(testkit.ConfigMap("settings", "0")) },
		"a graph with no history": func(s scenario) { s.Apply(s.settings("0"), engine.Options{}) },
	} {
		t.Run(name, func(t *testing.T) {
			s, opts := newScenario(t), atomic
			opts.Adopt = true
			prepare(s)
			if _, err := s.Fail(s.failing("1"), opts, "failWhen", "not rolled back"); !errors.Is(err, engine.ErrNoRevision) {
				t.Errorf("got %v", err)
			}
			s.wantSettings("1")
		})
	}
}

func TestGoingBackAfterAFailureUndoesOnlyWhatTheFailedRunsDid(t *testing.T) {
	s := newScenario(t)
	db := func(image string, replicas int32) *appsv1.StatefulSet {
		set := testkit.StatefulSet("db", testkit.Labels{"app": "db"}, image, replicas)
		set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenScaled: appsv1.DeletePersistentVolumeClaimRetentionPolicyType}
		return set
	}
	hotfix, adopted, earlier := testkit.ConfigMap("hotfix", "v"), testkit.Secret("adopted", "hunter22"), testkit.ConfigMap("earlier", "v")
	with := func(g *graph.Graph, objects ...client.Object) *graph.Graph {
		for _, obj := range objects {
			g.Add(obj)
		}
		return g
	}
	s.Apply(with(s.settings("1"), db("db:1", 1), testkit.ConfigMap("tuned", "1")), recording)
	partly := []client.Object{db("db:1", 2), testkit.ConfigMap("tuned", "2"), hotfix}
	s.Apply(with(s.settings("1"), partly...), engine.Options{History: 10, Only: []string{"StatefulSet/db", "ConfigMap/tuned", "ConfigMap/hotfix"}})
	s.Fail(with(s.failing("2"), append(partly, earlier)...), recording)

	s.Create(adopted)
	opts := atomic
	opts.Adopt = true
	s.Fail(with(s.failing("3"), db("db:2", 2), partly[1], hotfix, earlier, adopted), opts, "rolled back to revision 1")
	s.wantSettings("1")
	set := s.Live(db("", 0))
	if image := object.String(object.Containers(object.Template(set))[0], "image"); image != "db:1" || object.Size(set) != 2 {
		t.Errorf("the StatefulSet has %d replicas of %s", object.Size(set), image)
	}
	if s.Live(hotfix) == nil || s.Live(adopted) == nil || object.String(s.Live(partly[1]), "data", "k") != "2" {
		t.Error("it has undone what the failed runs did not do")
	}
	if s.Live(earlier) != nil || s.Live(testkit.ConfigMap("added", "")) != nil {
		t.Error("it has left what the failed runs created")
	}

	// A rollback by hand has a plan to read, and still deletes nothing that was adopted.
	s.rollback(1)
	if s.Live(hotfix) != nil || s.Live(adopted) == nil {
		t.Error("it has left the hotfix, or deleted the adopted Secret")
	}
}

func TestNoApplyPrunesAnObjectWhoseAdoptionWasUndone(t *testing.T) {
	for name, tc := range map[string]struct{ theirs, declared client.Object }{
		"a ConfigMap":                  {testkit.ConfigMap("theirs", "old"), testkit.ConfigMap("theirs", "new")},
		"a Secret that is overwritten": {testkit.Secret("theirs", "hunter22"), testkit.Secret("theirs", "declared1")},
	} {
		t.Run(name, func(t *testing.T) {
			s, opts := newScenario(t), atomic
			opts.Adopt = true
			s.Apply(s.settings("1"), recording)
			s.Create(tc.theirs)
			bad := s.failing("2")
			bad.Add(tc.declared)
			s.Fail(bad, opts, "rolled back to revision 1")

			s.Apply(s.settings("1"), recording)
			s.Destroy(recording)
			if s.Live(tc.theirs) == nil {
				t.Error("the object was deleted")
			}
		})
	}
}

func TestGoingBackRestoresAKeyThatAnAdoptionRemoved(t *testing.T) {
	s, opts, theirs := newScenario(t), atomic, testkit.Secret("theirs", "hunter22")
	opts.Adopt, theirs.Data = true, map[string][]byte{"extra": []byte("also-theirs")}
	s.Apply(s.settings("1"), recording)
	theirs.Namespace = s.Namespace
	s.Must(s.Client.Create(t.Context(), theirs.DeepCopy(), client.FieldOwner("kubectl-create")))
	before := object.Strings(s.Live(theirs), "data")

	bad := s.failing("2")
	bad.Add(testkit.Secret("theirs", "declared1"))
	s.Fail(bad, opts, "rolled back to revision 1")
	if after := object.Strings(s.Live(theirs), "data"); len(before) != 2 || !maps.Equal(after, before) {
		t.Errorf("the Secret has %v, and had %v", after, before)
	}
}

func TestGoingBackCreatesWhatOthersDeletedOnlyIfARestoredWorkloadUsesIt(t *testing.T) {
	s, retired, login := newScenario(t), testkit.ConfigMap("retired", "v"), testkit.Secret("login", "hunter22")
	web := testkit.Deployment("web", testkit.Labels{"app": "web"}, "app:1", 1)
	web.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "login"}}}}
	s.Apply(s.Graph(web, login, retired), recording)
	without := s.Graph()
	without.Add(retired, graph.State(resource.Absent))
	s.Apply(without, engine.Options{History: 10, Only: []string{"ConfigMap/retired"}})
	s.Must(s.Client.Delete(t.Context(), s.Live(login)))

	s.Fail(s.Graph(testkit.Deployment("web", testkit.Labels{"app": "web"}, "app:bad-name", 1)), atomic, "rolled back to revision 1")
	if s.Live(retired) != nil || s.Live(login) == nil {
		t.Error("the retired ConfigMap is back, or the Secret that the pods use is not")
	}
}

func TestGoingBackKeepsAHotfixWhoseNewLabelsNoServiceMinds(t *testing.T) {
	s, labels := newScenario(t), testkit.Labels{"app": "web"}
	version := func(tag string) *graph.Graph {
		web := testkit.Deployment("web", labels, "app:"+tag, 1)
		web.Spec.Template.Labels = testkit.Labels{"app": "web", "version": tag}
		return s.Graph(web, testkit.Service("web", labels))
	}
	s.Apply(version("1"), recording)
	s.Apply(version("2"), engine.Options{History: 10, Only: []string{"Deployment/web"}})
	s.Fail(version("bad-name"), atomic, "rolled back to revision 1")
	if got := object.PodLabels(s.Live(testkit.Deployment("web", labels, "", 1)))["version"]; got != "2" {
		t.Errorf("the pods have the version %s", got)
	}
}

func TestGoingBackRestoresWhatAPartialRunAdded(t *testing.T) {
	s, next := newScenario(t), testkit.Labels{"app": "next"}
	renamed := func(image string) *graph.Graph {
		web := testkit.Deployment("next", next, image, 1)
		web.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		return s.Graph(web, testkit.Service("web", next), testkit.ConfigMap("next", "v"))
	}
	s.Apply(s.Graph(testkit.Deployment("web", testkit.Labels{"app": "web"}, "app:1", 1), testkit.Service("web", testkit.Labels{"app": "web"})), recording)
	s.Apply(renamed("app:2"), engine.Options{History: 10, Only: []string{"Deployment/next", "Service/web", "ConfigMap/next"}})

	result, _ := s.Fail(renamed("app:bad-name"), atomic, "rolled back to revision 1:")
	s.WantWords(strings.Join(result.Rollback.Warnings, "\n"), "next is not in revision 1")
	web := s.Live(testkit.Deployment("next", next, "", 1))
	if image := object.String(object.Containers(object.Template(web))[0], "image"); image != "app:2" || !object.HasReadyPods(web) {
		t.Errorf("the Deployment that the Service selects has the image %s and the status %v", image, web.Object["status"])
	}
	// The new revision is what runs, so a rollback to it changes nothing.
	plan, err := s.Engine(recording).PlanRollback(t.Context(), s.Graph(), 4)
	s.Must(err)
	if plan.HasChanges() {
		t.Errorf("the plan has changes:\n%s", plan)
	}
}

func TestGoingBackAfterAFailureKeepsAHotfixInAnObjectThatTheRunChanged(t *testing.T) {
	secret := func(password, version string) client.Object {
		made := testkit.Secret("db", password)
		made.Labels = map[string]string{"version": version}
		return made
	}
	for name, hotfix := range map[string]func(scenario){
		"--only": func(s scenario) {
			s.Apply(s.Graph(secret("rotated22", "1")), engine.Options{History: 10, Only: []string{"Secret/db"}})
		},
		"a patch": func(s scenario) { s.Patch(secret("", ""), `{"stringData": {"k": "rotated22"}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			good, bad := s.settings("1"), s.failing("2")
			good.Add(secret("original1", "1"))
			bad.Add(secret("rotated22", "2"))
			s.Apply(good, recording)
			hotfix(s)
			before := s.Live(secret("", ""))

			result, _ := s.Fail(bad, atomic, "rolled back to revision 1")
			after := s.Live(before)
			if object.String(after, "data", "k") != object.String(before, "data", "k") || object.Label(after, "version") != "1" {
				t.Errorf("the Secret is not as it was before the failed run: %v", after)
			}
			s.WantWords(strings.Join(result.Rollback.Warnings, "\n"), "keeps the changes", "in data.k")
		})
	}
}

func TestGoingBackAfterAFailureKeepsARotatedPasswordThatIsNotInTheGraph(t *testing.T) {
	for _, point := range []hooks.Point{hooks.BeforeUpdate, hooks.AfterUpdate} {
		t.Run(string(point), func(t *testing.T) {
			s, secret := newScenario(t), testkit.Secret("db", "original1")
			s.Apply(s.Graph(secret), recording)
			s.Patch(secret.DeepCopy(), `{"stringData": {"k": "rotated22"}}`)
			before := s.Live(secret)

			bad := s.Graph()
			secret.Labels = map[string]string{"version": "2"}
			bad.Add(secret, graph.On(point, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
				return hooks.Result{}, errors.New("the release is bad")
			})))
			result, _ := s.Fail(bad, atomic, "rolled back to revision 1")
			if after := s.Live(secret); object.String(after, "data", "k") != object.String(before, "data", "k") || object.Label(after, "version") != "" {
				t.Errorf("the Secret is not as it was before the failed run: %v", after)
			}
			if result.Rollback.Changed() != result.Changed() {
				t.Errorf("the run made changes: %t, and its rollback: %t", result.Changed(), result.Rollback.Changed())
			}
		})
	}
}

func TestGoingBackAfterAFailureKeepsWhatAnEarlierFailedRunAddedIfThatServes(t *testing.T) {
	for name, tc := range map[string]struct {
		lastImage string
		pruned    []client.Object
	}{
		"unchanged since":         {lastImage: "api:1"},
		"updated by the last run": {lastImage: "api:2"},
		"beside a prune":          {"api:1", []client.Object{testkit.Deployment("old", testkit.Labels{"app": "old"}, "old:1", 1)}},
	} {
		t.Run(name, func(t *testing.T) {
			s, labels := newScenario(t), testkit.Labels{"app": "api"}
			api, service := testkit.Deployment("api", labels, "api:1", 1), testkit.Service("api", labels)
			broken := func(version, image string) *graph.Graph {
				g := s.Graph(testkit.Deployment("api", labels, image, 1), service, testkit.ConfigMap("partial", version))
				g.Add(testkit.ConfigMap("first", version), graph.On(hooks.AfterChange, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
					return hooks.Result{}, errors.New("the release is bad")
				})))
				return g
			}
			s.Apply(s.Graph(append(tc.pruned, testkit.ConfigMap("first", "1"))...), recording)
			s.Apply(broken("1", "api:1"), engine.Options{History: 10, Only: []string{"ConfigMap/partial"}})
			s.Fail(broken("2", "api:1"), recording)

			result, _ := s.Fail(broken("3", tc.lastImage), atomic, "rolled back to revision 1, apart from", "Deployment "+s.Namespace+"/api")
			if s.Live(api) == nil || s.Live(service) == nil {
				t.Error("it has deleted what served before the failed run")
			}
			s.WantWords(strings.Join(result.Rollback.Warnings, "\n"), "api is not rolled back")
			if value := object.String(s.Live(testkit.ConfigMap("partial", "")), "data", "k"); value != "1" {
				t.Errorf("the ConfigMap that came with Only has the value %q", value)
			}
		})
	}
}

func TestGoingBackAfterTwoFailuresEndsAtTheHotfixBeforeThem(t *testing.T) {
	paused := testkit.Deployment("web", testkit.Labels{"app": "web"}, "app:1", 1)
	paused.Spec.Paused = true
	for outcome, hotfix := range map[string]struct {
		only   []string
		beside []client.Object
	}{"partial": {only: []string{"ConfigMap/tuned"}}, "held": {beside: []client.Object{paused}}} {
		t.Run(outcome, func(t *testing.T) {
			s := newScenario(t)
			with := func(g *graph.Graph, value string, more ...client.Object) *graph.Graph {
				for _, obj := range append(more, testkit.ConfigMap("tuned", value)) {
					g.Add(obj)
				}
				return g
			}
			s.Apply(with(s.settings("1"), "first"), recording)
			s.Apply(with(s.settings("1"), "hotfix", hotfix.beside...), engine.Options{History: 10, Only: hotfix.only})
			s.wantHistory("1 good, 2 " + outcome)
			s.Fail(with(s.failing("2"), "bad"), recording)
			s.Fail(with(s.failing("2"), "bad"), atomic, "rolled back to revision 1")
			if value := object.String(s.Live(testkit.ConfigMap("tuned", "")), "data", "k"); value != "hotfix" {
				t.Errorf("the ConfigMap has the value %q", value)
			}
		})
	}
}

func TestGoingBackNeedsEveryRevisionSinceTheGoodOne(t *testing.T) {
	s, only := newScenario(t), engine.Options{History: 1, Only: []string{"ConfigMap/settings"}}
	undoing := engine.Options{History: 1, RollbackOnFailure: true}
	s.Apply(s.settings("1"), recording)
	s.Apply(s.settings("hotfix"), only)
	s.Fail(s.failing("2"), undoing, "rolled back to revision 1")
	s.wantSettings("hotfix")
	s.wantHistory("4 good")

	s.Apply(s.settings("forgotten"), only)
	s.Apply(s.settings("latest"), only)
	s.Fail(s.failing("3"), undoing, "was not rolled back", "since revision 4")
	s.wantSettings("3")
	s.wantHistory("4 good, 7 failed")
}

func TestGoingBackAfterTwoFailuresKeepsARotatedPasswordAndNamesWhatItLoses(t *testing.T) {
	s, secret, tuned, extra := newScenario(t), testkit.Secret("db", "original1"), testkit.ConfigMap("tuned", "first"), testkit.ConfigMap("extra", "v")
	with := func(g *graph.Graph, version string) *graph.Graph {
		for _, obj := range []client.Object{secret.DeepCopy(), tuned.DeepCopy()} {
			obj.SetLabels(testkit.Labels{"version": version})
			g.Add(obj)
		}
		return g
	}
	s.Apply(with(s.settings("1"), "1"), recording)
	s.Fail(with(s.failing("2"), "2"), recording)
	s.Patch(secret, `{"stringData": {"k": "rotated22"}}`)
	s.Patch(tuned, `{"data": {"k": "hotfix"}}`)
	s.Apply(s.Graph(extra), engine.Options{History: 10, Only: []string{"ConfigMap/extra"}})
	rotated := object.String(s.Live(secret), "data", "k")

	last := with(s.failing("3"), "3")
	last.Add(extra, graph.State(resource.Absent))
	result, _ := s.Fail(last, atomic, "rolled back to revision 1")
	if live := s.Live(secret); object.String(live, "data", "k") != rotated || object.Label(live, "version") != "1" {
		t.Errorf("the Secret lacks its rotated password, or the labels of the revision: %v", live)
	}
	s.WantWords(strings.Join(result.Rollback.Warnings, "\n"),
		"db keeps the changes that it had before the failed run, and so differs from revision 1 in data.k",
		"tuned loses the values that were set outside the graph in data.k, because",
		"extra is not in revision 1")
	if s.Live(extra) == nil {
		t.Error("the ConfigMap that the failed run deleted has not come back")
	}
}

func TestGoingBackKeepsAPasswordThatWasSetInAKeyOrASecretThatTheRevisionLacks(t *testing.T) {
	empty := &corev1.Secret{ObjectMeta: testkit.Secret("db", "").ObjectMeta}
	for name, good := range map[string][]client.Object{"a key": {empty}, "a Secret": nil} {
		t.Run(name, func(t *testing.T) {
			s, secret := newScenario(t), testkit.Secret("db", "changeme1")
			failing := func(version string) *graph.Graph {
				g := s.failing(version)
				g.Add(secret)
				return g
			}
			s.Apply(s.Graph(append(good, testkit.ConfigMap("settings", "1"))...), recording)
			s.Fail(failing("2"), recording)
			s.Patch(secret, `{"stringData": {"k": "rotated22"}}`)
			rotated := object.String(s.Live(secret), "data", "k")

			s.Fail(failing("3"), atomic, "rolled back to revision 1")
			if got := object.String(s.Live(secret), "data", "k"); got != rotated {
				t.Errorf("the password is %q, want %q", got, rotated)
			}
			s.wantSettings("1")
		})
	}
}

func TestAPlanNamesTheFilledInPlaceholderThatItWouldEmptyAfterGoingBack(t *testing.T) {
	s, placeholder := newScenario(t), testkit.Secret("db", "")
	good := func(opts ...graph.Option) *graph.Graph {
		g := s.settings("1")
		g.Add(placeholder, opts...)
		return g
	}
	s.Apply(good(), recording)
	s.Patch(placeholder, `{"stringData": {"k": "filled-in"}}`)
	filled := object.String(s.Live(placeholder), "data", "k")
	bad := s.failing("2")
	bad.Add(testkit.Secret("db", "declared1"))
	s.Fail(bad, atomic, "rolled back to revision 1")

	s.WantWords(strings.Join(testkit.ChangeOf(t, s.Plan(good(), recording), "Secret", "db").Losses, "\n"), "it empties k", "ignore")
	s.Apply(good(graph.Ignore("/data/k")), recording)
	if got := object.String(s.Live(placeholder), "data", "k"); got != filled {
		t.Errorf("with the key ignored its value is %q, want %q", got, filled)
	}
}

func TestTheHistoryIsWholeAfterAKillAtAnyWriteOfAFailingApplyAndItsRollback(t *testing.T) {
	next := map[string]func(scenario){
		"apply": func(s scenario) {
			s.Converge(s.settings("4"), recording)
			s.wantSettings("4")
		},
		"rollback": func(s scenario) {
			s.rollback(2)
			s.wantNoChanges(s.settings("2"))
		},
		"destroy": func(s scenario) {
			s.Destroy(recording)
			if left := len(s.storedSecrets()) + len(s.List("v1", "ConfigMap", client.HasLabels{object.PartOfLabel})); left > 0 {
				s.T.Errorf("%d objects are left", left)
			}
		},
	}
	for row, name := range slices.Sorted(maps.Keys(next)) {
		for column, takesEffect := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", write took effect: ", takesEffect), func(t *testing.T) {
				testkit.SampleCell(t, row, column, 2)
				config := newScenario(t).Config
				testkit.AtEveryWrite(t, 6, func(write int) (killedAt string) {
					s, writes := scenario{testkit.On(t, config)}, 0
					s.Apply(s.settings("1"), recording)
					s.Apply(s.settings("2"), recording)
					at := func(r testkit.Request) bool {
						if writes++; writes == write {
							killedAt = r.String()
						}
						return writes == write
					}
					s.Interrupt(testkit.Interruption{At: at, TakesEffect: takesEffect}, atomic, func(ctx context.Context, e *engine.Engine) {
						_, _ = e.Apply(ctx, s.failing("3")) // It fails either way.
					})
					s.status()
					for _, revision := range s.history() {
						_, err := s.Engine(recording).Revision(t.Context(), s.Graph(), revision.Number)
						s.Must(err)
					}
					next[name](s)
					return killedAt
				})
			})
		}
	}
}
