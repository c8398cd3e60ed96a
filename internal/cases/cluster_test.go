package cases

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func ref(apiVersion, kind, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name}}}
}

func configMap(name string) *unstructured.Unstructured { return ref("v1", "ConfigMap", name) }
func claim(name string) *unstructured.Unstructured     { return ref("v1", "PersistentVolumeClaim", name) }
func pod(name string) *unstructured.Unstructured       { return ref("v1", "Pod", name) }
func job(name string) *unstructured.Unstructured       { return ref("batch/v1", "Job", name) }

var (
	deployment  = ref("apps/v1", "Deployment", "web")
	service     = ref("v1", "Service", "web")
	statefulSet = ref("apps/v1", "StatefulSet", "db")
	credentials = ref("v1", "Secret", "creds")
	inventory   = configMap("stateengine.app")
)

// createAs creates a file's objects under a field manager.
func (s *scenario) createAs(manager, file string) {
	s.T.Helper()
	for _, u := range s.objects(file) {
		namespaced, err := s.Client.IsObjectNamespaced(u)
		s.Must(err)
		if namespaced {
			u.SetNamespace(cmp.Or(u.GetNamespace(), s.Namespace))
		}
		if manager == kubectlApply {
			object.Set(u, s.json(u)+"\n", "metadata", "annotations", object.LastApplied)
		}
		s.Must(s.Client.Create(s.T.Context(), u, client.FieldOwner(manager)))
	}
}

// kubectlApply is the manager of a client-side apply, which keeps a copy of the object in an annotation.
const kubectlApply = "kubectl-client-side-apply"

func (s *scenario) deleteAll(file string) {
	s.T.Helper()
	for _, u := range s.objects(file) {
		s.Must(s.Client.Delete(s.T.Context(), s.get(u)))
	}
}

// patchAs sends a JSON merge patch, or a JSON patch if it is a list.
func (s *scenario) patchAs(manager string, obj client.Object, patch string) {
	s.T.Helper()
	kind := types.MergePatchType
	if strings.HasPrefix(patch, "[") {
		kind = types.JSONPatchType
	}
	s.Must(s.Client.Patch(s.T.Context(), s.get(obj), client.RawPatch(kind, []byte(patch)), client.FieldOwner(manager)))
}

const (
	hold    = `{"metadata":{"finalizers":["example.com/hold"]}}`
	release = `{"metadata":{"finalizers":null}}`
)

// get returns the live version of obj, which must exist.
func (s *scenario) get(obj client.Object) *unstructured.Unstructured {
	s.T.Helper()
	live := s.Live(obj)
	if live == nil {
		s.T.Fatalf("%s %s is missing", obj.GetObjectKind().GroupVersionKind().Kind, obj.GetName())
	}
	return live
}

func (s *scenario) json(value any) string {
	s.T.Helper()
	text, err := json.Marshal(value)
	s.Must(err)
	return string(text)
}

// wantField checks the live value at a dotted path against JSON.
func (s *scenario) wantField(obj client.Object, path, want string) {
	s.T.Helper()
	if got := s.json(object.Get(s.get(obj), strings.Split(path, ".")...)); got != want {
		s.T.Errorf("%s of %s is %s, want %s", path, obj.GetName(), got, want)
	}
}

func (s *scenario) awaitField(obj client.Object, path, want string) {
	s.T.Helper()
	sandboxtest.Eventually(s.T, path+" to be "+want, func() (bool, string) {
		got := s.json(object.Get(s.Live(obj), strings.Split(path, ".")...))
		return got == want, got
	})
}

func (s *scenario) wantGone(objects ...client.Object) {
	s.T.Helper()
	for _, obj := range objects {
		if live := s.Live(obj); live != nil {
			s.T.Errorf("%s exists", object.IDOf(live))
		}
	}
}

// pin returns a check that the objects are still the same ones, and not being deleted.
func (s *scenario) pin(objects ...client.Object) (wantSame func()) {
	s.T.Helper()
	var uids []types.UID
	for _, obj := range objects {
		uids = append(uids, s.UID(obj))
	}
	return func() {
		s.T.Helper()
		for i, obj := range objects {
			if live := s.get(obj); live.GetUID() != uids[i] || object.Terminating(live) {
				s.T.Errorf("%s was deleted", object.IDOf(live))
			}
		}
	}
}

func (s *scenario) wantReplaced(obj client.Object, old types.UID) {
	s.T.Helper()
	if s.UID(obj) == old {
		s.T.Errorf("%s was not replaced", obj.GetName())
	}
}

// pods returns the pods that are not on their way out.
func (s *scenario) pods() (pods []client.Object) {
	s.T.Helper()
	for _, u := range s.List("v1", "Pod") {
		if !object.Terminating(&u) {
			pods = append(pods, &u)
		}
	}
	return pods
}

