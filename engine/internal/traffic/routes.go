package traffic

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// IsRoute tells whether objects of a kind lead traffic to Services: Ingresses, and the routes of the Gateway API.
func IsRoute(kind schema.GroupKind) bool {
	return kind == object.Ingress || kind.Group == "gateway.networking.k8s.io" && strings.HasSuffix(kind.Kind, "Route")
}

// Backend is where a route sends traffic. Port is a number, a name, or "".
type Backend struct {
	Service resource.ID
	Port    string
}

// IsPortOf tells whether a Service has the backend's port. One of type ExternalName need not list its ports.
func (b Backend) IsPortOf(service *unstructured.Unstructured) bool {
	return b.Port == "" || object.IsUnknown(b.Port) || object.String(service, "spec", "type") == "ExternalName" ||
		slices.ContainsFunc(object.Items(service, "spec", "ports"), func(port *unstructured.Unstructured) bool {
			return b.Port == object.String(port, "name") || b.Port == fmt.Sprint(object.Int(port, "port"))
		})
}

// albAction is the port by which the AWS Load Balancer Controller tells that a backend names an annotation, and no Service.
const albAction = "use-annotation"

func backends(route *unstructured.Unstructured) (all []Backend) {
	add := func(namespace, name, port string, number int64) {
		if number != 0 {
			port = fmt.Sprint(number)
		}
		if name != "" && port != albAction {
			all = append(all, Backend{object.Ref(object.Service, cmp.Or(namespace, route.GetNamespace()), name), port})
		}
	}
	addIngress := func(in *unstructured.Unstructured, path ...string) {
		at := func(fields ...string) []string { return slices.Concat(path, fields) }
		add("", object.String(in, at("name")...), object.String(in, at("port", "name")...), object.Int(in, at("port", "number")...))
	}
	addIngress(route, "spec", "defaultBackend", "service")
	for _, rule := range object.Items(route, "spec", "rules") {
		for _, path := range object.Items(rule, "http", "paths") {
			addIngress(path, "backend", "service")
		}
		for _, ref := range object.Items(rule, "backendRefs") {
			isService := cmp.Or(object.String(ref, "kind"), object.Service.Kind) == object.Service.Kind
			if isService && ref.Object["weight"] != int64(0) {
				add(object.String(ref, "namespace"), object.String(ref, "name"), "", object.Int(ref, "port"))
			}
		}
	}
	return all
}

// Backends returns the Services that a route leads to, in order. The route may be nil.
func Backends(route *unstructured.Unstructured) (services []resource.ID) {
	for _, backend := range backends(route) {
		services = append(services, backend.Service)
	}
	return services
}

// Rerouted returns the Services that get traffic which a live route now leads elsewhere, or that the route gains.
func Rerouted(want, live *unstructured.Unstructured) []resource.ID {
	gains := without(Backends(want), Backends(live))
	slices.SortFunc(gains, resource.ID.Compare)
	return slices.Compact(gains)
}

// Moves returns the backends that a change of a route takes traffic from, and those that it gives traffic to.
func Moves(before, after *unstructured.Unstructured) (from, to []Backend) {
	return without(backends(before), backends(after)), without(backends(after), backends(before))
}

// Keeps returns the backends that a route has both before and after a change. Either may be nil.
func Keeps(before, after *unstructured.Unstructured) []Backend {
	had := backends(before)
	return slices.DeleteFunc(backends(after), func(b Backend) bool { return !slices.Contains(had, b) })
}

// namesCertificate tells whether an Ingress, which may be nil, has an object of its namespace as a TLS Secret.
func namesCertificate(ingress *unstructured.Unstructured, id resource.ID) bool {
	return id.GroupKind() == object.Secret && slices.ContainsFunc(object.Items(ingress, "spec", "tls"), func(tls *unstructured.Unstructured) bool {
		return object.String(tls, "secretName") == id.Name
	})
}

// without removes from a list one occurrence of each of some items.
func without[T comparable](list, items []T) []T {
	for _, item := range items {
		if i := slices.Index(list, item); i >= 0 {
			list = slices.Delete(list, i, i+1)
		}
	}
	return list
}
