package budget_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/testkit"
)

const mostObjects = 20_000

// realisticName is about 45 characters, of which ten are a hash, as in the
// names that kustomize generates. Hashes are what does not compress.
func realisticName(random *rand.Rand, i int) string {
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	return fmt.Sprintf("%s-%s-%s-%s-%.5x",
		pick("payments", "checkout", "catalogue", "identity", "search", "shipping", "billing", "analytics", "notifications", "warehouse"),
		pick("api", "worker", "gateway", "scheduler", "exporter", "frontend", "indexer", "cache"),
		pick("eu-west-1", "eu-central-1", "us-east-2", "us-west-2", "ap-south-1"),
		pick("production", "staging", "canary"), sha256.Sum256(fmt.Append(nil, i)))
}

// Every entry is stored before the first object is written, so the run can end there.
func TestTheInventoryOfTheLargestGraphFits(t *testing.T) {
	e := testkit.New(t)
	g, random := e.Graph(), rand.New(rand.NewPCG(1, 2))
	kinds := [][2]string{{"v1", "ConfigMap"}, {"v1", "Secret"}, {"v1", "ServiceAccount"}, {"rbac.authorization.k8s.io/v1", "Role"}, {"networking.k8s.io/v1", "NetworkPolicy"}}
	var last *graph.Node
	for i := range mostObjects {
		u := &unstructured.Unstructured{}
		u.SetAPIVersion(kinds[i%len(kinds)][0])
		u.SetKind(kinds[i%len(kinds)][1])
		u.SetName(realisticName(random, i))
		// An id for each node, and a chain, which gives each a rank of its own, are the dearest case.
		options := []graph.Option{graph.ID(u.GetName())}
		if last != nil {
			options = append(options, graph.DependsOn(last))
		}
		last = g.Add(u, options...)
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	_, err := e.Engine(defaults, func(next http.RoundTripper) http.RoundTripper {
		return testkit.Transport(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodPatch {
				stop()
				return nil, ctx.Err()
			}
			return next.RoundTrip(r)
		})
	}).Apply(ctx, g)
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("the run did not get as far as its first object: %v", err)
	}

	var stored corev1.ConfigMap
	e.Must(e.Client.Get(t.Context(), client.ObjectKey{Namespace: e.Namespace, Name: "stateengine.app"}, &stored))
	packed := stored.BinaryData["inventory.json.gz"]
	text, err := gzip.NewReader(bytes.NewReader(packed))
	e.Must(err)
	var inventory struct{ Members []struct{} }
	e.Must(json.NewDecoder(text).Decode(&inventory))
	if len(inventory.Members) != mostObjects {
		t.Errorf("the inventory has %d members, want %d", len(inventory.Members), mostObjects)
	}
	t.Logf("it takes %d KiB", len(packed)>>10)
	// The rest is for hooks and handovers under way.
	if limit := corev1.MaxSecretSize * 3 / 4; len(packed) > limit {
		t.Errorf("the inventory takes %d bytes, want at most %d", len(packed), limit)
	}
}
