package traffic

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
)

// serviceCase is one Service with the workloads that it serves now, and those that it will.
type serviceCase struct {
	Scene
	Assessment
	service Service
	// near are those that it may concern at all.
	near, old, coming []Workload
}

// assess finds a way for a Service to keep an endpoint throughout the run. If there is none, it gives the verdict of downtime.
func (s Scene) assess(service Service, a Assessment) {
	c := &serviceCase{Scene: s, Assessment: a, service: service, near: s.around(service)}
	c.guardGates()
	if c.judgeNewBackend(); service.Before == nil {
		c.pinIdle()
		return
	}
	if service.changes() {
		a.judge(service.id(), Verdict{Loss: NoLoss})
	}
	c.old = slices.DeleteFunc(slices.Clone(c.near), func(w Workload) bool { return !service.serves(w) })
	if reason := c.lostAddress(); reason != "" {
		c.verdict(Downtime, service.Vertex, reason)
	}
	c.judgeRoutes()
	if service.After == nil || service.Recreated {
		for _, w := range c.old {
			if w.First {
				c.verdict(Downtime, w.Vertex, w.stopsFirst())
			}
			if service.marked(w, object.PinLabel) && w.Way != Removed {
				c.pin(w)
			}
		}
		return
	}
	c.findComing()
	if c.pinIdle(); len(c.old) == 0 {
		return
	}
	if len(Selector(c.service.After)) == 0 && !service.Unknown {
		if service.changes() {
			c.warn(service.ID, "without a selector its endpoints no longer follow any pods, so something else has to keep them up to date")
		}
		return
	}
	c.inheritReplicas()
	for _, w := range c.old {
		c.pin(w)
		c.judgeConnections(w)
		c.judgeAdoption(w)
		c.judgeSuccession(w)
	}
	if reason := c.keepEndpoints(); reason != "" {
		c.giveUp(reason)
	}
	c.judgeTargets()
}

func (c *serviceCase) lostAddress() string {
	switch s, id := c.service, c.service.id(); {
	case !s.changes():
	case s.After == nil && HasPublicAddress(s.Before):
		return fmt.Sprintf("%s is deleted, and its public address goes with it: a Service that takes its place gets another address", id)
	case s.After == nil:
		return fmt.Sprintf("%s is deleted, and its address goes with it", id)
	case s.Recreated:
		return fmt.Sprintf("%s is missing for a moment, and may get another address", id)
	case !s.Unknown && lostAddress(s.After, s.Before) != "":
		return fmt.Sprintf("%s loses %s", id, lostAddress(s.After, s.Before))
	}
	return ""
}

// findComing finds the workloads that the Service will reach. A Service does not
// switch to a workload that the run leaves without the new labels.
func (c *serviceCase) findComing() {
	s := &c.service
	want := Selector(s.After)
	for _, w := range c.near {
		lags := w.After != nil && !w.Unknown && object.Selects(want, w.Declared) && !object.Selects(want, object.PodLabels(w.After))
		if lags && len(c.old) > 0 && ChangesSelector(s.After, s.Before) {
			c.warn(s.ID, "it is not switched, because this run gives %s no pods for the new selector", w.Label())
			s.After = s.Before
			break
		}
	}
	for _, w := range c.near {
		// A selector that is built from other nodes is taken to follow the workloads that it has now.
		follows := s.Unknown && s.serves(w)
		if w.WillServe(s.After) || follows && w.replicas() > 0 {
			c.coming = append(c.coming, w)
		}
	}
}

func (c *serviceCase) isComing(w Workload) bool {
	return slices.ContainsFunc(c.coming, func(other Workload) bool { return other.ID == w.ID })
}

// stays tells whether the Service, as it is now, will reach a workload's new pods too.
func (c *serviceCase) stays(w Workload) bool {
	return w.WillServe(c.service.Before) && !c.service.marked(w, object.BridgeLabel)
}

// holdsOn tells whether a workload keeps ready pods in the Service, with no help, until the Service no longer needs them.
func (c *serviceCase) holdsOn(w Workload) bool {
	switch {
	case w.Way == Removed:
		return !w.First && (!w.Absent || c.AbsentMayWait(w.ID.Namespace))
	case w.Way == Overlap, w.Way != Roll && c.service.servesDetached(w):
		return true
	}
	return c.stays(w) && w.gap() == ""
}

// keepEndpoints hands out the duties by which the Service always has an endpoint, or says why it may have none.
func (c *serviceCase) keepEndpoints() (downtime string) {
	id, custom := c.service.id(), c.Index.SelectsCustom(c.service.id().Namespace, Selector(c.service.After))
	switch {
	case len(c.coming) > 0 || custom:
	case c.service.Vertex == nil:
		return fmt.Sprintf("%s is not managed by this graph, and will lose its pods: it reaches none of the new ones", id)
	default:
		return fmt.Sprintf("%s will lose its pods, since no workload of the graph will have pods with its labels and ports", id)
	}
	if slices.ContainsFunc(c.old, c.holdsOn) {
		return ""
	}
	// Every workload's old pods leave. The last that can is made to take the Service along, or to wait for the others.
	for _, w := range slices.Backward(c.old) {
		reason := c.lead(w)
		if reason == "" {
			return ""
		}
		downtime = cmp.Or(downtime, fmt.Sprintf("%s may have no endpoint for a while, because %s", id, reason))
	}
	return downtime
}

