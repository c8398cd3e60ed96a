package render

import "strings"

// deepestBranch keeps a long chain from marching off the window. What lies
// deeper begins a tree of its own.
const deepestBranch = 12

type tree struct {
	Style
	picture Picture
	out     strings.Builder
	roots   []int
	// unfolded are the nodes whose dependencies have been listed.
	unfolded []bool
}

// Tree lists each node that nothing waits for, with what it waits for below it.
func (s Style) Tree(picture Picture) string {
	t := tree{Style: s, picture: picture, unfolded: make([]bool, len(picture))}
	needed := make([]bool, len(picture))
	for _, shape := range picture {
		for _, e := range shape.Edges {
			needed[e.To] = true
		}
	}
	for i := range picture {
		if !needed[i] {
			t.roots = append(t.roots, i)
		}
	}
	for next := 0; next < len(t.roots); next++ {
		if root := t.roots[next]; !t.unfolded[root] {
			t.branch(root, false, "", 0)
		}
	}
	return t.out.String()
}

func (t *tree) branch(i int, inferred bool, indent string, depth int) {
	shape := t.picture[i]
	var notes []string
	if shape.State != "" {
		notes = append(notes, string(shape.State))
	}
	if inferred {
		notes = append(notes, "inferred")
	}
	edges := t.picture.drawnEdges(i)
	switch {
	case len(edges) == 0:
	case t.unfolded[i]:
		notes, edges = append(notes, "see above"), nil
	case depth == deepestBranch:
		notes, edges, t.roots = append(notes, "see below"), nil, append(t.roots, i)
	default:
		t.unfolded[i] = true
	}
	t.out.WriteString(Label(shape.Node, shape.Object))
	if len(notes) > 0 {
		t.out.WriteString(t.Paint(Dim, " ["+strings.Join(notes, ", ")+"]"))
	}
	if Acts(shape.Action) {
		t.out.WriteString(t.Paint(looks[shape.Action].color, " will "+string(shape.Action)))
	}
	t.out.WriteString("\n")
	for n, e := range edges {
		fork, rail := "├── ", "│   "
		if n == len(edges)-1 {
			fork, rail = "└── ", "    "
		}
		t.out.WriteString(t.Paint(Dim, indent+fork))
		t.branch(e.To, e.Inferred, indent+rail, depth+1)
	}
}
