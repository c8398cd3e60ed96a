package main

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/resource"
)

const (
	// nameLabel holds, on a pod, the name of its MonitoredService.
	nameLabel = "example.stateengine.dev/monitored-service"
	configKey = "config"
)

// newGraph is all that svc should have in the cluster. It does no I/O.
func newGraph(svc *MonitoredService, config fetched) *graph.Graph {
	g := graph.New("monitored-"+svc.Name, graph.Owner(svc), graph.Scheme(scheme))
	settings := g.Add(configMap(svc, config.body))
	if !config.good {
		settings.With(graph.On(hooks.BeforeCreate, awaitConfig), graph.On(hooks.BeforeUpdate, awaitConfig))
	}
	g.Add(deployment(svc), graph.State(resource.RecreateAware), graph.RollOnChange())
	g.Add(service(svc))
	return g
}

// awaitConfig holds back the ConfigMap, and with it the pods that mount it.
var awaitConfig = hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
	return hooks.Result{NotYet: "no configuration has been fetched"}, nil
})

func podLabels(svc *MonitoredService) map[string]string {
	return labels.Merge(svc.Spec.PodLabels, labels.Set{nameLabel: svc.Name})
}

func configMap(svc *MonitoredService, body string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: svc.Name}, Data: map[string]string{configKey: body}}
}

func deployment(svc *MonitoredService) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: svc.Name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &svc.Spec.Size,
			Selector: &metav1.LabelSelector{MatchLabels: podLabels(svc)},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: podLabels(svc)},
				Spec: corev1.PodSpec{
					Containers: []corev1.Container{{
						Name:         "app",
						Image:        svc.Spec.Image,
						Ports:        []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
						VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/etc/app"}},
					}},
					Volumes: []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{
						ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: svc.Name}},
					}}},
				},
			},
		},
	}
}

func service(svc *MonitoredService) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: svc.Name},
		Spec: corev1.ServiceSpec{
			Selector: podLabels(svc),
			Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("http")}},
		},
	}
}
