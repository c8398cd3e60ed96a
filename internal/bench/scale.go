package main

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/budget"
)

const memoryLimit = 300e6

// A shape gives each object after the first its dependency, if it has one.
type shape struct {
	name       string
	dependency func(i int) int
}

var shapes = []shape{
	{"Flat", nil},
	{"Chain", func(i int) int { return i - 1 }},
	{"Star", func(int) int { return 0 }},
}

// scaled is the runs of one shape at one size.
type scaled struct {
	first, unchanged series
	inventory        int
}

// scale measures the growth of stateengine's own costs. There is no delay,
// which would only add minutes of waiting to a chain.
func (l *lab) scale(ctx context.Context) (*section, error) {
	small := budget.Size / l.shrink
	large := 10 * small
	s := &section{}
	s.costs("Graph")
	var all series
	inventory := 0
	for _, shape := range shapes {
		few, err := l.scaleTo(ctx, shape, small, l.runs)
		if err != nil {
			return nil, err
		}
		many, err := l.scaleTo(ctx, shape, large, l.largeRuns)
		if err != nil {
			return nil, err
		}
		report := func(work string, few, many series) {
			s.cost(fmt.Sprintf("%s of %s, %s", shape.name, count(small), work), few)
			s.cost(fmt.Sprintf("%s of %s, %s", shape.name, count(large), work), many)
			s.within(shape.name+", "+work+": at most %g× the CPU time for 10× the objects", 12, many.cpu(), few.cpu())
		}
		report("first apply", few.first, many.first)
		report("unchanged", few.unchanged, many.unchanged)
		all, inventory = slices.Concat(all, many.first, many.unchanged), max(inventory, many.inventory)
	}
	s.target("Under "+megabytes(memoryLimit), megabytes(all.worst().memory), all.worst().memory < memoryLimit)
	s.target("The inventory fits in 1,024 KiB", count(inventory>>10)+" KiB", inventory <= corev1.MaxSecretSize)
	return s, nil
}

func (l *lab) scaleTo(ctx context.Context, shape shape, n, runs int) (result scaled, err error) {
	var edges []edge
	for i := 1; i < n && shape.dependency != nil; i++ {
		edges = append(edges, edge{i, shape.dependency(i)})
	}
	for range runs {
		j, err := l.newJob(ctx, budget.Objects(n), edges...)
		if err != nil {
			return result, err
		}
		for _, results := range []*series{&result.first, &result.unchanged} {
			one, err := l.succeed(ctx, l.near, ours, ours.args(j, false))
			if err != nil {
				return result, err
			}
			*results = append(*results, one)
		}
		if err := l.verifyWrites(ctx, j, edges); err != nil {
			return result, err
		}
		var inventory corev1.ConfigMap
		if err := l.client.Get(ctx, client.ObjectKey{Namespace: j.namespace, Name: "stateengine.app"}, &inventory); err != nil {
			return result, err
		}
		result.inventory = inventory.Size()
	}
	return result, nil
}

// verifyWrites checks that each object was written after its dependency. One etcd numbers all writes.
func (l *lab) verifyWrites(ctx context.Context, j job, edges []edge) error {
	live, err := l.verify(ctx, j)
	if err != nil {
		return err
	}
	for _, e := range edges {
		from, to := live[e.from], live[e.to]
		order, err := resourceversion.CompareResourceVersion(from.GetResourceVersion(), to.GetResourceVersion())
		if err != nil {
			return err
		}
		if order < 0 {
			return fmt.Errorf("%s %s was written before %s %s", from.GetKind(), from.GetName(), to.GetKind(), to.GetName())
		}
	}
	return nil
}
