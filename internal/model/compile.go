package model

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// ErrNotServed is what Env.Namespaced returns for a kind that the cluster lacks.
var ErrNotServed = errors.New("the cluster does not serve this kind")

// ErrUnavailable is what Env.Namespaced returns for a kind whose aggregated server does not answer.
var ErrUnavailable = errors.New("the server of this kind is unavailable")

// Env is what compiling can learn from a cluster. The zero Env needs none.
type Env struct {
	Scheme *runtime.Scheme
	// Namespaced tells a kind's scope. Any error but those two ends the compile.
	Namespaced func(schema.GroupVersionKind) (bool, error)
	// Destroying tells that nothing will be created, so that a kind need not be served.
	Destroying bool
	// NodeByNode tells that a kind which is not served fails only its node.
	NodeByNode bool
	// Forms, if set, are those of earlier compiles of the same graph.
	Forms *NormalForms
}

// Vertex is a compiled node.
type Vertex struct {
	*Node
	// Readiness hides the node's, which it completes with the rules for the kind.
	Readiness
	// Index is the vertex's place in Compiled.Vertices.
	Index int
	ID    resource.ID
	GVK   schema.GroupVersionKind
	// Desired is the registered object in normal form, with its namespace.
	Desired *unstructured.Unstructured
	Ignored []object.Pointer
	// Definition is the graph's own CRD for the kind, and Unserved tells that
	// the cluster does not serve the kind yet.
	Definition *Vertex
	Unserved   bool
	// Refusal is why the node cannot succeed, in a graph that was compiled NodeByNode.
	Refusal error
	// unavailable tells that the kind is Unserved only for now.
	unavailable bool
	// sharesDesired tells that Desired is an earlier graph's too.
	sharesDesired bool

	Edges []Edge
	// Awaited tells that a node explicitly depends on this one.
	Awaited bool
	// Within are the groups of an object, and Members the objects of a group.
	Within, Members []*Vertex
	// Rank orders deletion: a higher rank goes first.
	Rank int
}

// Edge leads to a dependency. An inferred one waits only until it is present.
type Edge struct {
	To       *Vertex
	Inferred bool
	// Present tells an edge that was asked for, and yet waits no longer than an inferred one.
	Present bool
}

// Label is what people call the vertex: its id, or else its object.
func (v *Vertex) Label() string {
	if v.Name != "" {
		return v.Name
	}
	return v.ID.String()
}

// Subject begins an error about the vertex.
func (v *Vertex) Subject() string {
	subject := v.ID.String()
	if v.IsGroup() || v.ID.Kind == "" || v.ID.Name == "" {
		subject = strings.TrimSpace("node " + cmp.Or(v.Name, v.ID.Kind))
	}
	if v.Source != "" {
		return v.Source + ": " + subject
	}
	return subject
}

// Compiled is a valid graph.
type Compiled struct {
	Name, Namespace string
	Owner           client.Object
	OwnerKind       schema.GroupVersionKind
	// Vertices has dependencies before their dependents, in a stable order.
	Vertices []*Vertex
	// Excluded are the objects whose condition is false and needs no cluster.
	Excluded []*Vertex
	ByID     map[resource.ID]*Vertex
	ByNode   map[*Node]*Vertex
	Releases []*Release

	schemes          []*runtime.Scheme
	runsCodeToDelete bool
}

// Empty tells whether the graph declares no object, so that applying it would
// prune everything, most likely by mistake. The graph's own Namespace in the
// state exists does not count as an object. An object whose condition is false
// does count, because it was left out on purpose.
func (g *Compiled) Empty() bool {
	ownNamespace := object.Ref(object.Namespace, "", g.Namespace)
	counts := func(v *Vertex) bool {
		onlyEnsuresNamespace := v.ID == ownNamespace && v.State == resource.Exists
		return !v.IsGroup() && !onlyEnsuresNamespace
	}
	return len(g.Excluded) == 0 && !slices.ContainsFunc(g.Vertices, counts)
}

type compiler struct {
	*Compiled
	graph    *Graph
	env      Env
	problems *multierror.Error
}

