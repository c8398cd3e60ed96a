package desired

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	apiresource "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/prose"
)

const rolloutsHash = "rollouts-pod-template-hash"

// pair is a field that a well-known controller is meant to set, although manifests declare it.
type pair struct {
	// kind is the zero one for any.
	kind schema.GroupKind
	// field is the end of the field's pointer.
	field string
	// manager is a pattern.
	manager string
	// when, if set, limits the pair to some values.
	when func(o fields.Override, want, live *unstructured.Unstructured) bool
}

// byController stands for every manager but kubectl, whose edits are drift.
const byController = "any controller"

// pairs are listed in the manual, which a test holds to this table.
var pairs = []pair{
	{object.Service, "/selector/" + rolloutsHash, "*", keepsSelector},
	{schema.GroupKind{Group: "networking.istio.io", Kind: "DestinationRule"}, "/labels/" + rolloutsHash, "*", nil},
	{schema.GroupKind{}, "/weight", "rollouts-controller", nil},
	{object.Deployment, "/spec/replicas", "rollouts-controller", nil},
	{object.Deployment, "/spec/replicas", "flagger", nil},
	{object.ValidatingWebhooks, "/failurePolicy", byController, raisesPolicy},
	{object.MutatingWebhooks, "/failurePolicy", byController, raisesPolicy},
	{object.Job, "/spec/suspend", "kueue*", nil},
	{object.Claim, "/requests/storage", "*", grows},
}

// keepsSelector tells that a Service is to select the same workload as before, whose hash therefore still fits.
func keepsSelector(_ fields.Override, want, live *unstructured.Unstructured) bool {
	selector := object.ServiceSelector(live)
	delete(selector, rolloutsHash)
	return maps.Equal(selector, object.ServiceSelector(want))
}

func raisesPolicy(o fields.Override, _, _ *unstructured.Unstructured) bool { return o.Actual == "Fail" }

func grows(o fields.Override, _, _ *unstructured.Unstructured) bool {
	declared, declaredErr := apiresource.ParseQuantity(fmt.Sprint(o.Declared))
	actual, actualErr := apiresource.ParseQuantity(fmt.Sprint(o.Actual))
	return declaredErr == nil && actualErr == nil && actual.Cmp(declared) > 0
}

func (p pair) covers(o fields.Override, want, live *unstructured.Unstructured) bool {
	ofKind := p.kind.Empty() || p.kind == want.GroupVersionKind().GroupKind()
	return ofKind && strings.HasSuffix(o.Pointer.String(), p.field) && isManager(p.manager, o.Manager) && (p.when == nil || p.when(o, want, live))
}

// isManager matches a manager's name, in which a slash is no separator.
func isManager(pattern, name string) bool {
	if pattern == byController {
		return !strings.HasPrefix(name, "kubectl")
	}
	matches, _ := path.Match(strings.ReplaceAll(pattern, "/", " "), strings.ReplaceAll(name, "/", " ")) // A malformed pattern may still be the very name.
	return matches || pattern == name
}

// isPlaceholder tells a value that is declared empty, for someone else to fill in. Where an empty
// value is a statement, such as a NetworkPolicy that admits nobody, filling it in is drift.
func isPlaceholder(o fields.Override, kind schema.GroupKind) bool {
	key := o.Pointer[len(o.Pointer)-1]
	_, notAnItem := strconv.Atoi(key)
	isStatement := kind == object.NetworkPolicy || object.IsRBAC(kind) || strings.HasSuffix(strings.ToLower(key), "selector")
	if !fields.IsEmpty(o.Declared) || fields.IsEmpty(o.Actual) || isStatement || o.Atomic && notAnItem == nil {
		return false
	}
	return o.Declared == "" || isManager(byController, o.Manager)
}

// Theirs are declared fields that stay as other managers have set them.
type Theirs []fields.Override

// TheirsOf finds them. replaced tells the managers whose fields an adoption takes over. remembered is
// an earlier result of [Theirs.ToRemember], for the fields that the engine has come to own by carrying them along.
func TheirsOf(v *model.Vertex, want *Object, live *unstructured.Unstructured, replaced func(fields.Entry) bool, remembered map[string]string) (theirs Theirs) {
	named := func(manager string) bool {
		return slices.ContainsFunc(v.IgnoreManagers, func(pattern string) bool { return isManager(pattern, manager) })
	}
	overrides := fields.Overrides(want.Content(), live, func(e fields.Entry) bool { return !replaced(e) })
	for _, text := range slices.Sorted(maps.Keys(remembered)) {
		pointer, err := object.ParsePointer(text)
		setAgain := slices.ContainsFunc(overrides, func(o fields.Override) bool { return o.Pointer.Covers(pointer) })
		if o, differs := fields.OverrideAt(want.Content(), live, pointer, remembered[text]); differs && err == nil && !setAgain {
			overrides = append(overrides, o)
		}
	}
	for _, o := range overrides {
		if slices.ContainsFunc(v.Ignored, func(p object.Pointer) bool { return p.Covers(o.Pointer) }) {
			continue
		}
		if named(o.Manager) {
			theirs = append(theirs, o)
			continue
		}
		for _, part := range o.Parts() {
			isPair := slices.ContainsFunc(pairs, func(p pair) bool { return p.covers(part, want.Content(), live) })
			if isPair || isPlaceholder(part, v.ID.GroupKind()) {
				theirs = append(theirs, part)
			}
		}
	}
	return theirs
}

// Pointers points at the fields.
func (t Theirs) Pointers() (pointers []object.Pointer) {
	for _, o := range t {
		pointers = append(pointers, o.Pointer)
	}
	return pointers
}

// ToRemember maps to its manager each field that a write may take from that manager. A recreate takes them all.
func (t Theirs) ToRemember(recreates bool) (managers map[string]string) {
	for _, o := range t {
		if o.Atomic || recreates {
			if managers == nil {
				managers = map[string]string{}
			}
			managers[o.Pointer.String()] = o.Manager
		}
	}
	return managers
}

// String is the one line in which a plan tells of the fields. It is "" for none.
func (t Theirs) String() string {
	const mostNamed = 5
	var pointers, managers []string
	for _, o := range t {
		pointers, managers = append(pointers, o.Pointer.String()), append(managers, o.Manager)
	}
	if pointers = slices.Compact(pointers); len(pointers) == 0 {
		return ""
	}
	slices.Sort(managers)
	return fmt.Sprintf("left as set by %s: %s", strings.Join(slices.Compact(managers), " and "), prose.List(pointers, mostNamed))
}
