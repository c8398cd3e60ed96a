package deletiontest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
)

func (s *scenario) backUp() (restore func()) {
	data := s.Live(inventoryOf("app")).Object["data"]
	return func() {
		live := s.Live(inventoryOf("app"))
		live.Object["data"] = data
		s.Must(s.Client.Update(s.T.Context(), live))
	}
}

func (s *scenario) wantNothingDetached() {
	s.T.Helper()
	for _, kind := range [][2]string{{"apps/v1", "ReplicaSet"}, {"v1", "Pod"}, {"v1", "Service"}, {"apps/v1", "ControllerRevision"}} {
		for _, left := range s.List(kind[0], kind[1], client.HasLabels{object.DetachedLabel}) {
			s.T.Errorf("%s is still detached", object.IDOf(&left))
		}
	}
}

func TestAHandoverIsFinishedWithoutItsRecord(t *testing.T) {
	for i, kind := range []string{"Deployment", "StatefulSet"} {
		for j, loss := range []string{"deleted", "restored"} {
			for column, write := range []int{3, 6} {
				t.Run(fmt.Sprint(kind, " ", loss, " ", write), func(t *testing.T) {
					testkit.SampleCell(t, i+j, column, 2)
					s := newScenario(t, "")
					version := func(app string) *graph.Graph {
						labels := testkit.Labels{"app": app}
						if kind == "StatefulSet" {
							return s.Graph(testkit.Service("web", labels), testkit.StatefulSet("web", labels, app+":1", 1))
						}
						return s.Graph(testkit.Service("web", labels), testkit.Deployment("web", labels, app+":1", 2))
					}
					s.Apply(version("old"), defaults)
					restore := s.backUp()
					s.stopAt(write, version("new"))
					if loss == "restored" {
						restore()
					} else {
						s.remove(inventoryOf("app"))
					}
					s.Converge(version("new"), recreating)
					if loss == "deleted" {
						s.wantNothingDetached()
					}
					s.Destroy(defaults)
					s.wantNothingDetached()
				})
			}
		}
	}
}

// stopAt cancels an apply at one of its writes, other than those of its lock.
func (s *scenario) stopAt(write int, g *graph.Graph) {
	ctx, cancel := context.WithCancel(s.T.Context())
	defer cancel()
	var writes atomic.Int64
	_, err := s.Engine(recreating, func(next http.RoundTripper) http.RoundTripper {
		return testkit.Transport(func(r *http.Request) (*http.Response, error) {
			if request := testkit.RequestOf(r); request.Write && !strings.Contains(request.Path, "/leases") && writes.Add(1) > int64(write) {
				cancel()
				return nil, context.Canceled
			}
			return next.RoundTrip(r)
		})
	}).Apply(ctx, g)
	if err != nil && !errors.Is(err, context.Canceled) {
		s.T.Fatal(err)
	}
}

func TestAnOlderInventoryDoesNotDeleteWhatWasKeptSince(t *testing.T) {
	s := newScenario(t, "")
	s.Apply(s.Graph(anchor, login), defaults)
	restore := s.backUp()
	keeping := s.Graph(anchor)
	keeping.Add(login, graph.Keep())
	s.Apply(keeping, defaults)
	s.Converge(s.Graph(anchor), defaults)
	restore()
	s.Converge(s.Graph(anchor), defaults)
	s.wantLive(login)

	// Once it is back in the graph with no keep, it is an ordinary member again.
	s.Converge(s.Graph(anchor, login), defaults)
	s.Converge(s.Graph(anchor), defaults)
	s.wantGone(login)
}

func TestThePlanSaysWhyAKeyStaysInARestoredObject(t *testing.T) {
	for name, clear := range map[string]bool{"with the restorer as its manager": false, "with no managedFields": true} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, "")
			full := testkit.ConfigMap("settings", "v")
			full.Data["old"] = "v"
			s.Apply(s.Graph(full), defaults)
			backup := s.Live(full)
			s.remove(full)
			backup.SetUID("")
			backup.SetResourceVersion("")
			backup.SetManagedFields(nil)
			s.CreateAs(backup, "velero-server")
			if clear {
				s.Patch(full, `{"metadata":{"managedFields":[{}]}}`)
			}
			plan := s.Plan(s.Graph(testkit.ConfigMap("settings", "v")), defaults)
			s.WantWords(warningsOf(t, plan, "ConfigMap", "settings"), "restored", "(data.old)")
		})
	}
}
