package property

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

// version is one graph of a series: a Deployment, the Services that select it, and maybe an Ingress.
type version struct {
	name, app, image string
	gated            bool
	replicas         int32
	services         []string
	// backend is the Service to which the Ingress leads, or "" if there is no Ingress.
	backend string
	// namesTheOld gives the state absent to the Deployments and Services that the version lacks, which are otherwise pruned.
	namesTheOld bool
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
	v := version{name: "web", app: "a", image: "app:0", gated: !random.oneIn(4), replicas: 1, services: seriesServices[:pick(random, 1, 1, 2)]}
	if random.oneIn(2) {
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
	if random.oneIn(4) {
		v.name = pick(random, seriesDeployments...)
	}
	if random.oneIn(6) {
		v.gated = !v.gated
	}
	if random.oneIn(8) {
		v.replicas = 3 - v.replicas
	}
	if random.oneIn(3) {
		v.services = pick(random, seriesServices[:1], seriesServices[1:], seriesServices)
	}
	if v.backend != "" && (!slices.Contains(v.services, v.backend) || random.oneIn(4)) {
		v.backend = pick(random, v.services...)
	}
	v.namesTheOld = random.oneIn(3)
	return v
}

func (v version) deployment() *appsv1.Deployment {
	made := testkit.Deployment(v.name, testkit.Labels{"app": v.app}, v.image, v.replicas)
	// The start-up is long enough for a busy EndpointSlice controller to see a gap.
	made.Spec.Template.Annotations = map[string]string{"sandbox.stateengine.dev/delay": "250ms"}
	return made
}

func (v version) graph(e *testkit.Env, gate hooks.Hook) *graph.Graph {
	g := e.Graph()
	node := g.Add(v.deployment(), graph.State(resource.RecreateAware))
	if v.gated {
		node.With(graph.RecreateOnChange(), graph.On(hooks.BeforeSwitch, gate))
	}
	var lacks []client.Object
	for _, name := range seriesDeployments {
		if name != v.name {
			lacks = append(lacks, testkit.Deployment(name, nil, "", 0))
		}
	}
	for _, name := range seriesServices {
		if slices.Contains(v.services, name) {
			g.Add(testkit.Service(name, testkit.Labels{"app": v.app}))
		} else {
			lacks = append(lacks, testkit.Service(name, nil))
		}
	}
	if v.namesTheOld {
		for _, obj := range lacks {
			g.Add(obj, graph.State(resource.Absent))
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
