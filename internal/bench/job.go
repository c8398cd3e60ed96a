package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// A job is objects for a namespace of their own, saved as a Helm chart whose
// one template is the file that the other tools read.
type job struct {
	namespace, chart string
	objects          []*unstructured.Unstructured
}

func (j job) file() string { return filepath.Join(j.chart, "templates", "objects.yaml") }

// An edge makes the object at one index depend on the one at another.
type edge struct{ from, to int }

func (l *lab) newJob(ctx context.Context, objects []client.Object, edges ...edge) (job, error) {
	l.jobs++
	j := job{namespace: fmt.Sprint("bench-", l.jobs)}
	j.chart = filepath.Join(l.dir, j.namespace)
	if err := l.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: j.namespace}}); err != nil {
		return j, err
	}
	err := until(ctx, "the default ServiceAccount", func() (bool, error) {
		err := l.client.Get(ctx, client.ObjectKey{Namespace: j.namespace, Name: "default"}, &corev1.ServiceAccount{})
		return err == nil, client.IgnoreNotFound(err)
	})
	if err != nil {
		return j, err
	}
	return j.with(objects, edges...)
}

// with replaces the job's objects, on disk too.
func (j job) with(objects []client.Object, edges ...edge) (job, error) {
	j.objects = nil
	for _, obj := range objects {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		if err != nil {
			return j, err
		}
		delete(content, "status")
		u := &unstructured.Unstructured{Object: content}
		u.SetNamespace(j.namespace)
		j.objects = append(j.objects, u)
	}
	for _, e := range edges {
		to := j.objects[e.to]
		j.objects[e.from].SetAnnotations(map[string]string{
			"config.kubernetes.io/depends-on": fmt.Sprintf("%s/namespaces/%s/%s/%s", to.GroupVersionKind().Group, j.namespace, to.GetKind(), to.GetName()),
		})
	}
	var text bytes.Buffer
	for _, u := range j.objects {
		document, err := yaml.Marshal(u)
		if err != nil {
			return j, err
		}
		text.WriteString("---\n")
		text.Write(document)
	}
	return j, errors.Join(
		os.MkdirAll(filepath.Dir(j.file()), 0o700),
		os.WriteFile(filepath.Join(j.chart, "Chart.yaml"), []byte("apiVersion: v2\nname: app\nversion: 1.0.0\n"), 0o600),
		os.WriteFile(j.file(), text.Bytes(), 0o600),
	)
}

// verify checks that every object of the job is live with every field that it
// declares, and returns the live objects in the same order.
func (l *lab) verify(ctx context.Context, j job) (live []*unstructured.Unstructured, err error) {
	lists := map[schema.GroupVersionKind]map[string]*unstructured.Unstructured{}
	for _, want := range j.objects {
		gvk := want.GroupVersionKind()
		if lists[gvk] == nil {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
			if err := l.client.List(ctx, list, client.InNamespace(j.namespace), client.HasLabels{nameLabel}); err != nil {
				return nil, err
			}
			lists[gvk] = map[string]*unstructured.Unstructured{}
			for i := range list.Items {
				lists[gvk][list.Items[i].GetName()] = &list.Items[i]
			}
		}
		got := lists[gvk][want.GetName()]
		if got == nil {
			return nil, fmt.Errorf("%s %s is missing", gvk.Kind, want.GetName())
		}
		if !equality.Semantic.DeepDerivative(want.Object, got.Object) {
			return nil, fmt.Errorf("%s %s is %v, which lacks some of %v", gvk.Kind, want.GetName(), got.Object, want.Object)
		}
		live = append(live, got)
	}
	return live, nil
}

// nameLabel is on every object of a job.
const nameLabel = "app.kubernetes.io/name"

// until polls for a minute at most.
func until(ctx context.Context, what string, done func() (bool, error)) error {
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done() })
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}
