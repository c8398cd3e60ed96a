// Command embed applies a small graph from Go.
//
//	go run ./examples/embed --kubeconfig "$(stateengine sandbox up)"
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/resource"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the cluster to apply to (required)")
	namespace := flag.String("namespace", "default", "the namespace to apply to")
	flag.Parse()
	if *kubeconfig == "" {
		log.Fatal("name the cluster with --kubeconfig")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *kubeconfig, *namespace)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, kubeconfig, namespace string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	eng, err := engine.NewForConfig(config, engine.Options{})
	if err != nil {
		return err
	}

	g := graph.New("hello", graph.Namespace(namespace))
	// The key differs on every run, but only the first is ever written.
	g.Add(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "hello"},
		StringData: map[string]string{"SESSION_KEY": rand.Text()},
	}, graph.State(resource.CreateOnly))
	// The edge to the Secret is inferred.
	web := g.Add(deployment(), graph.State(resource.RecreateAware))

	result, err := eng.Apply(ctx, g)
	for _, node := range result.Nodes {
		_, _ = fmt.Fprintf(out, "%s: %s, %s\n", node.Node, node.Action, node.Phase)
	}
	if err != nil {
		return err
	}
	var live appsv1.Deployment
	if err := result.Live(web, &live); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%d pods are ready\n", live.Status.ReadyReplicas)
	return err
}

func deployment() *appsv1.Deployment {
	labels := map[string]string{"app": "hello"}
	secret := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "hello"}}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "hello"},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(2)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{Containers: []corev1.Container{
					{Name: "web", Image: "nginx:1.27", EnvFrom: []corev1.EnvFromSource{{SecretRef: secret}}},
				}},
			},
		},
	}
}
