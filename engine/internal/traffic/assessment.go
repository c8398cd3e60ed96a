package traffic

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/resource"
)

// Duties are what a workload has to do for its Services, beyond keeping its old pods until no Service needs them.
type Duties struct {
	// Follow are the Services that have to select its old and its new pods alike, before its pods change.
	Follow []Move
	// Pin are the Services that have to be kept from its new pods until the switch.
	Pin []*model.Vertex
	// After are the nodes that have to be through before its pods change.
	After []*model.Vertex
	// Routes are those that have to leave its Services before its last pods stop.
	Routes []*model.Vertex
	// Rivals are the selectors of other Deployments, which would adopt the ReplicaSets that it detaches.
	Rivals []labels.Selector
	// Blocked says why it must not change at all, and Refused why the run cannot succeed.
	Blocked, Refused string
	// Replicas is how many pods serve now in the workloads that it succeeds.
	Replicas int64
}

// Move is a selector that a Service is given for a workload's sake.
type Move struct {
	Service  *model.Vertex
	Selector labels.Set
}

// Loss is how much traffic a change may lose. Package engine documents the values for users.
type Loss string

// The losses, least first.
const (
	NoLoss   Loss = "no-loss"
	MayDrop  Loss = "may-drop-connections"
	Downtime Loss = "downtime"
)

// Verdict is a change's loss, and why.
type Verdict struct {
	Loss   Loss
	Reason string
	// Allowed tells that the user has asked for the loss, by allowDowntime or by a drain time of zero.
	Allowed bool
}

// Assessment is what the rules say of a Scene, by object.
type Assessment struct {
	Duties   map[resource.ID]Duties
	Verdicts map[resource.ID]Verdict
	Warnings map[resource.ID][]string
	// Outages has the Services that stay and may be left without an endpoint.
	Outages map[resource.ID]Outage
}

// Outage is a Service's downtime. Lasting tells that no new pods end it.
type Outage struct {
	Verdict
	Lasting bool
}

func newAssessment() Assessment {
	return Assessment{map[resource.ID]Duties{}, map[resource.ID]Verdict{}, map[resource.ID][]string{}, map[resource.ID]Outage{}}
}

// judge gives a change a verdict, unless it has a worse one. A loss that is not allowed is worse than any that is.
func (a Assessment) judge(id resource.ID, verdict Verdict) {
	weight := func(v Verdict) int {
		if v.Loss == NoLoss || v.Loss == "" {
			return 0
		}
		return map[Loss]int{MayDrop: 1, Downtime: 2}[v.Loss]
	}
	switch old := a.Verdicts[id]; {
	case weight(verdict) > weight(old) || old.Loss == "":
		verdict.Allowed = verdict.Allowed && (old.Allowed || weight(old) == 0)
		a.Verdicts[id] = verdict
	case weight(verdict) == weight(old) && weight(old) > 0 && old.Allowed && !verdict.Allowed:
		a.Verdicts[id] = verdict
	case verdict.Loss == Downtime && !strings.Contains(old.Reason, verdict.Reason):
		old.Reason += "; " + verdict.Reason
		a.Verdicts[id] = old
	}
}

func (a Assessment) warn(id resource.ID, format string, args ...any) {
	a.Warnings[id] = append(a.Warnings[id], fmt.Sprintf(format, args...))
}

func (a Assessment) assign(w Workload, edit func(*Duties)) {
	duties := a.Duties[w.ID]
	edit(&duties)
	a.Duties[w.ID] = duties
}
