package sandbox

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// refuseHostDeletion closes the one way in which a manifest could change the
// host: the controller manager itself removes the folder of a released hostPath
// volume whose reclaim policy is Delete, if its path contains /tmp/.
func refuseHostDeletion(ctx context.Context, client kubernetes.Interface) error {
	meta := metav1.ObjectMeta{Name: "host-paths.sandbox.stateengine.dev"}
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
