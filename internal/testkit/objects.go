package testkit

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Labels are an object's labels, or a selector.
type Labels = map[string]string

// ConfigMap returns a ConfigMap whose key "k" has a value.
func ConfigMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"k": value}}
}

// Secret returns a Secret whose key "k" has a value.
func Secret(name, value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"k": value}}
}

// Service returns a Service on port 80.
func Service(name string, selector Labels) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.ServiceSpec{Selector: maps.Clone(selector), Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
	}
}

// Template returns a pod template with one container.
func Template(labels Labels, image string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(labels)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}},
	}
}

func selector(labels Labels) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: maps.Clone(labels)}
}

// Deployment returns a Deployment that selects exactly its pods' labels.
func Deployment(name string, labels Labels, image string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector(labels), Template: Template(labels, image)},
	}
}

// ReplicaSet returns a ReplicaSet that selects exactly its pods' labels.
func ReplicaSet(name string, labels Labels, image string, replicas int32) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selector(labels), Template: Template(labels, image)},
	}
}

// StatefulSet returns a StatefulSet whose pods each have a claim "data" of 1Gi.
func StatefulSet(name string, labels Labels, image string, replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.StatefulSetSpec{
			ServiceName: name, Replicas: &replicas, Selector: selector(labels), Template: Template(labels, image),
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*Claim("data", "1Gi")},
		},
	}
}

// DaemonSet returns a DaemonSet that selects exactly its pods' labels.
func DaemonSet(name string, labels Labels, image string) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: selector(labels), Template: Template(labels, image)},
	}
}

// Job returns a Job that does not retry.
func Job(name, image string) *batchv1.Job {
	template := Template(nil, image)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: template}}
}

// Claim returns a claim of the default class.
func Claim(name, size string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: apiresource.MustParse(size)}},
		},
	}
}
