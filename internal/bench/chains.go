package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	chainLength  = 4
	slowPod      = 3 * time.Second
	quickPod     = 300 * time.Millisecond
	criticalPath = slowPod + (chainLength-1)*quickPod
)

// deployment selects app, and its pods take start to become ready.
func deployment(name, app string, replicas int32, start time.Duration) *appsv1.Deployment {
	labels := map[string]string{"app": app}
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{nameLabel: name}},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(labels), Annotations: map[string]string{"sandbox.stateengine.dev/delay": start.String()}},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "registry.example/app:1"}}},
			},
		},
	}
}

// chains measures four chains of four Deployments, each with its slow pod at
// another depth. Of the peers only cli-utils orders objects by their edges.
func (l *lab) chains(ctx context.Context) (*section, error) {
	var objects []client.Object
	var edges []edge
	for i := range chainLength * chainLength {
		chain, depth, start := i/chainLength, i%chainLength, quickPod
		if chain == depth {
			start = slowPod
		}
		if depth > 0 {
			edges = append(edges, edge{i, i - 1})
		}
		name := fmt.Sprintf("chain-%d-%d", chain, depth)
		objects = append(objects, deployment(name, name, 1, start))
	}
	s := &section{}
	s.costs("Four chains of four Deployments")
	for _, t := range l.chosen(ours, cliUtils) {
		var runs series
		for range l.runsOf(t) {
			one, err := l.chainsOnce(ctx, t, objects, edges)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", t.name, err)
			}
			runs = append(runs, one)
		}
		if s.cost(t.title, runs); t == ours {
			s.within("Within %g× of the critical path of "+criticalPath.String(), 1.25, runs.wall(), criticalPath)
		}
	}
	return s, nil
}

func (l *lab) chainsOnce(ctx context.Context, t *tool, objects []client.Object, edges []edge) (s sample, err error) {
	j, err := l.newJob(ctx, objects, edges...)
	if err != nil {
		return s, err
	}
	var before, after appsv1.DeploymentList
	if err := l.client.List(ctx, &before, client.InNamespace(j.namespace)); err != nil {
		return s, err
	}
	if s, err = l.applyJob(ctx, l.far, t, j); err != nil {
		return s, err
	}
	if err := l.client.List(ctx, &after, client.InNamespace(j.namespace)); err != nil {
		return s, err
	}
	for _, d := range after.Items {
		if d.Status.AvailableReplicas == 0 {
			return s, fmt.Errorf("it did not wait for %s", d.Name)
		}
	}
	return s, l.checkOrder(ctx, j, edges, before.ResourceVersion)
}

// checkOrder replays the run, to see that no Deployment was made before its dependency was available.
func (l *lab) checkOrder(ctx context.Context, j job, edges []edge, since string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	events, err := l.client.Watch(ctx, &appsv1.DeploymentList{}, &client.ListOptions{Namespace: j.namespace, Raw: &metav1.ListOptions{ResourceVersion: since}})
	if err != nil {
		return err
	}
	defer events.Stop()
	needs, available := map[string]string{}, map[string]bool{}
	for _, e := range edges {
		needs[j.objects[e.from].GetName()] = j.objects[e.to].GetName()
	}
	for event := range events.ResultChan() {
		d, ok := event.Object.(*appsv1.Deployment)
		if !ok {
			break
		}
		if needed := needs[d.Name]; needed != "" && !available[needed] {
			return fmt.Errorf("%s was made before %s was available", d.Name, needed)
		}
		if d.Status.AvailableReplicas > 0 {
			available[d.Name] = true
		}
		if len(available) == len(j.objects) {
			return nil
		}
	}
	return errors.New("the replay of the run ended early")
}
