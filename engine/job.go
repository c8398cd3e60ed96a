package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// tendJob records a Job's result, so that one that deletes itself is neither
// missed nor run again. It stops the step if the Job is over and gone, or going.
func (p *pass) tendJob(ctx context.Context, n *node, live *unstructured.Unstructured, want *desired) (progress, error) {
	if !n.is(object.Job) || n.IsRef {
		return progress{}, nil
	}
	member, _ := p.inventory.Member(n.ID)
	var state object.Readiness
	replaced := member.Handover != nil && (live == nil || live.GetUID() == member.Handover.From)
	if live != nil && p.owns(n, live) {
		if state = object.Judge(live, object.Context{}); state.Status == object.Ready && !replaced {
			member.Finished = object.Digest(object.Annotation(live, object.FingerprintAnnotation))
		}
		if err := p.recordJob(ctx, n, live, member.Finished, state); err != nil {
			return progress{}, err
		}
	}
	if live != nil && !object.Terminating(live) || replaced && n.job == "" && member.Finished != want.target() {
		return progress{}, nil
	}
	switch {
	case member.Finished == want.target() || member.Finished != "" && !n.managed():
		n.decision = decision{action: None, reason: "it has run, and is gone", want: want}
		if p.rehearsal {
			return done(""), nil
		}
		return p.finish(ctx, n, live, object.Readiness{Status: object.Ready, Reason: n.decision.reason})
	case p.rehearsal:
	case state.Status == object.Failed && (n.job != "" || holdsResult(live)):
		return progress{}, errors.New(state.Reason)
	case n.job != "":
		return progress{}, errors.New("it was deleted before it finished")
	}
	return progress{}, nil
}

func (p *pass) recordJob(ctx context.Context, n *node, live *unstructured.Unstructured, finished string, state object.Readiness) error {
	if p.rehearsal {
		return nil
	}
	p.inventory.Edit(n.ID, func(m *inventory.Member) { m.Finished = finished })
	over := state.Status == object.Ready || state.Status == object.Failed || object.Terminating(live)
	if !over || !holdsResult(live) {
		return nil
	}
	if err := p.flush(ctx); err != nil {
		return err
	}
	return p.releaseJob(ctx, n, live)
}

func holdsResult(job *unstructured.Unstructured) bool {
	return job != nil && slices.Contains(job.GetFinalizers(), object.JobFinalizer)
}

// releaseJob removes the engine's own finalizer, if the object has it.
func (p *pass) releaseJob(ctx context.Context, n *node, live *unstructured.Unstructured) error {
	if !holdsResult(live) {
		return nil
	}
	p.view.Expire(n.ID, time.Now())
	_, err := p.cluster.Edit(ctx, live, func(u *unstructured.Unstructured) {
		u.SetFinalizers(slices.DeleteFunc(u.GetFinalizers(), func(f string) bool { return f == object.JobFinalizer }))
	})
	return client.IgnoreNotFound(err)
}

// prepareJob readies a Job's body and entry for its creation.
func (p *pass) prepareJob(n *node, body *unstructured.Unstructured) {
	if !n.is(object.Job) {
		return
	}
	p.inventory.Edit(n.ID, func(m *inventory.Member) { m.Finished = "" })
	if deletesItself(body) && !n.NoWait && n.state != resource.Exists {
		body.SetFinalizers(append(body.GetFinalizers(), object.JobFinalizer))
	}
}

func deletesItself(job *unstructured.Unstructured) bool {
	return object.Get(job, "spec", "ttlSecondsAfterFinished") != nil
}

func keepJobFinalizer(body, live *unstructured.Unstructured) {
	if holdsResult(live) && object.Judge(live, object.Context{}).Status != object.Ready {
		body.SetFinalizers(append(body.GetFinalizers(), object.JobFinalizer))
	}
}

// awaitJob remembers which Job's result the pass waits for. Nobody will see the
// result of one that is not awaited and deletes itself, so starting it has to count.
func (p *pass) awaitJob(n *node, live *unstructured.Unstructured) {
	if !n.is(object.Job) || n.IsRef {
		return
	}
	n.job = live.GetUID()
	if n.NoWait && deletesItself(live) {
		p.inventory.Edit(n.ID, func(m *inventory.Member) { m.Finished = n.decision.want.target() })
	}
}
