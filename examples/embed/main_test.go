package main

import (
	"bytes"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
)

func TestTheExampleAppliesItsGraphAndKeepsTheFirstKey(t *testing.T) {
	cluster := sandboxtest.Fresh(t)
	c := sandboxtest.Client(t, cluster.Config())
	apply := func(want string) (key []byte) {
		t.Helper()
		var out strings.Builder
		if err := run(t.Context(), &out, cluster.Kubeconfig(), "default"); err != nil {
			t.Fatal(err)
		}
		if out.String() != want {
			t.Errorf("the output is\n%swant\n%s", &out, want)
		}
		var secret corev1.Secret
		if err := c.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "hello"}, &secret); err != nil {
			t.Fatal(err)
		}
		return secret.Data["SESSION_KEY"]
	}
	first := apply("Secret default/hello: create, ready\nDeployment default/hello: create, ready\n2 pods are ready\n")
	second := apply("Secret default/hello: none, ready\nDeployment default/hello: none, ready\n2 pods are ready\n")
	if len(first) == 0 || !bytes.Equal(first, second) {
		t.Errorf("the key went from %q to %q", first, second)
	}
}
