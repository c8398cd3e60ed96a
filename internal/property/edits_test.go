package property

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/testkit"
)

// editor changes a live object as someone else might.
type editor struct {
	*testkit.Env
	random  dice
	desired *unstructured.Unstructured
}

// aimed are edits, by kind, that a blind one would seldom hit on. One that does not fit is passed over.
var aimed = map[string][]string{
	"Deployment": {
		`[{"op":"move","from":"/spec/template/spec/initContainers/0","path":"/spec/template/spec/initContainers/-"}]`,
		`[{"op":"add","path":"/spec/template/spec/nodeSelector/extra","value":"x"}]`,
		`[{"op":"add","path":"/spec/template/spec/tolerations/0/effect","value":"NoExecute"}]`,
		`[{"op":"add","path":"/spec/template/spec/hostNetwork","value":true}]`,
		`[{"op":"add","path":"/spec/template/spec/volumes/0/emptyDir/medium","value":"Memory"}]`,
		`[{"op":"replace","path":"/spec/template/spec/volumes/0","value":{"name":"scratch","configMap":{"name":"settings"}}}]`,
		`[{"op":"add","path":"/spec/template/spec/containers/0/env/2/value","value":"set"}]`,
		`[{"op":"add","path":"/spec/template/spec/containers/0/env/-","value":{"name":"A","value":"again"}}]`,
		`[{"op":"replace","path":"/spec/template/spec/containers/0/livenessProbe","value":{"tcpSocket":{"port":1}}}]`,
		`[{"op":"add","path":"/spec/template/metadata/annotations","value":{"kubectl.kubernetes.io/restartedAt":"now"}}]`,
	},
	"Secret":  {`[{"op":"add","path":"/stringData","value":{"token":"other"}}]`, `[{"op":"add","path":"/stringData","value":{"empty":"set"}}]`},
	"Service": {`[{"op":"add","path":"/spec/selector/extra","value":"x"}]`, `[{"op":"add","path":"/spec/externalIPs","value":["203.0.113.9"]}]`},
	"Role":    {`[{"op":"add","path":"/rules/0/resourceNames","value":["only"]}]`},
	"NetworkPolicy": {
		`[{"op":"add","path":"/spec/podSelector/matchLabels","value":{"app":"other"}}]`,
		`[{"op":"add","path":"/spec/ingress/0/from/0/namespaceSelector","value":{}}]`,
		`[{"op":"add","path":"/spec/ingress/0/ports/0/protocol","value":"UDP"}]`,
		`[{"op":"add","path":"/spec/egress","value":[{}]}]`,
	},
	"ConfigMap": {`[{"op":"add","path":"/data/size","value":"1"}]`},
	"Widget":    {`[{"op":"add","path":"/spec/atomicMap/c","value":"3"}]`, `[{"op":"add","path":"/spec/free/list/0/c","value":3}]`},
}

// edit makes one edit that the server accepts.
func (ed editor) edit() {
	for tries := 0; ; tries++ {
		what, err := ed.try(ed.Live(ed.desired), client.FieldOwner(pick(ed.random, "someone", "kubectl-edit", "operator")))
		if err == nil {
			ed.T.Log(ed.desired.GetKind(), what)
			return
		}
		if !errors.As(err, new(*apierrors.StatusError)) || tries == 100 {
			ed.T.Fatal(err)
		}
	}
}

func (ed editor) try(live *unstructured.Unstructured, manager client.FieldOwner) (what string, err error) {
	ctx, kind := ed.T.Context(), live.GetKind()
	switch how := ed.random.IntN(12); {
	case how == 0 && kind == "Deployment":
		return "scaled", ed.Client.SubResource("scale").Patch(ctx, live, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":1}}`)), manager)
	case how == 0 && kind == "Secret":
		theirs := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind, "stringData": map[string]any{"token": "theirs"}}}
		theirs.SetNamespace(live.GetNamespace())
		theirs.SetName(live.GetName())
		return "stringData applied", ed.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(theirs), manager)
	case how == 1:
		live.SetManagedFields([]metav1.ManagedFieldsEntry{{}})
		return "managedFields cleared, " + ed.mutate(live), ed.Client.Update(ctx, live, manager)
	case how < 4:
		theirs := ed.desired.DeepCopy()
		return "applied with " + ed.mutate(theirs), ed.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(theirs), manager, client.ForceOwnership)
	case how < 7:
		patch := pick(ed.random, aimed[kind]...)
		return patch, ed.Client.Patch(ctx, live, client.RawPatch(types.JSONPatchType, []byte(patch)), manager)
	}
	return ed.mutate(live), ed.Client.Update(ctx, live, manager)
}

// place is a value in an object, and the way to replace it. A nil removes it.
type place struct {
	path  string
	value any
	set   func(any)
}

// fixed are not edited: what identifies the object, is not its content, or would take a recreate to repair.
var fixed = regexp.MustCompile(`^/(apiVersion|kind|status|type|spec/(clusterIP|ipFamil).*|metadata/(name|namespace|uid|resourceVersion|generation|creationTimestamp|managedFields|labels/applyset.*))$`)

func places(path string, value any, set func(any)) []place {
	if fixed.MatchString(path) {
		return nil
	}
	var all []place
	if !slices.Contains([]string{"", "/metadata", "/metadata/labels", "/spec"}, path) {
		all = append(all, place{path, value, set})
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			all = append(all, places(path+"/"+key, value[key], func(v any) {
				if value[key] = v; v == nil {
					delete(value, key)
				}
			})...)
		}
	case []any:
		for i, item := range value {
			all = append(all, places(fmt.Sprint(path, "/", i), item, func(v any) {
				if value[i] = v; v == nil {
					set(slices.Delete(value, i, i+1))
				}
			})...)
		}
	}
	return all
}

// mutate removes, changes, extends or reorders a random part of u.
func (ed editor) mutate(u *unstructured.Unstructured) string {
	at := pick(ed.random, places("", u.Object, nil)...)
	if ed.random.oneIn(4) {
		at.set(nil)
		return at.path + " removed"
	}
	changed := at.value
	switch value := at.value.(type) {
	case string:
		changed = pick(ed.random, "dGhlaXJz", "other", "1", "")
	case int64:
		changed = pick(ed.random, value+1, 0)
	case bool:
		changed = !value
	case map[string]any:
		value["extra"] = "dGhlaXJz"
	case []any:
		changed = ed.mutateList(value)
	}
	at.set(changed)
	return fmt.Sprintf("%s set to %.200s", at.path, fmt.Sprint(changed))
}

func (ed editor) mutateList(list []any) []any {
	if len(list) == 0 || ed.random.oneIn(2) {
		slices.Reverse(list)
		return list
	}
	extra := pick(ed.random, list...)
	if item, ok := extra.(map[string]any); ok && item["name"] != nil {
		item = maps.Clone(item)
		item["name"], extra = "extra", item
	} else if _, ok := extra.(string); ok {
		extra = "example.com/extra"
	}
	return slices.Insert(list, ed.random.IntN(len(list)+1), extra)
}
