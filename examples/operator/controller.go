package main

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/operator"
)

type reconciler struct {
	client   client.Client
	uncached client.Reader
	engine   *operator.Engine
	poller   *poller
}

func setup(mgr ctrl.Manager, pollEvery time.Duration) error {
	eng, err := operator.New(mgr, &MonitoredService{}, engine.Options{})
	if err != nil {
		return err
	}
	r := &reconciler{client: mgr.GetClient(), uncached: mgr.GetAPIReader(), engine: eng, poller: newPoller(pollEvery)}
	return errors.Join(mgr.Add(r.poller), ctrl.NewControllerManagedBy(mgr).
		For(&MonitoredService{}).
		WatchesRawSource(eng.Members()).
		WatchesRawSource(source.Channel(r.poller.changes, &handler.EnqueueRequestForObject{})).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(ownerOfPod), builder.OnlyMetadata).
		Complete(r))
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	svc := &MonitoredService{}
	if err := r.client.Get(ctx, req.NamespacedName, svc); apierrors.IsNotFound(err) {
		r.poller.forget(req.NamespacedName)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	config, err := r.config(ctx, svc)
	if err != nil {
		return ctrl.Result{}, err
	}

	result, err := r.engine.Reconcile(ctx, newGraph(svc, config))

	before := svc.DeepCopy()
	operator.SetConditions(&svc.Status.Conditions, svc.Generation, result, err)
	meta.SetStatusCondition(&svc.Status.Conditions, config.condition(svc.Generation))
	return result.Requeue, errors.Join(err, r.saveStatus(ctx, before, svc))
}

// config returns the last good configuration. Until a fetch succeeds, as after
// a restart, that is the one in the live ConfigMap.
func (r *reconciler) config(ctx context.Context, svc *MonitoredService) (fetched, error) {
	config := r.poller.follow(client.ObjectKeyFromObject(svc), svc.Spec.ConfigURL)
	if config.good {
		return config, nil
	}
	var live corev1.ConfigMap
	err := r.uncached.Get(ctx, client.ObjectKeyFromObject(svc), &live)
	config.body, config.good = live.Data[configKey]
	return config, client.IgnoreNotFound(err)
}

// saveStatus adds the pods' names, and writes the status if it has changed.
func (r *reconciler) saveStatus(ctx context.Context, before, svc *MonitoredService) error {
	pods := &metav1.PartialObjectMetadataList{}
	pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	if err := r.client.List(ctx, pods, client.InNamespace(svc.Namespace), client.MatchingLabels{nameLabel: svc.Name}); err != nil {
		return err
	}
	svc.Status.ObservedGeneration, svc.Status.Pods = svc.Generation, nil
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			svc.Status.Pods = append(svc.Status.Pods, pod.Name)
		}
	}
	slices.Sort(svc.Status.Pods)
	if equality.Semantic.DeepEqual(before.Status, svc.Status) {
		return nil
	}
	err := r.client.Status().Update(ctx, svc)
	if apierrors.IsConflict(err) {
		return nil // svc is out of date, and the event that says so brings another pass
	}
	return client.IgnoreNotFound(err) // the end of a teardown lets svc go
}

func ownerOfPod(_ context.Context, pod client.Object) []ctrl.Request {
	name, ok := pod.GetLabels()[nameLabel]
	if !ok {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: name}}}
}
