package sandbox

import (
	"context"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const hostPathPolicy = "host-paths.sandbox.stateengine.dev"

// refuseHostDeletion closes a way in which a manifest could change the
// host: the controller manager itself removes the folder of a released hostPath
// volume whose reclaim policy is Delete, if its path contains /tmp/.
func refuseHostDeletion(ctx context.Context, client kubernetes.Interface) error {
	meta := metav1.ObjectMeta{Name: hostPathPolicy}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"persistentvolumes"}},
			},
		}}},
		Validations: []admissionv1.Validation{{
			Expression: `!has(object.spec.hostPath) || !object.spec.hostPath.path.contains("/tmp/") || ` +
				`object.spec.persistentVolumeReclaimPolicy != "Delete"`,
			Message: "releasing this volume would delete its hostPath from the machine that runs the sandbox: " +
				"use the Retain policy, or a path without /tmp/",
		}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName:        meta.Name,
		ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	api := client.AdmissionregistrationV1()
	if _, err := api.ValidatingAdmissionPolicies().Create(ctx, policy, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating the admission policy %s: %w", meta.Name, err)
	}
	if _, err := api.ValidatingAdmissionPolicyBindings().Create(ctx, binding, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("binding the admission policy %s: %w", meta.Name, err)
	}
	return nil
}

// hostDeletionRefused returns nil once the API server has loaded the policy,
// which takes it up to a second.
func hostDeletionRefused(ctx context.Context, client kubernetes.Interface) error {
	_, err := client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "probe"},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1")},
			AccessModes:                   []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			PersistentVolumeSource:        corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/nowhere/tmp/probe"}},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case err == nil:
		return fmt.Errorf("the admission policy %s is not in force", hostPathPolicy)
	case strings.Contains(err.Error(), hostPathPolicy):
		return nil
	}
	return err
}