// Compile checks a graph, infers its edges and orders it. The error lists every problem.
func Compile(g *Graph, env Env) (*Compiled, error) {
	if g == nil {
		return nil, errors.New("the graph is nil")
	}
	c := &compiler{graph: g, env: env, Compiled: &Compiled{
		Name: g.Name, Namespace: g.HomeNamespace(), Owner: g.Owner, Releases: g.Releases,
		ByID: make(map[resource.ID]*Vertex, len(g.Nodes)), ByNode: make(map[*Node]*Vertex, len(g.Nodes)),
		schemes: slices.DeleteFunc([]*runtime.Scheme{g.Scheme, env.Scheme, clientgoscheme.Scheme}, func(s *runtime.Scheme) bool { return s == nil }),
	}}
	c.checkGraph()
	for _, n := range g.Nodes {
		c.addVertex(n)
	}
	if err := c.resolveScopes(); err != nil {
		return nil, err
	}
	c.checkVertices()
	c.checkSensitive()
	c.linkExplicit()
	c.checkCycles()
	if c.problems != nil {
		return nil, Problems(c.redacted(c.problems.Errors)...)
	}
	c.linkInferred()
	c.order()
	env.Forms.keep(c.Compiled)
	return c.Compiled, nil
}

// HomeNamespace is the namespace of the inventory and of objects that name none.
func (g *Graph) HomeNamespace() string {
	if g.Namespace == "" && g.Owner != nil {
		return cmp.Or(g.Owner.GetNamespace(), "default")
	}
	return cmp.Or(g.Namespace, "default")
}

// Problems joins independent errors, one to a line, or returns nil for none.
func Problems(errs ...error) error {
	joined := multierror.Append(nil, errs...)
	joined.ErrorFormat = func(errs []error) string {
		if len(errs) == 1 {
			return errs[0].Error()
		}
		var b strings.Builder
		fmt.Fprintf(&b, "%d problems:", len(errs))
		for _, err := range errs {
			b.WriteString("\n  - " + strings.ReplaceAll(err.Error(), "\n", "\n    "))
		}
		return b.String()
	}
	return joined.ErrorOrNil()
}

func (c *compiler) problem(v *Vertex, err error) {
	_, hasCause := err.(because) //nolint:errorlint // Only the outermost error is taken apart.
	if joined, ok := err.(interface{ Unwrap() []error }); ok && !hasCause {
		for _, each := range joined.Unwrap() {
			c.problem(v, each)
		}
	} else if err != nil {
		c.problems = multierror.Append(c.problems, v.Blame(Because(ErrInvalid, err)))
	}
}

func (c *compiler) kindOf(obj client.Object) (gvk schema.GroupVersionKind, err error) {
	if gvk = obj.GetObjectKind().GroupVersionKind(); gvk.Kind != "" && gvk.Version != "" {
		return gvk, nil
	}
	if _, ok := obj.(runtime.Unstructured); ok {
		return gvk, errors.New("needs apiVersion and kind")
	}
	for _, scheme := range c.schemes {
		if gvk, err = apiutil.GVKForObject(obj, scheme); err == nil {
			return gvk, nil
		}
	}
	return gvk, fmt.Errorf("the type %T is in no scheme: add it to the client's, pass graph.Scheme, or set its apiVersion and kind", obj)
}

// CheckType refuses a Go type that a scheme knows as another kind than gvk, since reading
// into it would silently give zero values. Any other type may be a view of the object.
func (g *Compiled) CheckType(like client.Object, gvk schema.GroupVersionKind) error {
	t := reflect.TypeOf(like)
	if _, untyped := like.(runtime.Unstructured); untyped || t == nil || t.Kind() != reflect.Pointer {
		return nil
	}
	empty, _ := reflect.New(t.Elem()).Interface().(runtime.Object) // like may be a nil pointer
	for _, scheme := range g.schemes {
		if kinds, _, err := scheme.ObjectKinds(empty); err == nil && !slices.Contains(kinds, gvk) && kinds[0].Group != metav1.GroupName {
			return fmt.Errorf("a %T cannot hold the kind %s of %s", like, gvk.Kind, gvk.GroupVersion())
		}
	}
	return nil
}

func (c *compiler) addVertex(n *Node) {
	v := &Vertex{Node: n, Readiness: n.Readiness}
	if n.Step != nil {
		v.ID = StepID(n.Name)
	}
	if n.Object != nil {
		c.takeObject(v)
	}
	c.problem(v, n.Err)
	c.ByNode[n] = v
	c.runsCodeToDelete = c.runsCodeToDelete || n.Step != nil || n.HasDeleteHooks() || n.HookSet != nil && !n.HookSet.None()
	if n.When != nil && len(n.DependsOn) == 0 {
		included, err := n.When(func(*Node, client.Object) error {
			return errors.New("a condition can read only the nodes that its node depends on")
		})
		if c.problem(v, err); !included && err == nil {
			v.Index = -1
			c.Excluded = append(c.Excluded, v)
			return
		}
	}
	v.Index = len(c.Vertices)
	c.Vertices = append(c.Vertices, v)
}

