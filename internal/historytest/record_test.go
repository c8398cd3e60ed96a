package historytest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
	"github.com/stateengine/stateengine/internal/sandbox/standin"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestARunThatChangesSomethingIsARevision(t *testing.T) {
	s := newScenario(t)
	s.Converge(s.settings("1"), engine.Options{History: 10, Revision: "first"})
	s.Converge(s.Graph(testkit.ConfigMap("settings", "2"), testkit.Secret("login", "hunter22")), recording)
	s.Fail(s.failing("3"), recording)
	s.wantHistory("1 good, 2 good, 3 failed")

	second, err := s.Engine(recording).Revision(t.Context(), s.Graph(), 2)
	s.Must(err)
	text, err := json.Marshal(second)
	s.Must(err)
	s.WantWords(string(text), `"create":1`, `"update":1`, `"before":"\"1\""`, `"user":"`)
	if strings.Contains(string(text), "hunter22") || s.history()[0].Text != "first" || second.Text != "" {
		t.Errorf("got %s", text)
	}
	if last := s.status().LastRun; last == nil || last.Outcome != engine.OutcomeFailed {
		t.Errorf("the last run is %+v", last)
	}
	s.Destroy(engine.Options{})
	if left := s.storedSecrets(); len(left) > 0 {
		t.Errorf("%d Secrets are left", len(left))
	}
}

func TestAnUnchangedApplyMakesNoRequestForTheHistory(t *testing.T) {
	s := newScenario(t)
	s.Converge(s.settings("1"), recording)
	with := len(s.Requests.All())
	s.Apply(s.settings("1"), engine.Options{})
	if without := len(s.Requests.All()); with > without {
		t.Errorf("it made %d requests, and %d without a history", with, without)
	}
}

func TestAGraphWithNoHistoryGetsOneWithItsNextApply(t *testing.T) {
	s := newScenario(t)
	s.Apply(s.settings("1"), engine.Options{})
	s.wantHistory("")
	s.Converge(s.settings("1"), recording)
	s.wantHistory("1 good")

	// After a run that was not recorded, the newest revision is the one to go back to.
	s.Apply(s.settings("2"), engine.Options{})
	s.rollback(0)
	s.wantSettings("1")
}

func TestTheNewestRevisionsAndTheLastGoodOneAreKept(t *testing.T) {
	s := newScenario(t)
	two := engine.Options{History: 2}
	s.Apply(s.settings("1"), two)
	s.Apply(s.settings("2"), two)
	for _, value := range []string{"3", "4", "5"} {
		s.Fail(s.failing(value), two)
	}
	s.wantHistory("2 good, 4 failed, 5 failed")
	s.rollback(0)
	s.wantSettings("2")
}

func TestAHeldRunIsNoGoodRevisionAndAnOldLabelIsNotShownForANewerOne(t *testing.T) {
	s := newScenario(t)
	web := func(image string) *appsv1.Deployment {
		return testkit.Deployment("web", testkit.Labels{"app": "web"}, image, 1)
	}
	s.Apply(s.Graph(web("app:1")), engine.Options{History: 10, Revision: "good"})
	s.Patch(web(""), `{"spec":{"paused":true}}`)
	s.Converge(s.Graph(web("app:2-crash")), engine.Options{History: 10, Revision: "broken"})
	if label := s.status().Revision; label != "good" {
		t.Errorf("after a held run the label is %q", label)
	}
	s.Patch(web(""), `{"spec":{"paused":false}}`)
	s.Apply(s.Graph(web("app:3")), recording)
	if label := s.status().Revision; label != "" {
		t.Errorf("after a run with no label the label is %q", label)
	}
	s.wantHistory("1 good, 2 held, 3 good")
}

func TestAPVCThatWaitsForItsFirstConsumerLeavesTheRevisionGood(t *testing.T) {
	s := newScenario(t)
	class := &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: s.Namespace},
		Provisioner:       standin.Provisioner,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	s.Create(class)
	claim := testkit.Claim("backups", "1Gi")
	claim.Spec.StorageClassName = &class.Name
	s.Apply(s.Graph(claim), recording)
	if phase := object.String(s.Live(claim), "status", "phase"); phase != "Pending" {
		t.Fatalf("the PVC is %s", phase)
	}
	s.wantHistory("1 good")
}

