package manifest

import (
	"encoding/json"
	"errors"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/stateengine/stateengine/internal/object"
)

// Runs tells whether the object can be run as a hook.
func (o Object) Runs() bool { return o.Kind() == object.Job || o.Kind() == object.Pod }

// Job returns a Job as it is, and a Pod as a Job that runs it once.
func (o Object) Job() (*batchv1.Job, error) {
	if !o.Runs() {
		return nil, fmt.Errorf("a hook runs a Job, not a %s", o.GetKind())
	}
	if o.Kind() == object.Job {
		job := &batchv1.Job{}
		return job, o.decode(job)
	}
	var pod corev1.Pod
	if err := o.decode(&pod); err != nil {
		return nil, err
	}
	if pod.Spec.RestartPolicy != corev1.RestartPolicyOnFailure {
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	}
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, GenerateName: pod.GenerateName, Namespace: pod.Namespace, Labels: pod.Labels}}
	job.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	if pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		job.Spec.BackoffLimit = new(int32)
	}
	return job, nil
}

// decode is strict, because no server will see a field that the Go type lacks.
func (o Object) decode(into any) error {
	data, err := json.Marshal(o.Object)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(data, into)
	return errors.Join(append(unknown, err)...)
}
