package expr

import (
	"cmp"
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// ordered is a function that no expression can spell.
const ordered = "@ordered"

// orderLoops has every loop over a map take its keys in order. CEL's own order
// is random, so a list made from a map would look changed in every run.
func orderLoops(tree *ast.AST) {
	factory, id := ast.NewExprFactory(), ast.MaxID(tree)
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() != ast.ComprehensionKind {
			return
		}
		// cel.bind and optMap are loops over an empty list, and are known by that.
		if loop := e.AsComprehension(); loop.IterRange().Kind() != ast.ListKind {
			id++
			e.SetKindCase(factory.NewComprehensionTwoVar(e.ID(), factory.NewCall(id, ordered, loop.IterRange()),
				loop.IterVar(), loop.IterVar2(), loop.AccuVar(), loop.AccuInit(), loop.LoopCondition(), loop.LoopStep(), loop.Result()))
		}
	}))
}

func orderedFunction() cel.EnvOption {
	same := cel.TypeParamType("T")
	return cel.Function(ordered, cel.Overload("ordered", []*cel.Type{same}, same, cel.UnaryBinding(func(v ref.Val) ref.Val {
		if m, ok := v.(traits.Mapper); ok {
			return orderedMap{m}
		}
		return v
	})))
}

type orderedMap struct{ traits.Mapper }

func (m orderedMap) Iterator() traits.Iterator {
	var keys []ref.Val
	for it := m.Mapper.Iterator(); it.HasNext() == types.True; {
		keys = append(keys, it.Next())
	}
	slices.SortFunc(keys, func(a, b ref.Val) int {
		var order types.Int
		if comparer, ok := a.(traits.Comparer); ok {
			order, _ = comparer.Compare(b).(types.Int)
		}
		return cmp.Or(cmp.Compare(a.Type().TypeName(), b.Type().TypeName()), int(order))
	})
	return types.NewRefValList(types.DefaultTypeAdapter, keys).Iterator()
}
