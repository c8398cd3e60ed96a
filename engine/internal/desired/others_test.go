package desired

import (
	"encoding/base64"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/resource"
)

func TestOnlyAWantedHPAMakesAWorkloadAutoscaled(t *testing.T) {
	hpa := func(name string, node model.Node) *model.Vertex {
		return table.Vertex(table.Object("HorizontalPodAutoscaler", name, "spec: {maxReplicas: 4, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: "+name+"}}"), node)
	}
	g := &model.Compiled{Vertices: []*model.Vertex{hpa("web", model.Node{}), hpa("api", model.Node{State: resource.Absent}), hpa("db", model.Node{IsRef: true})}}
	table.Equal(t, "the targets", AutoscalersOf(g).Fixed, map[resource.ID]Autoscaler{table.ID("Deployment", "web"): {table.ID("Deployment", "web"), 1, 4}})
}

func TestOnlyHPAsWhoseRangesDoNotMeetFight(t *testing.T) {
	for name, c := range map[string]struct {
		other  Autoscaler
		fights bool
	}{
		"a higher range":      {Autoscaler{Least: 6, Most: 8}, true},
		"a lower range":       {Autoscaler{Least: 1, Most: 2}, true},
		"one number in both":  {Autoscaler{Least: 5, Most: 8}, false},
		"a range within":      {Autoscaler{Least: 4, Most: 4}, false},
		"an unbounded scaler": {Autoscaler{}, false},
	} {
		table.Equal(t, name, Autoscaler{Least: 3, Most: 5}.Fights(c.other), c.fights)
	}
}

func TestWhichFieldsAreLeftToOthers(t *testing.T) {
	certificate := base64.StdEncoding.EncodeToString([]byte("-----BEGIN CERTIFICATE-----"))
	api := func(bundle string) *unstructured.Unstructured {
		return table.Object("APIService", "a", "spec: {caBundle: "+bundle+"}")
	}
	written := func(fingerprint, manager string) *unstructured.Unstructured {
		return table.Object("APIService", "a", "metadata: {annotations: {"+object.FingerprintAnnotation+": "+fingerprint+"}, "+
			"managedFields: [{manager: "+manager+", operation: Apply, fieldsV1: {'f:spec': {'f:caBundle': {}}}}]}")
	}
	bundle := []object.Pointer{{"spec", "caBundle"}}
	for name, c := range map[string]struct {
		desired, live *unstructured.Unstructured
		ignored, want []object.Pointer
	}{
		"nothing":                                     {desired: table.Object("Deployment", "web")},
		"ignored paths":                               {desired: table.Object("Deployment", "web"), ignored: []object.Pointer{{"spec", "paused"}}, want: []object.Pointer{{"spec", "paused"}}},
		"a ClusterRole":                               {desired: table.Object("ClusterRole", "a", "rules: []")},
		"an aggregated ClusterRole":                   {desired: table.Object("ClusterRole", "a", "aggregationRule: {}"), want: []object.Pointer{{"rules"}}},
		"no CA bundle":                                {desired: table.Object("APIService", "a"), live: written("same", "injector")},
		"a placeholder CA bundle":                     {desired: api("Cg=="), want: bundle},
		"a CA bundle that someone replaced":           {desired: api(certificate), live: written("same", "injector"), want: bundle},
		"a CA bundle that nobody replaced":            {desired: api(certificate), live: written("same", object.FieldManager)},
		"a replaced CA bundle of a node that changed": {desired: api(certificate), live: written("earlier", "injector")},
	} {
		v := table.Vertex(c.desired, model.Node{})
		v.Ignored = c.ignored
		table.Equal(t, name, LeftAlone(v, &Object{Unstructured: c.desired, Fingerprint: "same"}, c.live), c.want)
	}
}

func TestScalingOf(t *testing.T) {
	for _, c := range []struct {
		kind, declared, live string
		want                 Scaling
	}{
		{"Deployment", "replicas: 3", "replicas: 3", SameReplicas},
		{"Deployment", "replicas: 0", "replicas: 3", OtherReplicas},
		{"Deployment", "", "replicas: 3", UndeclaredReplicas},
		{"StatefulSet", "", "replicas: 0", UndeclaredReplicas},
		{"DaemonSet", "", "", SameReplicas},
		{"Widget", "replicas: 1", "replicas: 3", OtherReplicas},
	} {
		want := &Object{Unstructured: table.Object(c.kind, "a", "spec: {"+c.declared+"}")}
		table.Equal(t, fmt.Sprintf("%+v", c), ScalingOf(want, table.Object(c.kind, "a", "spec: {"+c.live+"}")), c.want)
	}
}

func TestBodyCarriesWhatIsLeftAloneAndClearsARemovedServiceAccount(t *testing.T) {
	web := func(spec string) *unstructured.Unstructured {
		return table.Object("Deployment", "web", "spec: {"+spec+"}")
	}
	accountSetBy := func(manager string) *unstructured.Unstructured {
		return table.Object("Deployment", "web", "metadata: {managedFields: [{manager: "+manager+", operation: Apply, "+
			"fieldsV1: {'f:spec': {'f:template': {'f:spec': {'f:serviceAccountName': {}}}}}}]}")
	}
	for name, c := range map[string]struct {
		desired string
		live    *unstructured.Unstructured
		want    string
	}{
		"a create":                      {"replicas: 1", nil, "replicas: 1"},
		"an update":                     {"replicas: 1, paused: true", web("replicas: 5, paused: false"), "replicas: 5, paused: true"},
		"a removed ServiceAccount":      {"template: {spec: {}}", accountSetBy(object.FieldManager), "template: {spec: {serviceAccount: ''}}"},
		"someone else's ServiceAccount": {"template: {spec: {}}", accountSetBy("injector"), "template: {spec: {}}"},
		"a declared ServiceAccount":     {"template: {spec: {serviceAccountName: a}}", accountSetBy(object.FieldManager), "template: {spec: {serviceAccountName: a}}"},
	} {
		want := &Object{Unstructured: web(c.desired)}
		table.Equal(t, name, Body(want, c.live, []object.Pointer{object.Replicas}), web(c.want))
		table.Equal(t, name+": the desired object", want.Content(), web(c.desired))
	}
}

func TestDriftersNamesEachManagerOfAChangedFieldOnce(t *testing.T) {
	const managers = "metadata: {managedFields: [{manager: editor, fieldsV1: {'f:data': {'f:a': {}, 'f:b': {}}}}, {manager: bystander, fieldsV1: {'f:data': {'f:c': {}}}}]}"
	live, after := table.Object("ConfigMap", "a", managers, "data: {a: old, b: old, c: old}"), table.Object("ConfigMap", "a", managers, "data: {a: new, b: new, c: old}")
	table.Equal(t, "the managers", Drifters(live, after), []string{"editor"})
}