// lead gives a workload the duty by which the Service keeps an endpoint, or says why the workload cannot do that.
func (c *serviceCase) lead(w Workload) (obstacle string) {
	switch {
	case w.First:
		return w.stopsFirst()
	case w.Way == Removed:
		return w.Label() + " is absent, and other nodes wait for its deletion: remove that dependency"
	case !c.isComing(w):
		return c.waitForOthers(w)
	case w.gap() != "":
		return w.gap()
	case !hasPortFor(c.service.Before, w.After):
		return "the new pods of " + w.Label() + " lack the port that it leads to: keep the port's name"
	}
	return c.follow(w)
}

// waitForOthers has a workload that leaves the Service keep its pods until the Service's new workloads serve it.
func (c *serviceCase) waitForOthers(w Workload) (obstacle string) {
	var awaited []*model.Vertex
	for _, other := range c.coming {
		awaited = append(awaited, other.Vertex)
	}
	if c.service.changes() {
		awaited = append(awaited, c.service.Vertex)
	}
	// To wait for a workload that may itself be waiting could take for ever.
	mayBeWaiting := func(v *model.Vertex) bool {
		place, isWorkload := c.lookup.places[v.ID]
		return isWorkload && c.workload(place).LeavesServices()
	}
	if len(c.coming) == 0 || slices.ContainsFunc(awaited, mayBeWaiting) || dependsOnAny(awaited, mayBeWaiting) {
		return "the pods of " + w.Label() + " leave it before others are certain to be ready: make the two changes in separate runs"
	}
	c.assign(w, func(d *Duties) { d.After = append(d.After, awaited...) })
	return ""
}

// follow has the Service select a workload's old and new pods alike while those are replaced.
func (c *serviceCase) follow(w Workload) (obstacle string) {
	s := c.service
	if !s.Writable {
		return "it cannot be written to follow the pods of " + w.Label()
	}
	isWorkload := func(v *model.Vertex) bool { return object.Serves(v.ID.GroupKind()) }
	if s.Hooked && dependsOnAny([]*model.Vertex{s.Vertex}, isWorkload) {
		return "it has Before hooks and depends on a workload, so it cannot follow the pods of " + w.Label() + ": remove that dependency"
	}
	selector := Selector(s.After)
	if w.Way == InPlace || s.Unknown {
		selector = object.Strings(w.After, "spec", "selector", "matchLabels")
	}
	isStranger := func(pod labels.Set) bool {
		return !s.Unknown && !object.Selects(Selector(s.Before), pod) && !object.Selects(Selector(s.After), pod)
	}
	if len(selector) == 0 || w.Way == InPlace && slices.ContainsFunc(w.Neighbours, isStranger) {
		return "no selector finds just the old and the new pods of " + w.Label() + ": give its node recreateOn: change"
	}
	c.assign(w, func(d *Duties) { d.Follow = append(d.Follow, Move{s.Vertex, selector}) })
	return ""
}

// giveUp gives the verdict of downtime. But if the graph declares a selector that would reach
// the new pods, and only this run does not write it, then the old pods stay instead.
func (c *serviceCase) giveUp(reason string) {
	s := c.service
	wouldServe := func(w Workload) bool {
		return w.replicas() > 0 && object.Selects(s.Declared, object.PodLabels(w.After))
	}
	if !s.Unknown && !labels.Equals(s.Declared, Selector(s.After)) && slices.ContainsFunc(c.near, wouldServe) {
		if c.keepOldPods() {
			return
		}
	}
	cause := s.Vertex
	if i := slices.IndexFunc(c.old, Workload.changes); i >= 0 && (len(c.coming) > 0 || !s.changes()) {
		cause = c.old[i].Vertex
	}
	if cause != nil {
		c.outage(cause, len(c.coming) == 0, reason)
	}
}

// outage gives the verdict of downtime for a Service that stays.
func (c *serviceCase) outage(cause *model.Vertex, lasting bool, reason string) {
	s := c.service
	c.Outages[s.id()] = Outage{Verdict{Downtime, reason, c.allows(Downtime, cause)}, lasting}
	c.verdict(Downtime, cause, reason)
	if s.Vertex == nil && len(c.coming) == 0 {
		c.warn(cause.ID, "%s", reason)
	} else {
		c.warn(cause.ID, "expect downtime: %s", reason)
	}
}

