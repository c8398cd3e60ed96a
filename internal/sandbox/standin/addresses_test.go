package standin_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/internal/sandbox/standin"
)

func TestLoadBalancersAndIngressesGetAnAddressUnlessTheyOptOut(t *testing.T) {
	s := newSpace(t)
	expose := func(meta metav1.ObjectMeta) (*corev1.Service, *networkingv1.Ingress) {
		service := &corev1.Service{ObjectMeta: *meta.DeepCopy(), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}}}
		ingress := &networkingv1.Ingress{ObjectMeta: meta, Spec: networkingv1.IngressSpec{DefaultBackend: &networkingv1.IngressBackend{
			Service: &networkingv1.IngressServiceBackend{Name: meta.Name, Port: networkingv1.ServiceBackendPort{Number: 80}},
		}}}
		s.create(service, ingress)
		return service, ingress
	}
	optOut := s.meta("waiting")
	optOut.Annotations = map[string]string{standin.NoAddressAnnotation: "true"}
	waitingService, waitingIngress := expose(optOut)
	service, ingress := expose(s.meta("web"))

	s.await(service, "to get an address", func() bool { return len(service.Status.LoadBalancer.Ingress) == 1 })
	s.await(ingress, "to get an address", func() bool { return len(ingress.Status.LoadBalancer.Ingress) == 1 })
	for _, address := range []string{service.Status.LoadBalancer.Ingress[0].IP, ingress.Status.LoadBalancer.Ingress[0].IP} {
		if !strings.HasPrefix(address, "203.0.113.") {
			t.Errorf("%s is not in the documentation range", address)
		}
	}
	s.reload(waitingService)
	s.reload(waitingIngress)
	if len(waitingService.Status.LoadBalancer.Ingress)+len(waitingIngress.Status.LoadBalancer.Ingress) > 0 {
		t.Errorf("despite the annotation: %v, %v", waitingService.Status, waitingIngress.Status)
	}
}
