package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/sandbox/wire"
)

// envDemo makes the test binary act as the demo, which has to be a process of its own to enter the wire.
const envDemo = "STATEENGINE_TEST_AS_DEMO"

func TestMain(m *testing.M) {
	if os.Getenv(envDemo) != "" {
		main()
	}
	os.Exit(m.Run())
}

func buildCLI(t *testing.T) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "stateengine.exe")
	args := []string{"build", "-buildvcs=false", "-ldflags=-s -w -linkmode=internal", "-o", program}
	// Built like this test, it finds its dependencies already compiled.
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race", "-ldflags=-s -w")
	}
	if out, err := exec.CommandContext(t.Context(), "go", append(args, "../../../cmd/stateengine")...).CombinedOutput(); err != nil {
		t.Fatalf("building the CLI: %v\n%s", err, out)
	}
	return program
}

func TestTheDemoUpgradesTheShopWithNoGapAndLeavesNothing(t *testing.T) {
	sandboxtest.SkipIfShort(t)
	var out strings.Builder
	d := demo{cli: buildCLI(t), shop: "..", out: &out}
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	if err := d.run(t.Context()); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{"no container runs", "handover: overlap", "recreated web", "Fewest ready endpoints observed: 3 of 3"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
	if left, _ := filepath.Glob(filepath.Join(temporary, "stateengine-*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range commands {
		if command, _ := os.ReadFile(file); bytes.Contains(command, []byte(temporary)) {
			t.Errorf("still running: %q", command)
		}
	}
}

func TestTheDemoLosesNoConnection(t *testing.T) {
	sandboxtest.SkipIfShort(t)
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-cli", buildCLI(t), "-shop", "..")
	cmd.Env = append(os.Environ(), envDemo+"=true")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		if strings.Contains(line, wire.ErrUnavailable.Error()) {
			sandboxtest.WithoutWire(t, line)
		}
	}
	for _, want := range []string{"Answers from registry.example/shop/web:1.4", "Answers from registry.example/shop/web:1.5", "Failed connections: 0 of"} {
		if !bytes.Contains(out, []byte(want)) {
			t.Errorf("the output lacks %q:\n%s", want, out)
		}
	}
}

func TestTheCountSeesTheGapWhenTheServiceIsSwitchedFirst(t *testing.T) {
	ctx, client := t.Context(), kubernetes.NewForConfigOrDie(sandboxtest.Fresh(t).Config())
	services := client.CoreV1().Services(metav1.NamespaceDefault)
	endpointSlices := client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault)
	deploy := func(name string) error {
		labels := map[string]string{"app": name}
		_, err := client.AppsV1().Deployments(metav1.NamespaceDefault).Create(ctx, &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: appsv1.DeploymentSpec{
				Replicas: new(int32(replicas)),
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{
					ObjectMeta: metav1.ObjectMeta{Labels: labels},
					Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}},
				},
			},
		}, metav1.CreateOptions{})
		return err
	}
	if err := deploy("old"); err != nil {
		t.Fatal(err)
	}
	if _, err := services.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": "old"}, Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}

	seen, err := observe(ctx, endpointSlices, "web", func() error {
		if _, err := services.Patch(ctx, "web", types.MergePatchType, []byte(`{"spec":{"selector":{"app":"new"}}}`), metav1.PatchOptions{}); err != nil {
			return err
		}
		sandboxtest.Eventually(t, "the old pods to leave the Service", func() (bool, string) {
			list, err := endpointSlices.List(ctx, metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=web"})
			return err == nil && !strings.Contains(list.String(), "Name:old-"), list.String()
		})
		return deploy("new")
	})
	if err != nil {
		t.Fatal(err)
	}
	if seen.fewest != 0 {
		t.Errorf("the fewest ready endpoints were %d, want 0", seen.fewest)
	}
}