// keepOldPods keeps the pods that a Service has from changing, and tells whether that saves the Service.
func (c *serviceCase) keepOldPods() (saved bool) {
	for _, w := range c.old {
		switch reason := c.service.Label() + " is not switched in this run, and would lose its pods"; {
		case c.stays(w):
		case c.holdsOn(w):
			c.warn(w.ID, "its old pods stay, because %s", reason)
			saved = true
		case w.Way != Removed:
			c.assign(w, func(d *Duties) { d.Blocked = reason })
			saved = true
		}
	}
	return saved
}

// verdict judges the change of a node.
func (c *serviceCase) verdict(loss Loss, cause *model.Vertex, reason string) {
	c.judge(cause.ID, Verdict{loss, reason, c.allows(loss, cause)})
}

// allows tells whether allowDowntime covers a loss: on its cause, on the Service, or on one of its changing workloads.
func (c *serviceCase) allows(loss Loss, cause *model.Vertex) bool {
	allowed := cause.AllowDowntime || c.service.Vertex != nil && c.service.AllowDowntime
	return allowed || loss == Downtime && c.service.After != nil && slices.ContainsFunc(c.old, func(w Workload) bool { return w.changes() && w.AllowDowntime })
}

// inheritReplicas tells a new workload how many pods serve in the workloads that it succeeds.
func (c *serviceCase) inheritReplicas() {
	var was, leftBehind, will int64
	for _, w := range c.old {
		switch {
		case w.Before == nil:
		case w.Way == Removed:
			was += object.Size(w.Before)
		case !c.isComing(w):
			leftBehind += object.Size(w.Before)
		}
	}
	for _, w := range c.coming {
		if !c.service.serves(w) || w.Before == nil {
			c.assign(w, func(d *Duties) { d.Replicas = max(d.Replicas, was) })
		}
		if w.Before == nil && !w.Unknown && w.ID.GroupKind() != object.DaemonSet {
			will += w.replicas()
		}
	}
	if was += leftBehind; will > 0 && will < was {
		cause := c.old[0].ID
		if c.service.changes() {
			cause = c.service.ID
		}
		c.warn(cause, "%s goes from %d pods to %d: a workload of another name inherits the replicas only of one that the run prunes, and only under an HPA of the graph", c.service.id(), was, will)
	}
}

// judgeAdoption finds a Deployment whose selector matches the pods of another one that has a roll. It adopts their ReplicaSet, and stops
// them as its own. An overlap hides its ReplicaSets from such a rival, but in a roll they have to be found by the replacement.
func (c *serviceCase) judgeAdoption(w Workload) {
	if rivals := c.rivalsOf(w); w.Way == Roll && len(rivals) > 0 {
		c.outage(w.Vertex, false, fmt.Sprintf("%s may have no endpoint for a while, because the selector of %s matches the pods of %s, which it would adopt and stop: "+
			"give it a selector of its own, or make the two changes in separate runs", c.service.id(), rivals[0].ID, w.ID))
	}
}

// judgeConnections finds how connections can fail although the Service has endpoints.
func (c *serviceCase) judgeConnections(w Workload) {
	s, id := c.service, c.service.id()
	pods := cmp.Or(w.Before, w.After)
	// To update the replacement in an unfinished overlap stops no pod that serves, as long as only the detached ones do.
	endsOverlap := w.Way == InPlace && !s.servesOwn(w)
	switch {
	case w.Way == Overlap || w.Way == Removed || endsOverlap:
		followsLate := isLocalBalancer(s.Before) || len(object.Items(object.Template(pods), "spec", "readinessGates")) > 0
		// Old pods that stay selected, and cover their own drain, end as in a rollout, with endpoints that say so.
		endsGently := !ChangesSelector(s.After, s.Before) && !w.Gated && !NeedsDrain(pods, w.Drain, []*unstructured.Unstructured{s.Before})
		if followsLate && !endsGently {
			c.verdict(MayDrop, w.Vertex, fmt.Sprintf("the old endpoints of %s vanish at once, and its load balancer may follow late "+
				"(externalTrafficPolicy Local, or readiness gates): keep the selector, and give the pods a preStop hook", id))
		} else if w.Drain == 0 && !hasPreStop(pods) && w.Before != nil {
			c.judge(w.ID, Verdict{MayDrop, fmt.Sprintf("the pods behind %s are stopped with no drain", id), true})
		}
	case w.Restarts && Retargets(s.After, s.Before):
		const advice = "a targetPort that is a name, and keeps that name, lets the container's number change with no gap"
		c.warn(s.ID, "its targetPort changes only once the rollout is done, so until then it reaches only the old pods, and for a moment none: %s", advice)
		c.verdict(MayDrop, w.Vertex, fmt.Sprintf("%s leads to the old port until the rollout is done: %s", id, advice))
	case w.stopsPods() && !hasPreStop(pods):
		c.verdict(MayDrop, w.Vertex, fmt.Sprintf("Kubernetes stops pods behind %s that have no preStop hook: give them a preStop sleep of a few seconds", id))
	}
}
