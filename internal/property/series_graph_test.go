package property

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

// version is one graph of a series: a workload, the Services that select it, and maybe an Ingress.
type version struct {
	name, app, image string
	kind, strategy   string
	gated            bool
	replicas, port   int32
	portName         string
	// namedPort has the Services lead to the container's port by its name.
	namedPort bool
	services  []string
	// headless is immutable, so a change to it recreates the Services.
	headless bool
	// order is "services first" or "workload first" if there are edges between those.
	order string
	// backend is the Service to which the Ingress leads, or "" if there is no Ingress.
	backend string
	// namesTheOld gives the state absent to the workloads and Services that the version lacks, which are otherwise pruned.
	namesTheOld bool
	// allowsDowntime is for the Services that are absent.
	allowsDowntime bool
}

var (
	seriesDeployments = []string{"web", "shop"}
	seriesServices    = []string{"svc-front", "svc-other"}
)

const (
	rejectedSuffix = "-rejected"
	unreadySuffix  = "-never-ready"
	routeName      = "entrance"
)

func drawVersion(random dice) version {
	v := version{
		name: "web", app: "a", image: "app:0", kind: "Deployment", strategy: "default", gated: !random.oneIn(4), replicas: 1, port: 8080, portName: "http",
		namedPort: random.oneIn(2), services: seriesServices[:pick(random, 1, 1, 2)], order: pick(random, "", "", "services first", "workload first"),
	}
	if !random.oneIn(4) {
		v.backend = v.services[0]
	}
	return v
}

// drawNext returns the nth version of a series, which often corrects the one before or goes back to an earlier one.
func drawNext(random dice, earlier []version) version {
	if random.oneIn(6) {
		return pick(random, earlier...)
	}
	v := earlier[len(earlier)-1]
	if !random.oneIn(4) {
		v.image = fmt.Sprint("app:", len(earlier), pick(random, "", "", "", rejectedSuffix, rejectedSuffix, rejectedSuffix, unreadySuffix))
	}
	if random.oneIn(4) {
		v.app = pick(random, "a", "b", "c")
	}
	if random.oneIn(6) {
		v.name = pick(random, seriesDeployments...)
	}
	if random.oneIn(4) {
		v.gated = !random.oneIn(3)
	}
	if random.oneIn(6) {
		v.kind, v.strategy = pick(random, "Deployment", "Deployment", "Deployment", "StatefulSet"), pick(random, "default", "default", "no-surge", "recreate")
	}
	if random.oneIn(4) {
		v.port++
	}
	if random.oneIn(8) {
		v.portName, v.namedPort = pick(random, "http", "api"), random.oneIn(2)
	}
	if random.oneIn(10) {
		v.headless = !v.headless
	}
	if random.oneIn(8) {
		v.replicas = 3 - v.replicas
	}
	if random.oneIn(2) {
		v.services = pick(random, seriesServices[:1], seriesServices[1:], seriesServices)
	}
	if v.backend != "" && (!slices.Contains(v.services, v.backend) || random.oneIn(4)) {
		v.backend = pick(random, v.services...)
	}
	// The engine leaves it to a person to delete a pod of a StatefulSet's first revision that runs and is not ready.
	if strings.HasSuffix(v.image, unreadySuffix) {
		v.kind = "Deployment"
	}
	v.namesTheOld, v.allowsDowntime = random.oneIn(2), !random.oneIn(3)
	return v
}

// nodes returns the version's nodes as Options.Only names them.
func (v version) nodes() []string {
	nodes := []string{v.kind + "/" + v.name}
	for _, service := range v.services {
		nodes = append(nodes, "Service/"+service)
	}
	if v.backend != "" {
		nodes = append(nodes, "Ingress/"+routeName)
	}
	return nodes
}

func (v version) workload() client.Object {
	return workload{
		settings: settings{name: v.name}, kind: v.kind, strategy: v.strategy, replicas: v.replicas,
		app: v.app, tier: "web", version: "1", image: v.image, portName: v.portName, port: v.port,
	}.object()
}

func (v version) service(name string) *corev1.Service {
	made := testkit.Service(name, testkit.Labels{"app": v.app})
	if made.Spec.Ports[0].TargetPort = intstr.FromInt32(v.port); v.namedPort {
		made.Spec.Ports[0].TargetPort = intstr.FromString(v.portName)
	}
	if v.headless {
		made.Spec.ClusterIP = corev1.ClusterIPNone
	}
	return made
}

func (v version) graph(e *testkit.Env, gate hooks.Hook) *graph.Graph {
	g := e.Graph()
	pods := g.Add(v.workload(), graph.State(resource.RecreateAware))
	if v.gated && v.kind == "Deployment" {
		pods.With(graph.RecreateOnChange(), graph.On(hooks.BeforeSwitch, gate))
	}
	var lacks []client.Object
	for _, other := range []version{{name: "web", kind: "Deployment"}, {name: "shop", kind: "Deployment"}, {name: "web", kind: "StatefulSet"}, {name: "shop", kind: "StatefulSet"}} {
		if other.name != v.name || other.kind != v.kind {
			lacks = append(lacks, other.workload())
		}
	}
	for _, name := range seriesServices {
		switch {
		case !slices.Contains(v.services, name):
			lacks = append(lacks, v.service(name))
		case v.order == "workload first":
			g.Add(v.service(name), graph.DependsOn(pods))
		case v.order == "services first":
			pods.With(graph.DependsOn(g.Add(v.service(name))))
		default:
			g.Add(v.service(name))
		}
	}
	if v.namesTheOld {
		for _, obj := range lacks {
			node := g.Add(obj, graph.State(resource.Absent))
			if v.allowsDowntime && slices.Contains(seriesServices, obj.GetName()) {
				node.With(graph.AllowDowntime())
			}
		}
	}
	if v.backend != "" {
		backend := &networkingv1.IngressServiceBackend{Name: v.backend, Port: networkingv1.ServiceBackendPort{Number: 80}}
		g.Add(&networkingv1.Ingress{
			ObjectMeta: metav1.ObjectMeta{Name: routeName},
			Spec:       networkingv1.IngressSpec{DefaultBackend: &networkingv1.IngressBackend{Service: backend}},
		})
	}
	return g
}
