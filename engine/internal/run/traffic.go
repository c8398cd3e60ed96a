package run

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/stateengine/stateengine/engine/internal/schedule"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/engine/internal/task"
	"github.com/stateengine/stateengine/engine/internal/traffic"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// planTraffic ends the planning round. Whether a Service keeps its pods depends on nodes
// between which there is no edge, so the nodes that it concerns are planned again
// now that all have a decision, and then each change gets its verdict.
func (pl planner) planTraffic(ctx context.Context, r *round) error {
	scenes := &task.Scenes{}
	for _, p := range []*pass{r.graph, r.prune} {
		p.env.Scenes = scenes
		if err := pl.planAgain(ctx, p); err != nil {
			return err
		}
	}
	r.graph.env.Scenes = &task.Scenes{}
	r.outages = map[resource.ID]traffic.Outage{}
	namespaces := map[string]bool{}
	for _, n := range r.nodes() {
		if kind := n.ID.GroupKind(); kind == object.Service || object.Serves(kind) {
			d := n.Snapshot().Decision
			namespaces[n.ID.Namespace] = namespaces[n.ID.Namespace] || d.Action.Writes() || d.Handover != nil || d.Action == stage.Keep
		}
	}
	for namespace, concerned := range namespaces {
		if !concerned && !pl.opts.RollbackOnFailure {
			continue
		}
		var scene traffic.Scene
		err := pl.retry(ctx, func() (err error) {
			scene, err = task.SceneOf(ctx, r.graph.env, r.graph.reader, peers{pass: r.graph}, namespace)
			return err
		})
		if err != nil {
			return err
		}
		assessed := scene.Assess()
		pl.judge(r, assessed)
		maps.Copy(r.outages, assessed.Outages)
		if pl.opts.RollbackOnFailure {
			r.idle = append(r.idle, scene.Idle()...)
		}
	}
	return pl.judgeRoutes(ctx, r)
}

// planAgain visits the nodes whose stages depend on the scene.
func (pl planner) planAgain(ctx context.Context, p *pass) error {
	again := &pass{reader: p.reader}
	for _, n := range p.nodes {
		if s := n.Snapshot(); s.Decision.NeedsScene && s.Phase.Succeeded() {
			again.nodes = append(again.nodes, n)
		}
	}
	again.edges = make([][]schedule.Edge, len(again.nodes))
	return again.walk(ctx, pl.call, revisitor{pl, p})
}

// revisitor plans some nodes of a pass again, with all of that pass as their peers.
type revisitor struct {
	planner
	whole *pass
}

func (r revisitor) visit(ctx context.Context, _ *pass, n *node) (stage.Progress, error) {
	return r.planner.visit(ctx, r.whole, n)
}

// judge puts the verdicts on their nodes. In a run that allows no loss, a loss refuses its node.
func (pl planner) judge(r *round, assessed traffic.Assessment) {
	for id, warnings := range assessed.Warnings {
		for _, warning := range warnings {
			r.nodeOf(id).Warn(warning)
		}
	}
	for id, duties := range assessed.Duties {
		if duties.Refused != "" {
			refuseForTraffic(r.nodeOf(id), errors.New(duties.Refused))
		}
	}
	for id, verdict := range assessed.Verdicts {
		n := r.nodeOf(id)
		n.Publish(func(s *task.Snapshot) { s.Traffic = verdict })
		s := n.Snapshot()
		if verdict.Loss != traffic.Downtime && s.Decision.StartsRollout() && s.Decision.Unchecked == "" && object.HasReadyPods(s.Decision.Live) {
			n.Warn(traffic.RolloutWarning(s.Decision.After))
		}
		// To refuse a change that has begun would only leave it half done.
		begins := s.Decision.Action.Writes() && !s.Decision.Resumed
		// But an overlap whose replacement is there can rest as it is, with both sets of pods.
		mayRest := !s.Decision.Action.Writes() && s.Decision.Handover != nil && s.Decision.Handover.Kind == resource.Overlap && verdict.Loss == traffic.Downtime
		// A route that is not written loses traffic by the change of its backend.
		if pl.opts.NoDowntime && (begins || mayRest || traffic.IsRoute(id.GroupKind())) && verdict.Loss != traffic.NoLoss && !verdict.Allowed {
			way := "set allowDowntime on " + n.Label()
			if n.Leaving {
				way = "keep it in the graph with the state absent and allowDowntime"
			}
			refuseForTraffic(n, fmt.Errorf("the change %w: %s; to accept that, %s", traffic.ErrDowntime, verdict.Reason, way))
		}
	}
}

func refuseForTraffic(n *node, err error) {
	n.refusedForTraffic = true
	refuse(n, err)
}

// refuse fails the plan of a node, unless it has failed already.
func refuse(n *node, err error) {
	if n.Snapshot().Phase.Succeeded() {
		n.publish(stage.Progress{Phase: stage.Failed, Message: err.Error()}, err)
	}
}
