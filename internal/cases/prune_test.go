package cases

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/testkit"
	"github.com/stateengine/stateengine/resource"
)

func TestABrokenAggregatedAPIStopsNothing(t *testing.T) {
	t.Parallel()
	// It would stall the deletion of every namespace of a shared cluster.
	s := startOn(testkit.On(t, sandboxtest.Fresh(t).Config()), "broken-aggregated-api")
	s.Converge(s.load(before), defaults)
	s.createAs(kubectlApply, other)
	groups, err := discovery.NewDiscoveryClientForConfig(s.Config)
	s.Must(err)
	sandboxtest.Eventually(t, "discovery to break", func() (bool, string) {
		_, _, err := groups.ServerGroupsAndResources()
		return discovery.IsGroupDiscoveryFailedError(err), fmt.Sprint(err)
	})

	plan := s.Plan(s.load(after), defaults)
	s.wantAction(plan, "ConfigMap", "keep", engine.Update)
	s.wantAction(plan, "ConfigMap", "extra", engine.Delete)
	s.Converge(s.load(after), defaults)
	s.wantField(configMap("keep"), "data", `{"k":"w"}`)
	s.wantGone(configMap("extra"))
}

func TestWhatAFailedRunCreatedIsPrunedLater(t *testing.T) {
	s := start(t, "failed-run-orphans")
	s.timeOut(s.with(before, "Deployment/web", graph.Timeout(brief)), defaults, "Deployment", "web")
	s.get(configMap("early"))
	s.get(deployment)
	s.Converge(s.load(after), defaults)
	s.wantGone(configMap("early"), deployment)
}

func TestARunWaitsForALiveOneAndPrunesAfterAKilledOne(t *testing.T) {
	s := start(t, "failed-run-orphans")
	kill := s.applyInChild(before)
	s.awaitField(deployment, "spec.replicas", "2")
	s.awaitField(configMap("early"), "data.k", `"v"`)

	r := s.begin(s.load(after), defaults).waitsFor("", "lock")
	wantEqual(s, "the writes beside tries at the lock", s.writes(anyMethod, "")-s.writes(anyMethod, "/leases"), 0)
	s.get(configMap("early"))
	kill()
	r.succeeds()
	s.wantGone(configMap("early"), deployment)
}

func TestNothingIsPrunedBeforeTheGraphIsReady(t *testing.T) {
	s := start(t, "prune-before-ready")
	s.Converge(s.load(before), defaults)
	wantSame := s.pin(configMap("cfg-1"))
	s.timeOut(s.with(after, "Deployment/web", graph.Timeout(brief)), defaults, "web")
	wantSame()
	s.wantListed("cfg-1", true)
}

func TestAStuckFinalizerIsNamedAndHoldsBackWhatItsObjectNeeds(t *testing.T) {
	s := start(t, "prune-blocked-by-finalizer")
	held, controller := configMap("held"), ref("apps/v1", "Deployment", "controller")
	g, nodes := s.build(before)
	nodes["ConfigMap/held"].With(graph.DependsOn(nodes["Deployment/controller"]))
	s.Converge(g, defaults)
	s.patchAs("kubectl-patch", held, hold)
	wantSame := s.pin(controller)

	s.begin(s.load(after), defaults).waitsFor("held", "example.com/hold").interrupt()
	// What has left the graph has the run's timeout.
	s.timeOut(s.with(after, "ConfigMap/keep", graph.Timeout(time.Minute)), engine.Options{Timeout: brief}, "held", "example.com/hold")
	s.wantField(held, "metadata.finalizers", `["example.com/hold"]`)
	wantSame()
	s.wantListed("held", true)
	s.wantListed("controller", true)

	s.patchAs("kubectl-patch", held, release)
	s.Converge(s.load(after), defaults)
	s.wantGone(held, controller)
	s.wantListed("held", false)
}

func TestADeniedDeleteIsShownAndTriedAgainLater(t *testing.T) {
	s := start(t, "prune-denied")
	guarded := configMap("guarded")
	s.Converge(s.load(before), defaults)
	awaitDenial := func(want bool) {
		sandboxtest.Eventually(t, "the policy to take effect", func() (bool, string) {
			err := s.Client.Delete(t.Context(), s.get(guarded), client.DryRunAll)
			return (err != nil) == want, fmt.Sprint(err)
		})
	}
	s.createAs(kubectlApply, other)
	awaitDenial(true)
	_, _ = s.failAtOnce(s.load(after), defaults, "guarded", "deletion is blocked for now")
	s.wantListed("guarded", true)

	s.deleteAll(other)
	awaitDenial(false)
	s.Converge(s.load(after), defaults)
	s.wantGone(guarded)
}

