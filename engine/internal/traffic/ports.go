package traffic

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/object"
)

func samePort(a, b *unstructured.Unstructured) bool {
	protocol := func(port *unstructured.Unstructured) string { return cmp.Or(object.String(port, "protocol"), "TCP") }
	return object.Int(a, "port") == object.Int(b, "port") && protocol(a) == protocol(b)
}

func targetOf(port *unstructured.Unstructured) string {
	return fmt.Sprint(cmp.Or(port.Object["targetPort"], port.Object["port"]))
}

// Retargets tells whether want leads one of a live Service's ports elsewhere.
func Retargets(want, live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.Items(live, "spec", "ports"), func(have *unstructured.Unstructured) bool {
		return slices.ContainsFunc(object.Items(want, "spec", "ports"), func(port *unstructured.Unstructured) bool {
			return samePort(have, port) && targetOf(have) != targetOf(port)
		})
	})
}

// ChangesPorts tells whether want takes one of a live Service's ports away, or leads it elsewhere.
func ChangesPorts(want, live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.Items(live, "spec", "ports"), func(have *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(object.Items(want, "spec", "ports"), func(port *unstructured.Unstructured) bool {
			return samePort(have, port) && targetOf(have) == targetOf(port)
		})
	})
}

// AddNewPorts gives service, in place, the ports of want that it lacks, and changes none of its own.
func AddNewPorts(service, want *unstructured.Unstructured) {
	have := object.Items(service, "spec", "ports")
	ports, _ := object.Get(service, "spec", "ports").([]any)
	for _, port := range object.Items(want, "spec", "ports") {
		if !slices.ContainsFunc(have, func(old *unstructured.Unstructured) bool {
			return samePort(old, port) || object.String(old, "name") == object.String(port, "name")
		}) {
			ports = append(ports, port.DeepCopy().Object)
			object.Set(service, ports, "spec", "ports")
		}
	}
	// A lone port needs no name, and one of several does.
	needsName := len(have) == 1 && len(ports) > 1 && have[0].Object["name"] == nil
	for _, port := range object.Items(want, "spec", "ports") {
		if needsName && samePort(have[0], port) {
			have[0].Object["name"] = port.Object["name"]
		}
	}
}

// AddsPorts tells whether want has a port that a live Service lacks.
func AddsPorts(want, live *unstructured.Unstructured) bool {
	widened := live.DeepCopy()
	AddNewPorts(widened, want)
	return len(object.Items(widened, "spec", "ports")) > len(object.Items(live, "spec", "ports"))
}

// renumbers tells whether want leads a live port elsewhere, and either target is a number. A number
// leads to every selected pod, and a name only to the pods that have that name.
func renumbers(want, live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.Items(live, "spec", "ports"), func(have *unstructured.Unstructured) bool {
		return slices.ContainsFunc(object.Items(want, "spec", "ports"), func(port *unstructured.Unstructured) bool {
			bothNamed := object.String(have, "targetPort") != "" && object.String(port, "targetPort") != ""
			return samePort(have, port) && targetOf(have) != targetOf(port) && !bothNamed
		})
	})
}

// lostAddress says which address of a live Service an update takes away, or "".
func lostAddress(after, live *unstructured.Unstructured) string {
	if HasPublicAddress(live) && object.String(after, "spec", "type") != "LoadBalancer" {
		return "its load balancer's address"
	}
	if object.String(after, "spec", "type") == "ExternalName" && object.String(live, "spec", "type") != "ExternalName" {
		return "its cluster IP and its endpoints"
	}
	for _, have := range object.Items(live, "spec", "ports") {
		ports := object.Items(after, "spec", "ports")
		i := slices.IndexFunc(ports, func(port *unstructured.Unstructured) bool { return samePort(have, port) })
		if i < 0 {
			return fmt.Sprint("its port ", object.Int(have, "port"))
		}
		was, is := object.Int(have, "nodePort"), object.Int(ports[i], "nodePort")
		clusterOnly := cmp.Or(object.String(after, "spec", "type"), "ClusterIP") == "ClusterIP"
		if was != 0 && (clusterOnly || is != 0 && is != was) {
			return fmt.Sprint("its node port ", was)
		}
	}
	return ""
}

// HasPublicAddress tells whether a Service is of type LoadBalancer, and has got its address.
func HasPublicAddress(service *unstructured.Unstructured) bool {
	return object.String(service, "spec", "type") == "LoadBalancer" && len(object.Items(service, "status", "loadBalancer", "ingress")) > 0
}

// SharedNodePort returns a node port that two Services both have, or zero.
func SharedNodePort(a, b *unstructured.Unstructured) int64 {
	for _, port := range object.Items(a, "spec", "ports") {
		number := object.Int(port, "nodePort")
		if number != 0 && slices.ContainsFunc(object.Items(b, "spec", "ports"), func(other *unstructured.Unstructured) bool {
			return object.Int(other, "nodePort") == number
		}) {
			return number
		}
	}
	return 0
}
