package cases

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/testkit"
)

func TestAStatefulSetGainsAClaimAndKeepsItsData(t *testing.T) {
	s := start(t, "sts-add-claim")
	s.Converge(s.load(before), defaults)
	wantSame := s.pin(claim("data-db-0"))
	s.Converge(s.load(after), recreating)

	var claims []string
	for _, volume := range object.Items(s.get(pod("db-0")), "spec", "volumes") {
		if name := object.String(volume, "persistentVolumeClaim", "claimName"); name != "" {
			claims = append(claims, name)
		}
	}
	slices.Sort(claims)
	wantEqual(s, "the claims of db-0", claims, []string{"data-db-0", "logs-db-0"})
	wantSame()
	s.wantPodsOf(statefulSet, 1)
	s.WantNothingDetached()
}

func TestALargerClaimTemplateKeepsThePodAndItsClaim(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, class, planned, size string }{
		{"a class that cannot expand", "", "data-db-0 keeps its size", `"1Gi"`},
		{"a class that expands", "standard", "expand claim data-db-0", `"2Gi"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := start(t, "sts-claim-size")
			build := func(file string) *graph.Graph {
				if c.class == "" {
					return s.load(file)
				}
				set := s.objects(file)[1]
				object.Set(object.Items(set, "spec", "volumeClaimTemplates")[0], c.class, "spec", "storageClassName")
				return s.Graph(set)
			}
			s.Converge(build(before), defaults)
			old, wantSame := s.UID(statefulSet), s.pin(pod("db-0"), claim("data-db-0"))

			change := s.wantAction(s.Plan(build(after), recreating), "StatefulSet", "db", engine.Recreate)
			s.WantWords(s.json(change), c.planned)
			s.Apply(build(after), recreating)
			wantEqual(s, "the number of deletes", s.writes(http.MethodDelete, "/statefulsets/db"), 1)
			s.wantReplaced(statefulSet, old)
			s.wantField(claim("data-db-0"), "spec.resources.requests.storage", c.size)
			s.Apply(build(after), recreating)
			s.WantNoWrites()
			s.wantPodsOf(statefulSet, 1)
			wantSame()
		})
	}
}

func TestAStatefulSetWithANewSelectorReplacesOnePodAtATime(t *testing.T) {
	s := start(t, "sts-selector-change")
	s.Converge(s.load(before), defaults)
	s.Create(testkit.Service("db", testkit.Labels{"app": "db"}))
	fewest := s.WatchEndpoints("db", 2)
	old, first, second := s.UID(statefulSet), s.UID(pod("db-0")), s.UID(pod("db-1"))

	s.Converge(s.load(after), recreating)
	s.wantReplaced(statefulSet, old)
	s.wantReplaced(pod("db-0"), first)
	s.wantReplaced(pod("db-1"), second)
	s.wantPodsOf(statefulSet, 2)
	s.WantNothingDetached()
	if fewest() == 0 {
		t.Error("both pods were down at once")
	}
}
