package build

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/graph/spec/internal/manifest"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// release is what a unit with Helm or Argo CD hooks has beside its members.
type release struct {
	// runs are the hook Jobs and Pods, in the order in which they run.
	runs []*member
}

func (m *member) isHook() bool { return m.marks.Events&(manifest.Pre|manifest.Post) != 0 }

// sortHooks takes out of the unit's members the hooks that are run, and those
// that are never applied. It returns nil if no hook is left to order.
func (b *Builder) sortHooks(u *unit) *release {
	if !slices.ContainsFunc(u.members, func(m *member) bool { return m.marks.Hook != "" }) {
		return nil
	}
	ordinary := map[resource.ID]*member{}
	for _, m := range u.members {
		if m.marks.Hook == "" {
			ordinary[b.identity(m.Object)] = m
		}
	}
	r := &release{}
	u.members = slices.DeleteFunc(u.members, func(m *member) bool {
		switch twin := ordinary[b.identity(m.Object)]; {
		case m.marks.Hook == "":
			return false
		case m.off && (m.Runs() || m.marks.Events == 0):
		case m.marks.Events == 0:
			b.Report.Warnf(m.At, "%s is left out: a %s hook is never applied", m, m.marks.Hook)
		case m.Runs() && m.isHook():
			r.runs = append(r.runs, m)
		case twin != nil:
			// Charts repeat an object as a hook in order to have it early.
			twin.marks.Events |= m.marks.Events & manifest.Pre
		default:
			m.keepAsObject()
			return false
		}
		return true
	})
	slices.SortStableFunc(r.runs, func(x, y *member) int {
		return cmp.Or(cmp.Compare(x.marks.Weight, y.marks.Weight), strings.Compare(x.GetName(), y.GetName()))
	})
	if len(r.runs) == 0 && !slices.ContainsFunc(u.members, (*member).isHook) {
		return nil
	}
	return r
}

// keepAsObject fits a hook that is not run to being an ordinary node.
func (m *member) keepAsObject() {
	switch {
	case m.Runs():
		// Argo CD's Sync hook: a Job within its wave, which runs again when it changes.
		m.state = cmp.Or(m.state, resource.RecreateAware)
		if m.GetName() == "" {
			m.Unstructured = m.DeepCopy()
			m.SetName(strings.TrimRight(m.GetGenerateName(), "-."))
			m.SetGenerateName("")
		}
	case m.marks.Events&^manifest.Install == 0:
		// Helm never touches it again, and charts rely on that for generated passwords.
		m.state = cmp.Or(m.state, resource.CreateOnly)
	}
}

// addRelease groups the ordinary objects, and gives the unit the hooks that run around them.
func (b *Builder) addRelease(u *unit, r *release) *graph.Node {
	var objects []*member
	var objectNodes, early []*graph.Node
	for _, m := range u.members {
		switch {
		case m.marks.Events&manifest.Pre != 0:
			early = append(early, m.node)
		case !m.isHook() && !m.isGround():
			objects, objectNodes = append(objects, m), append(objectNodes, m.node)
		}
	}
	group := b.group(u, "release", objects).With(graph.DependsOn(early...))
	for _, m := range u.members {
		// A custom resource is made a post hook so that its controller is up first.
		// A built-in one is there for a hook Job, which must not be kept waiting.
		if m.isHook() && m.marks.Events&manifest.Pre == 0 && !m.off && !object.BuiltIn(m.Kind()) {
			m.node.With(graph.DependsOn(objectNodes...))
		}
	}
	var after []hooks.Hook
	for _, m := range r.runs {
		if len(objects) == 0 {
			b.Report.Warnf(m.At, "%s never runs: hooks run when the objects beside them change, and there are none", m)
		}
		if len(m.reads()) > 0 || len(m.conditions) > 0 {
			b.Report.Addf(m.At, "%s is a hook, so its patch and its condition cannot read a node: use overrides that leave it out", m)
		} else if job := jobHook(m.Object, b.Report); job != nil {
			u.before = append(u.before, onEvents(job, m.marks.Events&manifest.Pre)...)
			after = append(after, onEvents(job, m.marks.Events&manifest.Post)...)
		}
	}
	u.after = append(after, u.after...)
	return group
}

// onEvents returns the hook as it runs for the events of one side of a change, if there are any.
func onEvents(job hooks.Hook, events manifest.Events) []hooks.Hook {
	switch events {
	case 0:
		return nil
	case manifest.Pre, manifest.Post:
		return []hooks.Hook{job}
	}
	onInstall := events&manifest.Install != 0
	return []hooks.Hook{hooks.If(func(call hooks.Call) bool { return call.Install == onInstall }, job)}
}
