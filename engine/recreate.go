package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stateengine/stateengine/engine/internal/cluster"
	"github.com/stateengine/stateengine/engine/internal/handover"
	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/verdict"
	"github.com/stateengine/stateengine/engine/internal/walk"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// decideRecreate follows the server's word that no update will do, or the node's wish for none.
func (p *pass) decideRecreate(ctx context.Context, n *node, d decision, v verdict.Verdict) (decision, error) {
	d.action, d.mend = Recreate, false
	d.reason = strings.Join(v.Fields, ", ") + " cannot be changed in place"
	d.body = p.body(n, d.want, d.live, d.carried)
	if v.Way != verdict.Immutable {
		if d.reason = "the desired object changed, and the node is recreated on every change"; !n.RecreateOnChange {
			d.reason = "the replacement is not ready, and a ReplicaSet never replaces its pods"
		}
		if err := verdict.Replaceable(ctx, p.cluster, d.body, d.live); err != nil {
			return d, p.refusal(n, "create", err)
		}
	}
	kind, err := p.chooseHandover(ctx, n, d)
	if err != nil {
		return d, err
	}
	d.handover = &HandoverPlan{Kind: kind, Fields: v.Fields, Steps: handover.Steps(kind, d.live)}
	if !p.mayRecreate(n, d) {
		way := "give the node the state recreate-aware"
		if object.BuiltIn(n.ID.GroupKind()) && n.State == "" {
			way += ", or pass --recreate"
		}
		return d, fmt.Errorf("%s %w: to recreate the object, %s", strings.Join(v.Fields, ", "), ErrImmutable, way)
	}
	if err := p.checkRecreate(ctx, n, d); err != nil {
		return d, err
	}
	if p.rehearsal {
		err = p.foreseeHandover(ctx, n, d)
	}
	return d, err
}

// mendsReplicaSet tells whether live is a replacement that has not got ready, and
// that an update cannot mend, since a ReplicaSet never replaces its pods.
func (p *pass) mendsReplicaSet(n *node, live *unstructured.Unstructured) bool {
	member, _ := p.inventory.Member(n.ID)
	return n.is(object.ReplicaSet) && member.Handover != nil && member.Handover.From != live.GetUID() &&
		object.Judge(live, object.Context{}).Status != object.Ready
}

// mayRecreate also lets a graph that allows no recreate go back from an unfinished handover.
func (p *pass) mayRecreate(n *node, d decision) bool {
	member, _ := p.inventory.Member(n.ID)
	record := member.Handover
	return n.state == resource.RecreateAware || p.mendsReplicaSet(n, d.live) || record != nil && record.Kind != resource.Replace &&
		record.From != d.live.GetUID() && record.Selector == selectorOf(d.body)
}

func selectorOf(workload *unstructured.Unstructured) string {
	if !object.Serves(object.IDOf(workload).GroupKind()) {
		return ""
	}
	return object.Selector(workload, "spec", "selector").String()
}

func (p *pass) chooseHandover(ctx context.Context, n *node, d decision) (resource.Handover, error) {
	var failure error
	chosen := cmp.Or(n.Handover, handover.Choose(d.live, d.body, func(id resource.ID) bool {
		claim, err := p.neighbour(ctx, id)
		failure = cmp.Or(failure, optional(err))
		modes, _ := object.Get(claim, "spec", "accessModes").([]any)
		return slices.Contains(modes, "ReadWriteMany") || slices.Contains(modes, "ReadOnlyMany")
	}))
	return chosen, failure
}

// checkRecreate is the last word before anything is deleted.
func (p *pass) checkRecreate(ctx context.Context, n *node, d decision) error {
	if d.handover.Kind == resource.Replace && !p.allowsDataLoss(n) {
		switch data, err := p.dataIn(ctx, d.live); {
		case err != nil:
			return err
		case data != "":
			return fmt.Errorf("%s, and a recreate %w, since %s: to go on, set allowDataLoss on its node or pass --allow-data-loss", d.reason, ErrDataLoss, data)
		}
	}
	if n.facts().secret && slices.ContainsFunc(n.Ignored, func(pointer object.Pointer) bool {
		// Other tools keep a copy of the whole object in an annotation.
		harmless := pointer[0] == "metadata" && (pointer[1] != "annotations" || len(pointer) > 2 && pointer[2] != "*")
		return !harmless && !slices.Equal(pointer, object.Replicas)
	}) {
		return fmt.Errorf("%s, and a recreate %w, since its ignored fields may be secret and cannot be stored meanwhile: stop ignoring them, or rename the object", d.reason, ErrDataLoss)
	}
	if err := p.cluster.DryRun().Delete(ctx, d.live, cluster.Propagation(n.ID.GroupKind())); err != nil {
		return p.refusal(n, "delete", err)
	}
	return nil
}