func TestAnAccountThatMayNotWriteSecretsGetsOneWarning(t *testing.T) {
	s := newScenario(t)
	s.ActAs(rbacv1.PolicyRule{APIGroups: []string{"", "coordination.k8s.io"}, Resources: []string{"configmaps", "leases"}, Verbs: []string{"*"}})
	if warnings := s.Converge(s.settings("1"), recording).Warnings; len(warnings) != 1 {
		t.Errorf("got %q", warnings)
	}
	if nodes := s.status().Nodes; len(nodes) != 1 {
		t.Errorf("got %+v", nodes)
	}
	s.Destroy(recording)
}

func TestStatusSeesDriftWithOnlyTheName(t *testing.T) {
	s := newScenario(t)
	s.Apply(s.settings("1"), recording)
	if node := s.status().Nodes[0]; node.Action != engine.None || len(node.Drift) > 0 {
		t.Errorf("got %+v", node)
	}
	s.Patch(testkit.ConfigMap("settings", ""), `{"data":{"k":"edited"}}`)
	if node := s.status().Nodes[0]; len(node.Drift) != 1 || node.Drift[0].Path != "data.k" {
		t.Errorf("got %+v", node)
	}
}

func TestWatchStopsWhenAnotherRunRecordsANewerRevision(t *testing.T) {
	s := newScenario(t)
	ended := make(chan error, 1)
	go func() { ended <- s.Engine(recording).Watch(t.Context(), s.settings("1"), nil) }()
	awaitSettings := func(want string) {
		sandboxtest.Eventually(t, "the settings are "+want, func() (bool, string) {
			lease := s.Live(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "stateengine.app"}})
			return object.String(s.Live(testkit.ConfigMap("settings", "")), "data", "k") == want && lease == nil, ""
		})
	}
	awaitSettings("1")
	s.Patch(testkit.ConfigMap("settings", ""), `{"data":{"k":"edited"}}`)
	awaitSettings("1")
	s.wantHistory("1 good")
	s.Apply(s.settings("2"), recording)
	if err := <-ended; !errors.Is(err, engine.ErrSuperseded) {
		t.Errorf("got %v", err)
	}
	s.wantSettings("2")
}

func TestListShowsEachGraph(t *testing.T) {
	s := newScenario(t)
	s.Apply(s.settings("1"), recording)
	owner := testkit.Secret("owner", "v")
	s.Create(owner)
	operated := graph.New("operated", graph.Owner(s.Live(owner)))
	operated.Add(testkit.ConfigMap("theirs", "v"))
	_, err := s.Engine(recording).Reconcile(t.Context(), operated)
	s.Must(err)
	all, err := s.Engine(recording).List(t.Context(), s.Namespace)
	s.Must(err)
	if len(all) != 2 || all[0].LastRun.Outcome != engine.OutcomeGood || all[0].Objects != 1 || all[1].LastRun != nil || !strings.HasSuffix(all[1].Owner, "/owner") {
		t.Errorf("got %+v", all)
	}
}

func TestALargeRevisionIsSplitAndRestored(t *testing.T) {
	s := newScenario(t)
	noise := func() string {
		data := make([]byte, 600<<10)
		_, _ = rand.Read(data) // It never fails.
		return base64.StdEncoding.EncodeToString(data)
	}
	first := noise()
	s.Apply(s.Graph(testkit.ConfigMap("settings", first), testkit.ConfigMap("more", noise())), recording)
	if parts := len(s.storedSecrets()); parts != 2 {
		t.Errorf("it has %d parts", parts)
	}
	s.Apply(s.settings("2"), recording)
	s.rollback(1)
	s.wantSettings(first)
	s.Apply(s.settings("3"), engine.Options{History: 1})
	if parts := len(s.storedSecrets()); parts != 1 {
		t.Errorf("%d Secrets are left", parts)
	}
}

func TestADamagedRevisionChangesNothing(t *testing.T) {
	for name, patch := range map[string]string{
		"its content": `{"data":{"content.json.gz":"AAAA"}}`, "its header": `{"metadata":{"annotations":{"stateengine.dev/revision":"{"}}}`,
		"its ending": `{"data":{"ending.json.gz":null}}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			s.Apply(s.settings("1"), recording)
			s.Apply(s.settings("2"), recording)
			s.Patch(testkit.Secret("stateengine.app.v1", ""), patch)
			s.Requests.Reset()
			_, err := s.Engine(recording).Rollback(t.Context(), s.Graph(), 1)
			s.WantWords(fmt.Sprint(err), "revision 1", "stateengine.app.v1", "is damaged")
			s.WantNoWrites()
			s.Converge(s.settings("3"), recording)
		})
	}
}