// wantPodsOf checks that the namespace has exactly count pods, all ready and controlled by the workload.
func (s *scenario) wantPodsOf(workload client.Object, count int) {
	s.T.Helper()
	pods := s.pods()
	wantEqual(s, "the number of pods", len(pods), count)
	for _, each := range pods {
		live := s.get(each)
		owner := metav1.GetControllerOf(live)
		if owner != nil && owner.Kind == "ReplicaSet" {
			owner = metav1.GetControllerOf(s.get(ref("apps/v1", "ReplicaSet", owner.Name)))
		}
		if !object.IsTrue(live, "Ready") || owner == nil || owner.UID != s.UID(workload) {
			s.T.Errorf("pod %s has the owner %v and the status %v", live.GetName(), owner, live.Object["status"])
		}
	}
}

// follow watches an object. The function that it returns gives every version from now up to the moment of its call.
func (s *scenario) follow(obj client.Object) (versions func() []*unstructured.Unstructured) {
	s.T.Helper()
	first := s.get(obj)
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(first.GroupVersionKind())
	events, err := s.Client.Watch(s.T.Context(), list, client.InNamespace(first.GetNamespace()), client.MatchingFields{"metadata.name": first.GetName()},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: first.GetResourceVersion()}})
	s.Must(err)
	s.T.Cleanup(events.Stop)
	var mu sync.Mutex
	seen := []*unstructured.Unstructured{first}
	go func() {
		for event := range events.ResultChan() {
			if u, ok := event.Object.(*unstructured.Unstructured); ok {
				mu.Lock()
				seen = append(seen, u)
				mu.Unlock()
			}
		}
	}()
	return func() (all []*unstructured.Unstructured) {
		s.T.Helper()
		now := s.get(obj).GetResourceVersion()
		sandboxtest.Eventually(s.T, "the watch to catch up", func() (bool, string) {
			mu.Lock()
			defer mu.Unlock()
			all = slices.Clone(seen)
			return slices.ContainsFunc(all, func(u *unstructured.Unstructured) bool { return u.GetResourceVersion() == now }), fmt.Sprint(len(all), " versions")
		})
		return all
	}
}

func (s *scenario) wantListed(name string, want bool) {
	s.T.Helper()
	var stored struct{ Members []resource.ID }
	s.Must(json.Unmarshal([]byte(object.String(s.get(inventory), "data", "inventory.json")), &stored))
	wantEqual(s, name+" being in the inventory", slices.ContainsFunc(stored.Members, func(id resource.ID) bool { return id.Name == name }), want)
}

// writes counts the last run's writes by a method to the paths that have part in them.
func (s *scenario) writes(method, part string) (count int) {
	for _, r := range s.Requests.Writes() {
		if (method == anyMethod || r.Method == method) && strings.Contains(r.Path, part) {
			count++
		}
	}
	return count
}

const anyMethod = ""

// wantNoDelete checks that the last run deleted nothing but its own lock.
func (s *scenario) wantNoDelete() {
	s.T.Helper()
	if s.writes(http.MethodDelete, "") != s.writes(http.MethodDelete, "/leases/") {
		s.T.Errorf("something was deleted: %v", s.Requests.Writes())
	}
}

func (s *scenario) wantAction(plan *engine.Plan, kind, name string, want engine.Action) engine.Change {
	s.T.Helper()
	change := testkit.ChangeOf(s.T, plan, kind, name)
	if change.Action != want {
		s.T.Errorf("want the action %s, got %+v", want, change)
	}
	return change
}

func (s *scenario) wantPhase(result *engine.Result, kind, name string, want engine.Phase, words ...string) {
	s.T.Helper()
	node := testkit.ResultOf(s.T, result, kind, name)
	wantEqual(s, "the phase of "+name, node.Phase, want)
	s.WantWords(node.Message, words...)
}

// fieldChange returns the entry of a diff whose path ends in suffix.
func (s *scenario) fieldChange(change engine.Change, suffix string) resource.FieldChange {
	s.T.Helper()
	i := slices.IndexFunc(change.Diff, func(field resource.FieldChange) bool { return strings.HasSuffix(field.Path, suffix) })
	if i < 0 {
		s.T.Fatalf("the diff has no %s: %+v", suffix, change.Diff)
	}
	return change.Diff[i]
}

// wantHidden checks that none of the secrets is in the JSON of outputs, plain or in base64.
func (s *scenario) wantHidden(secrets []string, outputs ...any) {
	s.T.Helper()
	text := s.json(outputs)
	for _, secret := range secrets {
		if strings.Contains(text, secret) || strings.Contains(text, base64.RawStdEncoding.EncodeToString([]byte(secret))) {
			s.T.Errorf("%s shows in %s", secret, text)
		}
	}
}

func wantEqual[T any](s *scenario, what string, got, want T) {
	s.T.Helper()
	if !reflect.DeepEqual(got, want) {
		s.T.Errorf("%s: got %v, want %v", what, got, want)
	}
}
