package traffic

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/table"
)

// changed returns the workload of a name, as it is and as a run would leave it.
func changed(name string, way Way, before, after *unstructured.Unstructured) Workload {
	named := cmp.Or(after, before).DeepCopy()
	named.SetName(name)
	return Workload{Vertex: table.Vertex(named, model.Node{}), Before: before, After: after, Way: way, Declared: object.PodLabels(after), Drain: time.Second}
}

// managed returns a Service of the graph, as it is and as a run would leave it.
func managed(before, after *unstructured.Unstructured) Service {
	return Service{Vertex: table.Vertex(before, model.Node{}), Before: before, After: after, Declared: Selector(after), Writable: after != nil}
}

func with[T any](value T, edit func(*T)) T {
	edit(&value)
	return value
}

// summary gives an assessment as sorted lines, without the verdicts of no loss.
func summary(a Assessment) (lines []string) {
	for id, verdict := range a.Verdicts {
		if verdict.Loss != NoLoss {
			lines = append(lines, fmt.Sprintf("%s: %s, allowed=%t", id.Name, verdict.Loss, verdict.Allowed))
		}
	}
	for id, d := range a.Duties {
		for _, move := range d.Follow {
			lines = append(lines, fmt.Sprintf("%s: takes %s along to %s", id.Name, move.Service.ID.Name, move.Selector))
		}
		for _, v := range d.Pin {
			lines = append(lines, id.Name+": pins "+v.ID.Name)
		}
		for _, v := range d.After {
			lines = append(lines, id.Name+": waits for "+v.ID.Name)
		}
		for what, reason := range map[string]string{"blocked": d.Blocked, "refused": d.Refused} {
			if reason != "" {
				lines = append(lines, id.Name+": "+what)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func TestTheRulesKeepAServiceOrSayWhatItLoses(t *testing.T) {
	const (
		named    = "{port: 80, targetPort: http}"
		downtime = ": downtime, allowed=false"
		mayDrop  = ": may-drop-connections, allowed=false"
	)
	type all = []Workload
	blue, green := deployment("app: web, track: blue", "http", 3), deployment("app: web, track: green", "http", 3)
	toBlue, toGreen := service("track: blue", named), service("track: green", named)
	stays, switches := managed(toBlue, toBlue), managed(toBlue, toGreen)
	blueWeb, renamesPort := deployment("app: web, track: blue", "web", 3), managed(toBlue, service("track: blue", "{port: 80, targetPort: web}"))
	onPort := func(port string) *unstructured.Unstructured {
		return deployment("track: blue", "http, containerPort: "+port, 3)
	}
	on8080, on9090, onBoth := onPort("8080"), onPort("9090"), onPort("8080}, {containerPort: 9090")
	renumbers := managed(service("track: blue", "{port: 80, targetPort: 8080}"), service("track: blue", "{port: 80, targetPort: 9090}"))
	pinned := service("track: blue, pod-template-hash: new", "{port: 80, targetPort: 9090}")
	pinned.SetLabels(map[string]string{object.PinLabel: "mark"})
	detaches := func(set *unstructured.Unstructured) func(*Workload) {
		return func(w *Workload) { w.Mark, w.Detached = "mark", append(w.Detached, set) }
	}
	unready := blue.DeepCopy()
	delete(unready.Object, "status")
	restarts, gated := func(w *Workload) { w.Restarts = true }, func(w *Workload) { w.Gated = true }
	onePod := table.Object("StatefulSet", "a", "spec: {replicas: 1, template: {metadata: {labels: {track: blue}}, spec: {containers: [{ports: [{name: http}]}]}}}", "status: {readyReplicas: 1}")
	onNodes := func(pool string) *unstructured.Unstructured {
		pods := "{metadata: {labels: {track: blue}}, spec: {nodeSelector: {pool: " + pool + "}, containers: [{ports: [{name: http}]}]}}"
		return table.Object("DaemonSet", "a", "spec: {template: "+pods+"}", "status: {desiredNumberScheduled: 3, numberReady: 3}")
	}
	for name, c := range map[string]struct {
		service   Service
		workloads all
		want      []string
	}{
		"no change":                      {stays, all{changed("a", Unchanged, blue, blue)}, nil},
		"an overlap and a switch":        {switches, all{changed("a", Overlap, blue, green)}, nil},
		"an overlap with no drain":       {switches, all{with(changed("a", Overlap, blue, green), func(w *Workload) { w.Drain = 0 })}, []string{"a: may-drop-connections, allowed=true"}},
		"a forgotten selector":           {stays, all{changed("a", Overlap, blue, green)}, []string{"a" + downtime}},
		"a mistyped selector":            {switches, all{changed("a", Unchanged, blue, blue)}, []string{"web" + downtime}},
		"a renamed port":                 {stays, all{changed("a", InPlace, blue, deployment("track: blue", "web", 3))}, []string{"a" + downtime}},
		"a scale to zero":                {stays, all{changed("a", InPlace, blue, deployment("track: blue", "http", 0))}, []string{"a" + downtime}},
		"a pruned workload":              {stays, all{changed("a", Removed, blue, nil)}, []string{"a" + downtime}},
		"a pruned workload with no pods": {stays, all{changed("a", Removed, deployment("track: blue", "http", 0), nil)}, nil},
		"a pruned Service":               {managed(toBlue, nil), all{changed("a", Unchanged, blue, blue)}, []string{"web" + downtime}},
		"a Service outside the graph":    {Service{Before: toBlue, After: toBlue, Declared: Selector(toBlue)}, all{changed("a", Overlap, blue, green)}, []string{"a" + downtime}},
		"a renamed workload":             {stays, all{changed("a", Removed, blue, nil), changed("b", InPlace, nil, blue)}, nil},
		"a predecessor that goes first":  {stays, all{with(changed("a", Removed, blue, nil), func(w *Workload) { w.First = true }), changed("b", InPlace, nil, blue)}, []string{"a" + downtime}},
		"a rollout with no preStop hook": {stays, all{with(changed("a", InPlace, blue, blue), restarts)}, []string{"a" + mayDrop}},
		"a rollout of a lone pod":        {stays, all{with(changed("a", InPlace, onePod, onePod), restarts)}, []string{"a" + downtime}},
		"a lone pod beside others":       {stays, all{with(changed("a", InPlace, onePod, onePod), restarts), changed("b", Unchanged, blue, blue)}, []string{"a" + mayDrop}},
		"a DaemonSet on other nodes":     {stays, all{with(changed("a", InPlace, onNodes("a"), onNodes("b")), restarts)}, []string{"a" + downtime}},
		"a DaemonSet on the same nodes":  {stays, all{with(changed("a", InPlace, onNodes("a"), onNodes("a")), restarts)}, []string{"a" + mayDrop}},
		"a replace":                      {stays, all{changed("a", Replace, blue, blue)}, []string{"a" + downtime}},
		"a replace that is allowed":      {stays, all{with(changed("a", Replace, blue, blue), func(w *Workload) { w.AllowDowntime = true })}, []string{"a: downtime, allowed=true"}},
		"new labels in place":            {switches, all{changed("a", InPlace, blue, green)}, []string{"a: takes web along to app=web"}},
		"new labels in a roll":           {switches, all{changed("a", Roll, blue, green)}, []string{"a: takes web along to track=green"}},
		"a roll and a vetoed switch": {
			with(stays, func(s *Service) { s.Declared, s.Writable = Selector(toGreen), false }), all{changed("a", Roll, blue, green)}, []string{"a: blocked"},
		},
		"a workload that leaves to another":   {stays, all{changed("a", InPlace, blue, green), changed("b", InPlace, nil, blue)}, []string{"a: waits for b"}},
		"a gate and a new selector":           {switches, all{with(changed("a", Overlap, blue, green), gated)}, nil},
		"a gate and the same selector":        {stays, all{with(changed("a", Overlap, blue, blue), gated)}, []string{"a: pins web"}},
		"a gate and a shared Service":         {stays, all{with(changed("a", Overlap, blue, blue), gated), changed("b", Unchanged, blue, blue)}, []string{"a: refused"}},
		"a gate and a deleted Service":        {managed(toBlue, nil), all{with(changed("a", Overlap, blue, blue), gated)}, []string{"a: refused", "web" + downtime}},
		"an overlap and a new port number":    {managed(toBlue, service("track: blue", "{port: 80, targetPort: 9090}")), all{changed("a", Overlap, blue, deployment("app: web, track: blue", "http, containerPort: 9090", 3))}, []string{"a: pins web"}},
		"a number that no pod declares":       {managed(toBlue, service("track: blue", "{port: 80, targetPort: 9090}")), all{changed("a", Overlap, blue, blue)}, []string{"a: pins web", "web" + downtime}},
		"an overlap and a new port name":      {renamesPort, all{changed("a", Overlap, blue, blueWeb)}, []string{"a: pins web"}},
		"a rename and a new port name":        {renamesPort, all{changed("a", Removed, blue, nil), changed("b", InPlace, nil, blueWeb)}, []string{"web" + downtime}},
		"a rename and a new port number":      {renumbers, all{changed("a", Removed, on8080, nil), changed("b", InPlace, nil, on9090)}, []string{"web" + mayDrop}},
		"a rename and both port numbers":      {renumbers, all{changed("a", Removed, onBoth, nil), changed("b", InPlace, nil, onBoth)}, nil},
		"a gate and no ready pods":            {stays, all{with(changed("a", Overlap, unready, blue), gated)}, []string{"a: pins web"}},
		"a gate and a predecessor":            {stays, all{changed("a", Removed, blue, nil), with(changed("b", Overlap, unready, blue), gated)}, []string{"b: pins web"}},
		"a gate and a StatefulSet before":     {stays, all{changed("a", Removed, onePod, nil), with(changed("b", Overlap, unready, blue), gated)}, []string{"b: refused"}},
		"an overlap beside the same selector": {stays, all{changed("a", Overlap, blue, blue), changed("b", Unchanged, blue, blue)}, nil},
		"a roll beside the same selector":     {stays, all{changed("a", Roll, blue, blue), changed("b", Removed, blue, nil)}, []string{"a" + downtime}},
		"a gate and an unfinished rename":     {stays, all{with(changed("a", Overlap, blue, blue), gated), changed("b", Removed, blue, nil)}, []string{"a: pins web"}},
		"a rename that ends a pin":            {managed(pinned, renumbers.After), all{with(changed("a", Removed, on9090, nil), detaches(on8080)), changed("b", InPlace, nil, on9090)}, []string{"web" + mayDrop}},
		"the same on one port":                {managed(pinned, renumbers.After), all{with(changed("a", Removed, on9090, nil), detaches(on9090)), changed("b", InPlace, nil, on9090)}, nil},
		"a selector that is not known yet":    {with(switches, func(s *Service) { s.Unknown = true }), all{changed("a", Unchanged, blue, blue)}, nil},
		"labels that are not known yet":       {stays, all{with(changed("a", Overlap, blue, green), func(w *Workload) { w.Unknown = true })}, nil},
	} {
		table.Equal(t, name, summary(NewScene(Index{}, []Service{c.service}, c.workloads).Assess()), c.want)
	}
}

func TestASmallerSuccessorIsWarnedOfAndToldHowManyPodsServe(t *testing.T) {
	toBlue := service("track: blue", "")
	old, coming := changed("a", Removed, deployment("track: blue", "http", 3), nil), changed("b", InPlace, nil, deployment("track: blue", "http", 1))
	assessed := NewScene(Index{}, []Service{managed(toBlue, toBlue)}, []Workload{old, coming}).Assess()
	table.Says(t, "the warning", strings.Join(assessed.Warnings[old.ID], ""), "Service shop/web goes from 3 pods to 1")
	table.Equal(t, "the replicas", assessed.Duties[coming.ID].Replicas, 3)
}

func TestASuccessorWithAnotherServiceIsKnownByItsContainers(t *testing.T) {
	running := func(container string, replicas int) *unstructured.Unstructured {
		return table.Object("Deployment", "a", fmt.Sprintf("spec: {replicas: %d, template: {spec: {containers: [{name: %s}]}}}", replicas, container))
	}
	scene := NewScene(Index{}, nil, []Workload{changed("a", Removed, running("shop", 4), nil), changed("b", Removed, running("mail", 9), nil)})
	for container, want := range map[string]int64{"shop": 4, "search": 0} {
		table.Equal(t, container, scene.DutiesOf(changed("c", InPlace, nil, running(container, 1))).Replicas, want)
	}
}
