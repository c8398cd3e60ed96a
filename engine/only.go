package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stateengine/stateengine/internal/model"
)

// selectOnly resolves Options.Only to the vertices that it covers.
func (r *run) selectOnly() error {
	if len(r.opts.Only) == 0 {
		return nil
	}
	if r.destroying {
		return errors.New("a destroy cannot be limited to some nodes: give them as absent instead")
	}
	r.selected = make([]bool, len(r.graph.Vertices))
	var problems []error
	for _, name := range r.opts.Only {
		found := false
		for _, v := range r.graph.Vertices {
			if v.Label() == name || strings.EqualFold(v.ID.Kind+"/"+v.ID.Name, name) ||
				strings.EqualFold(v.ID.Kind+"/"+v.ID.Namespace+"/"+v.ID.Name, name) {
				found, r.selected[v.Index] = true, true
				for _, member := range v.Members {
					r.selected[member.Index] = true
				}
			}
		}
		if !found {
			problems = append(problems, fmt.Errorf("only: no node is called %q; use an id, or Kind/name", name))
		}
	}
	// A group whose members are all selected has its Before hooks run, so it gets its After hooks too.
	for _, v := range r.graph.Vertices {
		if len(v.Members) > 0 && !slices.ContainsFunc(v.Members, func(m *model.Vertex) bool { return !r.selected[m.Index] }) {
			r.selected[v.Index] = true
		}
	}
	return model.Problems(problems...)
}
