package main

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// MonitoredService is a web service whose configuration is kept at a URL.
// Its schema is in config/crd.yaml.
type MonitoredService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero"`
}

// Spec is what is wanted of a MonitoredService.
type Spec struct {
	Size      int32  `json:"size"`
	Image     string `json:"image"`
	ConfigURL string `json:"configURL"`
	// PodLabels are more labels by which the pods are selected. A Deployment's
	// selector is immutable, so changing them takes a handover.
	PodLabels map[string]string `json:"podLabels,omitempty"`
}

// Status is what became of a MonitoredService.
type Status struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Pods               []string           `json:"pods,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

// MonitoredServiceList is a list of MonitoredServices.
type MonitoredServiceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []MonitoredService `json:"items"`
}

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	version := schema.GroupVersion{Group: "example.stateengine.dev", Version: "v1"}
	s.AddKnownTypes(version, &MonitoredService{}, &MonitoredServiceList{})
	metav1.AddToGroupVersion(s, version)
	utilruntime.Must(clientgoscheme.AddToScheme(s))
	return s
}()

// DeepCopy returns a copy that shares nothing. A larger API would generate it with controller-gen.
func (s *MonitoredService) DeepCopy() *MonitoredService {
	out := *s
	s.DeepCopyInto(&out.ObjectMeta)
	out.Spec.PodLabels = maps.Clone(s.Spec.PodLabels)
	out.Status.Pods = slices.Clone(s.Status.Pods)
	out.Status.Conditions = slices.Clone(s.Status.Conditions)
	return &out
}

// DeepCopyObject implements [runtime.Object].
func (s *MonitoredService) DeepCopyObject() runtime.Object { return s.DeepCopy() }

// DeepCopyObject implements [runtime.Object].
func (l *MonitoredServiceList) DeepCopyObject() runtime.Object {
	out := &MonitoredServiceList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopy())
	}
	return out
}