func TestADefinitionIsPrunedOnlyWithPermissionToLoseData(t *testing.T) {
	s := start(t, "prune-crd-with-instances")
	objects := s.objects(before)
	definition, ours, theirs := objects[1], objects[2], s.objects(other)[0]
	s.Converge(s.load(before), defaults)
	s.createAs("kubectl-create", other)
	wantSame := s.pin(definition, theirs)

	s.wantKept(s.Converge(s.load(after), defaults), definition, "--allow-data-loss")
	s.wantGone(ours)
	wantSame()

	s.Converge(s.load(after), engine.Options{AllowDataLoss: true})
	s.wantGone(definition)
}

func TestANamespaceThatTheGraphStillUsesIsKept(t *testing.T) {
	s := start(t, "prune-namespace-in-use")
	objects := s.objects(before)
	namespace, data := objects[0], objects[1]
	s.Converge(s.load(before), defaults)
	wantSame := s.pin(namespace, data)
	for _, opts := range []engine.Options{defaults, {AllowDataLoss: true}} {
		s.wantKept(s.Converge(s.load(after), opts), namespace, "ConfigMap "+namespace.GetName()+"/data")
		wantSame()
	}
}

func TestANamespaceIsPrunedOnlyWithPermissionToLoseData(t *testing.T) {
	s := start(t, "prune-namespace-shared")
	objects := s.objects(before)
	namespace, ours, theirs := objects[1], objects[2], testkit.ConfigMap("theirs", "v")
	s.Converge(s.load(before), defaults)
	theirs.Namespace = namespace.GetName()
	s.Create(theirs)
	wantSame := s.pin(namespace, theirs)

	s.wantKept(s.Converge(s.load(after), defaults), namespace, "--allow-data-loss")
	s.wantGone(ours)
	wantSame()

	s.Converge(s.load(after), engine.Options{AllowDataLoss: true})
	s.wantGone(namespace)
}

func (s *scenario) wantKept(result *engine.Result, u *unstructured.Unstructured, reason string) {
	s.T.Helper()
	node := testkit.ResultOf(s.T, result, u.GetKind(), u.GetName())
	wantEqual(s, "the action for "+u.GetName(), node.Action, engine.Keep)
	s.WantWords(node.Message, reason)
}

func TestAServiceAccountIsPrunedOnceNoPodUsesIt(t *testing.T) {
	s := start(t, "serviceaccountname-removed")
	s.Converge(s.load(before), defaults)
	var pods corev1.PodList
	var listErr error
	s.begin(s.load(after), defaults, beforeDelete("/serviceaccounts/runner", func() {
		listErr = s.Client.List(t.Context(), &pods, client.InNamespace(s.Namespace))
	})).succeeds()
	s.Must(listErr)
	var accounts []string
	for _, p := range pods.Items {
		if p.DeletionTimestamp == nil {
			accounts = append(accounts, p.Spec.ServiceAccountName+" "+string(p.Status.Phase))
		}
	}
	wantEqual(s, "the pods at the time of the delete", accounts, []string{"default Running", "default Running"})
	s.wantGone(ref("v1", "ServiceAccount", "runner"))
	s.wantField(deployment, "spec.template.spec.serviceAccountName", "null")
	s.wantField(deployment, "spec.template.spec.serviceAccount", "null")
	s.Apply(s.load(after), defaults)
	s.WantNoWrites()
}

func TestACreateOnlySecretIsPrunedBeforeWhatItDependsOn(t *testing.T) {
	s := start(t, "prune-blocked-by-finalizer")
	g, nodes := s.build(before)
	g.Add(testkit.Secret("creds", "CANARY-one"), graph.State(resource.CreateOnly), graph.DependsOn(nodes["Deployment/controller"]))
	s.Converge(g, defaults)
	s.patchAs("controller", credentials, hold)
	wantSame := s.pin(ref("apps/v1", "Deployment", "controller"))

	r := s.begin(s.load(after), defaults).waitsFor("creds", "example.com/hold")
	wantSame()
	s.patchAs("controller", credentials, release)
	r.succeeds()
	s.wantGone(credentials)
}