// decideResume decides for an object that a handover has deleted.
func (p *pass) decideResume(ctx context.Context, n *node, d decision, record handover.Record) (decision, error) {
	old := &unstructured.Unstructured{Object: map[string]any{}}
	if err := utiljson.Unmarshal([]byte(cmp.Or(record.Carried, "{}")), &old.Object); err != nil {
		return d, fmt.Errorf("the record of its handover is damaged: %w", err)
	}
	carried, _, err := p.carried(ctx, n, d.want, old)
	d.action, d.resumed, d.changed, d.reason = Recreate, true, true, "the old object is deleted, and its replacement still to be created"
	d.body = p.body(n, d.want, old, carried)
	d.live, d.after = nil, d.body
	d.handover = &HandoverPlan{Kind: record.Kind, Steps: handover.Steps(record.Kind, d.body)[1:]}
	return d, err
}

// recreate records the handover and deletes the old object.
func (p *pass) recreate(ctx context.Context, n *node) (*unstructured.Unstructured, progress, error) {
	d := n.decision
	if n.is(object.StatefulSet) && d.handover.Kind == resource.Roll {
		// Dry runs do not add up, so a quota may yet refuse: the pods must still have their controller then.
		if _, _, err := handover.ExpandClaims(ctx, p.cluster, d.body); err != nil {
			return nil, progress{}, err
		}
	}
	pointers := n.Ignored
	if object.Get(d.live, object.Replicas...) != nil {
		pointers = append(slices.Clip(pointers), object.Replicas)
	}
	record := handover.Record{Kind: d.handover.Kind, From: d.live.GetUID(), Selector: selectorOf(d.live), Target: d.want.target()}
	if len(pointers) > 0 {
		carried, err := json.Marshal(object.Extract(object.Content(d.live), pointers))
		if err != nil {
			return nil, progress{}, err
		}
		record.Carried = string(carried)
	}
	p.inventory.Edit(n.ID, func(m *inventory.Member) { m.Handover, m.Finished = &record, "" })
	if err := p.flush(ctx); err != nil {
		return nil, progress{}, err
	}
	p.memory.cache.Saw(n.ID, nil)
	if err := handover.New(p.cluster, p.setID, n.ID, record).Detach(ctx, d.live); err != nil {
		return nil, progress{}, p.refusal(n, "delete", err)
	}
	p.did(n, Recreate)
	n.job = ""
	// Most objects are gone at once, and can be replaced without a wait.
	p.view.Expire(n.ID, time.Now())
	p.walker.Wake(n.at)
	return nil, waiting("deleting the old "+n.ID.Kind, walk.Nothing), nil
}

// resume creates the replacement, once what the old object left is ready for it.
func (p *pass) resume(ctx context.Context, n *node) (*unstructured.Unstructured, progress, error) {
	d := n.decision
	member, _ := p.inventory.Member(n.ID)
	services := map[string]labels.Set{}
	for _, v := range p.index.services[n.ID.Namespace] {
		if service := p.nodes[v.Index]; service.managed() && p.listed(v.ID) {
			services[v.ID.Name] = object.ServiceSelector(cmp.Or(service.facts().desired, v.Desired))
		}
	}
	wait, err := handover.New(p.cluster, p.setID, n.ID, *member.Handover).Prepare(ctx, d.body, services)
	if member.Handover.Kind == resource.Roll {
		for name := range services {
			id := object.Ref(object.Service, n.ID.Namespace, name)
			p.memory.cache.Saw(id, nil)
			p.view.Expire(id, time.Now())
		}
	}
	if err == nil && wait.Reason != "" {
		return nil, handingOver(wait, walk.Nothing), nil
	}
	var live *unstructured.Unstructured
	if p.prepareJob(n, d.body); err == nil {
		live, err = p.write(n, func() (*unstructured.Unstructured, error) { return p.cluster.Apply(ctx, d.body, nil) })
	}
	if cluster.OverQuota(err) || slices.ContainsFunc(cluster.Causes(err), func(field string) bool { return strings.HasSuffix(strings.ToLower(field), "nodeport") }) {
		// What the old object held is given back a moment after it is gone.
		err = cluster.Later(err)
	}
	return live, progress{}, err
}

func (p *pass) listed(id resource.ID) bool {
	_, ok := p.inventory.Member(id)
	return ok
}

func handingOver(wait handover.Wait, release walk.Level) progress {
	return progress{phase: Waiting, message: wait.Reason, on: wait.On, release: release}
}

// finishHandover cleans up once the node's object is ready and Services no longer need the old pods.
func (p *pass) finishHandover(ctx context.Context, n *node) (progress, error) {
	member, _ := p.inventory.Member(n.ID)
	if member.Handover == nil {
		return progress{}, nil
	}
	h := handover.New(p.cluster, p.setID, n.ID, *member.Handover)
	if !n.leaving && n.state != resource.Absent {
		if result, err := p.awaitServices(ctx, n, h); result.stops() || err != nil {
			return result, err
		}
	}
	wait, err := h.Finish(ctx)
	if err != nil {
		return progress{}, fmt.Errorf("cleaning up after its handover: %w", err)
	}
	if wait.Reason != "" {
		return handingOver(wait, walk.Nothing), nil
	}
	p.inventory.Edit(n.ID, func(m *inventory.Member) { m.Handover = nil })
	return progress{}, nil
}