// takeObject gives a vertex its kind, its identity as it was registered, and its object in normal form.
func (c *compiler) takeObject(v *Vertex) {
	v.GVK = v.Object.GroupVersionKind()
	lacksKind := v.GVK.Kind == "" || v.GVK.Version == ""
	if lacksKind {
		var err error
		v.GVK, err = c.kindOf(v.Like)
		v.ID.Kind = v.GVK.Kind
		c.problem(v, err)
	}
	v.ID = resource.ID{Group: v.GVK.Group, Kind: v.GVK.Kind, Namespace: v.Object.GetNamespace(), Name: v.Object.GetName()}
	c.takeKindRules(v)
	if v.Desired = c.env.Forms.of(v); v.Desired != nil {
		v.sharesDesired = true
		return
	}
	v.Desired = v.Object.DeepCopy()
	if lacksKind {
		v.Desired.SetGroupVersionKind(v.GVK)
	}
	if v.Build == nil {
		object.EncodeUnknownText(v.Desired)
	}
	c.problem(v, object.Normalize(v.Desired))
}

func (c *compiler) takeKindRules(v *Vertex) {
	for _, rule := range slices.Backward(c.graph.KindRules) {
		if rule.Kind.Kind != v.ID.Kind || !rule.AnyGroup && rule.Kind.Group != v.ID.Group {
			continue
		}
		if err := c.CheckType(rule.Takes, v.GVK); err != nil {
			c.problem(v, fmt.Errorf("the readiness rule for its kind takes the wrong type: %w", err))
		}
		if v.ReadyWhen == nil {
			v.ReadyWhen, v.ReadyCondition = rule.ReadyWhen, rule.ReadyCondition
		}
		if v.FailWhen == nil {
			v.FailWhen, v.FailCondition = rule.FailWhen, rule.FailCondition
		}
	}
}

// resolveScopes gives each object its namespace, or takes it away.
func (c *compiler) resolveScopes() error {
	definitions := map[schema.GroupKind]*Vertex{}
	for _, v := range c.Vertices {
		if v.ID.GroupKind() == object.CRD && v.State != resource.Absent && !v.IsRef {
			definitions[schema.GroupKind{Group: object.String(v.Desired, "spec", "group"), Kind: object.String(v.Desired, "spec", "names", "kind")}] = v
		}
	}
	for _, n := range c.graph.Nodes {
		v := c.ByNode[n]
		if v.Desired == nil || v.GVK.Kind == "" || v.GVK.Version == "" {
			continue
		}
		v.Definition = definitions[v.ID.GroupKind()]
		namespaced := !object.ClusterScoped(v.ID.GroupKind())
		if v.Definition != nil {
			namespaced = object.String(v.Definition.Desired, "spec", "scope") != "Cluster"
		}
		if c.env.Namespaced != nil {
			switch served, err := c.env.Namespaced(v.GVK); {
			case errors.Is(err, ErrNotServed) || errors.Is(err, ErrUnavailable):
				v.Unserved, v.unavailable = true, errors.Is(err, ErrUnavailable)
			case err != nil:
				return err
			default:
				namespaced = served
			}
		}
		v.ID.Namespace = ""
		if namespaced {
			v.ID.Namespace = cmp.Or(v.Object.GetNamespace(), c.Namespace)
		}
		if v.sharesDesired {
			if v.Desired.GetNamespace() == v.ID.Namespace {
				continue
			}
			v.Desired, v.sharesDesired = v.Desired.DeepCopy(), false
		}
		v.Desired.SetNamespace(v.ID.Namespace)
		// A run keeps both forms of every object until it ends, and most are in normal form already.
		if c.env.Namespaced != nil && object.ShareEqual(v.Desired.Object, v.Object.Object) {
			v.Desired.Object = v.Object.Object
		}
	}
	return nil
}

// UnderOtherScope returns the node that has the same object as id, where one of the two has a namespace and the
// other has none, or nil. The scope of a kind that is not served has to be guessed, so two runs may differ in it.
func (g *Compiled) UnderOtherScope(id resource.ID) *Vertex {
	if object.BuiltIn(id.GroupKind()) {
		return nil
	}
	if id.Namespace != "" {
		id.Namespace = ""
		return g.ByID[id]
	}
	i := slices.IndexFunc(g.Vertices, func(v *Vertex) bool {
		return v.Unserved && v.ID.Namespace != "" && v.ID.GroupKind() == id.GroupKind() && v.ID.Name == id.Name
	})
	if i < 0 {
		return nil
	}
	return g.Vertices[i]
}
