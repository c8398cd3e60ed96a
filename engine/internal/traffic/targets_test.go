package traffic

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/table"
)

func TestAPortThatWillLeadToNoContainerPortIsALastingOutage(t *testing.T) {
	const (
		old, moved, second = "http, containerPort: 8080", "http, containerPort: 9090", "}, {name: admin, containerPort: 81"
		toOld, toMoved     = "{port: 80, targetPort: 8080}", "{port: 80, targetPort: 9090}"
		byName, toAdmin    = "{port: 80, targetPort: http}", ", {port: 81, targetPort: admin}"
	)
	for name, c := range map[string]struct{ pods, nextPods, ports, nextPorts, cause string }{
		"only the pods move":               {old, moved, toOld, toOld, "pods"},
		"only the Service moves":           {old, old, toOld, toMoved, "web"},
		"both move":                        {old, moved, toOld, toMoved, ""},
		"a named port moves":               {old, moved, byName, byName, ""},
		"a name for the same number":       {old, old, toOld, byName, ""},
		"a port that was never declared":   {old, old, toMoved, "{port: 80, targetPort: 7070}", ""},
		"a declaration is dropped":         {old + second, "admin, containerPort: 81", toOld, toOld, ""},
		"one of two named ports goes away": {old + second, old, byName + toAdmin, byName + toAdmin, "pods"},
	} {
		w := changed("pods", Unchanged, deployment("app: web", c.pods, 3), deployment("app: web", c.nextPods, 3))
		if c.pods != c.nextPods {
			w.Way, w.Restarts = InPlace, true
		}
		s := managed(service("app: web", c.ports), service("app: web", c.nextPorts))
		if c.ports == c.nextPorts {
			s.After = s.Before
		}
		assessed, cause := NewScene(Index{}, []Service{s}, []Workload{w}).Assess(), ""
		for id, verdict := range assessed.Verdicts {
			if verdict.Loss == Downtime && strings.Contains(verdict.Reason, "none of its pods will declare") {
				cause += id.Name
			}
		}
		table.Equal(t, name, cause, c.cause)
		table.Equal(t, name+": lasting", assessed.Outages[s.ID].Lasting, c.cause != "")
	}
}

func TestAPortIsJudgedByThePodsThatServeAfterAFailedRelease(t *testing.T) {
	serving, failed := deployment("app: web", "http, containerPort: 8080", 3), deployment("app: web", "http, containerPort: 9090", 3)
	stays := service("app: web", "{port: 80, targetPort: 8080}")
	for name, c := range map[string]struct {
		way     Way
		after   *unstructured.Unstructured
		lasting bool
	}{
		"a correction that keeps the new port": {Overlap, failed, true},
		"the failed pods are let through":      {Unchanged, failed, true},
		"going back":                           {Overlap, serving, false},
	} {
		w := with(changed("pods", c.way, failed, c.after), func(w *Workload) { w.Detached = append(w.Detached, serving) })
		s := managed(stays, stays)
		table.Equal(t, name, NewScene(Index{}, []Service{s}, []Workload{w}).Assess().Outages[s.ID].Lasting, c.lasting)
	}
}

func TestASwitchToFewerNewPodsIsWarnedOfAlsoIfTheOldOnesStay(t *testing.T) {
	blue, green := deployment("track: blue", "http", 5), deployment("track: green", "http", 1)
	s := managed(service("track: blue", "{port: 80}"), service("track: green", "{port: 80}"))
	assessed := NewScene(Index{}, []Service{s}, []Workload{changed("blue", Unchanged, blue, blue), changed("green", InPlace, nil, green)}).Assess()
	table.Equal(t, "the warning", strings.Contains(strings.Join(assessed.Warnings[s.ID], "\n"), "from 5 pods to 1"), true)
}

func TestARouteMayDropConnectionsIfItsNewServiceAlsoSelectsOldPodsOnAnotherPort(t *testing.T) {
	route := Route{Vertex: table.Vertex(leadingTo("web"), model.Node{}), Before: leadingTo("earlier"), After: leadingTo("web")}
	for name, c := range map[string]struct {
		oldLabels, target string
		want              Loss
	}{
		"a number":                    {"app: web", "9090", MayDrop},
		"a name":                      {"app: web", "http", ""},
		"old pods with another label": {"app: old", "9090", ""},
	} {
		made := service("app: web", "{port: 80, targetPort: "+c.target+"}")
		w := changed("pods", Overlap, deployment(c.oldLabels, "http, containerPort: 8080", 3), deployment("app: web", "http, containerPort: 9090", 3))
		scene := NewScene(Index{}, []Service{{Vertex: table.Vertex(made, model.Node{}), After: made, Declared: Selector(made)}}, []Workload{w}, route)
		table.Equal(t, name, scene.Assess().Verdicts[route.ID].Loss, c.want)
		table.Equal(t, name+": a warning", len(scene.Assess().Warnings[scene.Services[0].ID]) > 0, c.want != "")

		midway := with(changed("pods", Unchanged, w.After, w.After), func(now *Workload) { now.Detached = append(now.Detached, w.Before) })
		scene = NewScene(Index{}, []Service{managed(made, made)}, []Workload{midway}, route)
		table.Equal(t, name+", in a later run", scene.Assess().Verdicts[route.ID].Loss, c.want)
	}
}

func TestARouteHasDowntimeIfItLeavesADeletedServiceWhosePodsAllStop(t *testing.T) {
	route := Route{Vertex: table.Vertex(leadingTo("web"), model.Node{}), Before: leadingTo("web"), After: leadingTo("next")}
	pods := deployment("app: web", "http", 3)
	for way, want := range map[Way]Loss{Replace: Downtime, Overlap: ""} {
		scene := NewScene(Index{}, []Service{managed(service("app: web", "{port: 80}"), nil)}, []Workload{changed("pods", way, pods, pods)}, route)
		table.Equal(t, fmt.Sprint("the way ", way), scene.Assess().Verdicts[route.ID].Loss, want)
	}
}

func leadingTo(backend string) *unstructured.Unstructured {
	return table.Object("Ingress", "shop", "spec: {defaultBackend: {service: {name: "+backend+", port: {number: 80}}}}")
}
