package task

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/retain"
	"github.com/stateengine/stateengine/engine/internal/stage"
	"github.com/stateengine/stateengine/internal/apierror"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// keep lists the stages of an object that stays in the cluster.
func (v removalVisit) keep(terms retain.Terms) []stage.Stage {
	stages := []stage.Stage{stage.Do(func() { v.node.Publish(func(s *Snapshot) { s.Done = v.Action }) })}
	if v.Action == stage.Keep {
		v.task.prune.Keep(v.candidate(), terms)
		stages, v.Lingers = append(stages, v.protect(terms)...), !terms.DropsEntry()
	} else if terms == retain.Ceded {
		stages = append(stages, references{v.visit}.removalIfInventoryOwns()...)
	}
	switch terms {
	case retain.ForNow:
		v.Readiness.Status = object.Held
		return append(stages, stage.Stop(stage.Hold(v.Reason)))
	case retain.Listed:
		return append(stages, stage.Stop(stage.Done(v.Reason)))
	}
	if v.member.Handover != nil && !v.env.Orphaning {
		if object.Judge(v.Live, object.Context{}).Status != object.Ready {
			return append(stages, stage.Stop(stage.Hold(v.Reason+"; its detached pods stay until it is ready")))
		}
		stages = append(stages, v.cleanUp(*v.member.Handover)...)
	}
	return append(stages, stage.Do(v.forget), stage.Stop(stage.Done(v.Reason)))
}

// protect lists the stages that protect a kept object from later runs, and from the deletion of the graph's owner.
func (v removalVisit) protect(terms retain.Terms) (stages []stage.Stage) {
	if v.Live == nil {
		return nil
	}
	if terms.DropsEntry() {
		stages = append(stages, stage.Do(v.remember))
	}
	if terms.DropsEntry() || v.env.Destroying {
		stages = append(stages, references{v.visit}.removal()...)
	}
	keptByItsNode := terms == retain.Released && (v.node.Keep || v.node.State == resource.Exists)
	if keptByItsNode && object.MarkedToKeep(v.Live) == "" && object.Annotation(v.Live, object.ReleasedAnnotation) == "" {
		stages = append(stages, v.markReleased())
	}
	return stages
}

// markReleased returns the stage that notes on the object itself that it was kept, which an inventory from a backup would not know.
func (v removalVisit) markReleased() stage.Stage {
	return stage.Stage{Name: "annotate it as released", Effects: v.writeEffects(), Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
		live, err := findAnyVersion(ctx, w.Reader, v.node.Vertex)
		if live != nil {
			_, err = w.Edit(ctx, live, func(u *unstructured.Unstructured) {
				object.Set(u, "true", "metadata", "annotations", object.ReleasedAnnotation)
			})
		}
		if apierror.Refused(err) {
			v.node.Warn("it could not be annotated as released: " + err.Error())
			return stage.Progress{}, nil
		}
		return stage.Progress{}, err
	}}
}

// keepingIfHeld returns the stages, changed so that a workload which one of them holds counts as kept. What its pods use then stays too.
func (v removalVisit) keepingIfHeld(stages []stage.Stage) []stage.Stage {
	for i, s := range stages {
		stages[i].Run = func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			progress, err := s.Run(ctx, w)
			if progress.Phase == stage.Held && v.node.Leaving {
				v.task.prune.Keep(v.candidate(), retain.ForNow)
			}
			return progress, err
		}
	}
	return stages
}

// remember notes an object whose entry is being dropped in the entries of the objects
// that must not go while it exists: its Namespace, CRD and owners, what its pods use, and its passwords.
func (v removalVisit) remember() {
	id, records := v.node.ID, v.env.Inventory
	records.AddContent(object.Ref(object.Namespace, "", id.Namespace), id)
	if mapping, err := v.reader.Mapper().RESTMapping(id.GroupKind()); err == nil {
		records.AddContent(object.Ref(object.CRD, "", mapping.Resource.GroupResource().String()), id)
	}
	for _, ref := range v.Live.GetOwnerReferences() {
		group := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group
		for _, namespace := range []string{id.Namespace, ""} {
			records.AddContent(resource.ID{Group: group, Kind: ref.Kind, Namespace: namespace, Name: ref.Name}, id)
		}
	}
	for _, used := range retain.Needs(v.Live) {
		records.AddUser(used, id)
	}
	for _, name := range retain.SpecStrings(v.Live) {
		if secret, _ := records.Member(object.Ref(object.Secret, id.Namespace, name)); secret.CreateOnly {
			records.AddUser(secret.ID, id)
		}
	}
}

// Dissolve lists the last stages of a destroy. The inventory stays while it lists something that was kept for want of a permission.
func Dissolve(env *Env) []stage.Stage {
	records := env.Inventory
	jobs := env.Hooks.DeleteJobs()
	if env.Orphaning {
		jobs = stage.Do(func() {})
	}
	return []stage.Stage{jobs, {
		Name:    "delete the inventory, unless it lists an object that is kept",
		Effects: []cluster.Effect{{Kind: cluster.Delete, Object: records.ID()}},
		Run: func(ctx context.Context, w *cluster.Writer) (stage.Progress, error) {
			if len(records.Members())+len(records.Summary().Steps) > 0 {
				records.MarkDestroyed()
				return stage.Progress{}, nil
			}
			return stage.Progress{}, records.Delete(ctx, w)
		},
	}}
}
