package traffic

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/table"
)

func TestARouteIsReroutedToTheBackendsThatItGains(t *testing.T) {
	ingress := func(names ...string) *unstructured.Unstructured {
		var paths string
		for _, name := range names {
			paths += "{backend: {service: {name: " + name + "}}}, "
		}
		return table.Object("Ingress", "a", "spec: {rules: [{http: {paths: ["+paths+"]}}]}")
	}
	route := func(refs string) *unstructured.Unstructured {
		return table.Object("HTTPRoute", "a", "spec: {rules: [{backendRefs: ["+refs+"]}]}")
	}
	for name, c := range map[string]struct {
		live, desired *unstructured.Unstructured
		want          string
	}{
		"the same backends":       {ingress("a", "b"), ingress("b", "a"), "[]"},
		"another backend":         {ingress("a"), ingress("b"), "[Service shop/b]"},
		"a further path to one":   {ingress("a", "b"), ingress("b", "b"), "[Service shop/b]"},
		"a default backend":       {ingress("a"), table.Object("Ingress", "a", "spec: {defaultBackend: {service: {name: b}}}"), "[Service shop/b]"},
		"a weight that was zero":  {route("{name: a}, {name: b, weight: 0}"), route("{name: a}, {name: b, weight: 1}"), "[Service shop/b]"},
		"another namespace":       {route("{name: a}"), route("{name: a, namespace: other}"), "[Service other/a]"},
		"an action of an ALB":     {ingress("a"), table.Object("Ingress", "a", "spec: {defaultBackend: {service: {name: b, port: {name: use-annotation}}}}"), "[]"},
		"a backend of other kind": {route("{name: a}"), route("{name: b, kind: Bucket}"), "[]"},
	} {
		table.Equal(t, name, fmt.Sprint(Rerouted(c.desired, c.live)), c.want)
	}
}

func TestARouteSucceedsOneWithWhichItSharesAHost(t *testing.T) {
	old := table.Object("Ingress", "old", "spec: {rules: [{host: a.example}, {host: b.example}]}")
	for spec, want := range map[string]bool{"rules: [{host: b.example}]": true, "hostnames: [a.example]": true, "rules: [{host: c.example}]": false, "rules: []": false} {
		table.Equal(t, spec, Route{After: table.Object("HTTPRoute", "new", "spec: {"+spec+"}")}.Succeeds(Route{Before: old}), want)
	}
}
