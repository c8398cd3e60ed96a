package standin

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// balancer gives load balancers and Ingresses an address from a range reserved
// for documentation. Addresses repeat once the range is used up.
type balancer struct {
	client kubernetes.Interface
	given  atomic.Uint32
}

func (b *balancer) next() string { return address("203.0.113.1", (b.given.Add(1)-1)%254) }

func wantsAddress(meta *metav1.ObjectMeta) bool {
	return meta.DeletionTimestamp == nil && meta.Annotations[NoAddressAnnotation] != "true"
}

func (b *balancer) syncService(ctx context.Context, service *corev1.Service) (time.Duration, error) {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 || !wantsAddress(&service.ObjectMeta) {
		return 0, nil
	}
	service = service.DeepCopy()
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: b.next()}}
	_, err := b.client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
	return 0, err
}

func (b *balancer) syncIngress(ctx context.Context, ingress *networkingv1.Ingress) (time.Duration, error) {
	if len(ingress.Status.LoadBalancer.Ingress) > 0 || !wantsAddress(&ingress.ObjectMeta) {
		return 0, nil
	}
	ingress = ingress.DeepCopy()
	ingress.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{IP: b.next()}}
	_, err := b.client.NetworkingV1().Ingresses(ingress.Namespace).UpdateStatus(ctx, ingress, metav1.UpdateOptions{})
	return 0, err
}
