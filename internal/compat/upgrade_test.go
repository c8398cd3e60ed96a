package compat

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/internal/testkit"
)

// In these tests the CLI of the first release begins something, and the current one finishes it.

const (
	shop     = "-f shop.yaml"
	nextShop = shop + " --var app=front --var tag=2"
	rendered = "--name app -f rendered.yaml"
)

// renderNext changes the image in rendered.yaml, and the pods' node selector.
func (s *site) renderNext(nodeSelector string) {
	s.write("rendered.yaml", strings.NewReplacer("app:1", "app:2", "nodeSelector: {}", "nodeSelector: {"+nodeSelector+"}").Replace(s.read("rendered.yaml")))
}

func TestAnInstallOfTheFirstReleaseIsInSyncAndCanBeUpgradedAndDestroyed(t *testing.T) {
	s := newSite(t)
	s.run(s.released, "apply "+shop)
	s.wantInSync(shop)

	fewest := s.WatchEndpoints("web", 2)
	s.run(s.current, "apply --drain 0 "+nextShop)
	table.Equal(t, "the Service kept its endpoints", fewest() >= 2, true)
	s.wantPods("db db:1", "front app:2", "front app:2")
	s.WantNothingDetached()
	s.wantInSync(nextShop)

	s.run(s.current, "destroy --name app")
	s.wantGone()
	table.Equal(t, "the PVCs that stay", len(s.List("v1", "PersistentVolumeClaim")), 1)
}

func TestHelmHooksOfTheFirstReleaseRunAgainOnlyForAChange(t *testing.T) {
	s := newSite(t)
	s.run(s.released, "apply "+rendered)
	installed := s.jobs("migrate")
	s.wantInSync(rendered)

	s.renderNext("")
	s.run(s.current, "apply "+rendered)
	if upgraded := s.jobs("migrate"); len(installed) != 1 || len(upgraded) != 1 || upgraded[0] == installed[0] {
		t.Errorf("the hook's Jobs were %v, and are %v", installed, upgraded)
	}
	s.run(s.current, "destroy --name app")
	s.wantGone()
}

func TestASavedPlanOfTheFirstReleaseApplies(t *testing.T) {
	t.Parallel()
	t.Run("a recreate", func(t *testing.T) {
		s := newSite(t)
		s.run(s.released, "apply "+shop)
		s.run(s.released, "plan --out saved.plan "+nextShop)
		s.run(s.current, "apply --plan saved.plan --var app=front --var tag=2")
		s.wantPods("db db:1", "front app:2", "front app:2")
		s.wantInSync(nextShop)
	})
	t.Run("an upgrade with Helm hooks", func(t *testing.T) {
		s := newSite(t)
		s.run(s.released, "apply "+rendered)
		s.renderNext("")
		s.run(s.released, "plan --out saved.plan "+rendered)
		s.run(s.current, "apply --plan saved.plan")
		s.wantPods("web app:2")
		s.wantInSync(rendered)
	})
	t.Run("a destroy", func(t *testing.T) {
		s := newSite(t)
		s.run(s.released, "apply "+shop)
		s.run(s.released, "plan --out saved.plan --destroy --name app")
		s.run(s.current, "apply --plan saved.plan")
		s.wantGone()
	})
}

func TestACommandHookThatTheFirstReleaseLeftDueRunsOnce(t *testing.T) {
	type call struct{ Point, Change string }
	const input = "-f hooks.yaml --allow-exec"
	s := newSite(t)
	calls := func() (all []call) {
		for log := json.NewDecoder(strings.NewReader(s.read("calls.json"))); log.More(); {
			var c call
			s.Must(log.Decode(&c))
			all = append(all, c)
		}
		return all
	}
	if output, err := s.command(s.released, "apply "+input).CombinedOutput(); err == nil {
		t.Fatalf("the hook did not fail:\n%s", output)
	}
	token := calls()[0].Change
	table.Equal(t, "the first release's calls", calls(), []call{{"beforeChange", token}, {"afterCreate", token}, {"afterChange", token}})

	s.write("calls.json", "")
	s.write("fixed", "")
	s.run(s.current, "apply "+input)
	s.wantInSync(input)
	table.Equal(t, "the later calls", calls(), []call{{"afterChange", token}})
}

func TestAHelmHookThatTheFirstReleaseLeftDueRunsOnce(t *testing.T) {
	s := newSite(t)
	s.run(s.released, "apply "+rendered)
	s.renderNext(s.Namespace + ": open")
	s.interruptWhenStuck("apply " + rendered)
	migrated := s.jobs("migrate")
	table.Equal(t, "the post-upgrade Jobs so far", len(s.jobs("announce")), 0)

	s.openPool()
	s.run(s.current, "apply "+rendered)
	table.Equal(t, "the pre-upgrade Job", s.jobs("migrate"), migrated)
	table.Equal(t, "the post-upgrade Jobs", len(s.jobs("announce")), 1)
	s.wantInSync(rendered)
}

func TestAStuckHandoverOfTheFirstReleaseIsFinished(t *testing.T) {
	t.Parallel()
	// A Deployment is replaced by an overlap, and a StatefulSet by a roll.
	for column, kind := range []string{"Deployment", "StatefulSet"} {
		for row, c := range []struct{ name, stuck, next, pod string }{
			{"the pods start late", "--var app=front --var pool=POOL", "--var app=front --var pool=POOL", "front app:1"},
			{"the image is fixed", "--var app=front --var image=never-ready", "--var app=front --var image=app:2", "front app:2"},
			{"the old graph", "--var app=front --var image=never-ready", "", "web app:1"},
		} {
			t.Run(kind+"/"+c.name, func(t *testing.T) {
				testkit.SampleCell(t, row, column, 2)
				s := newSite(t)
				input := func(vars string) string {
					return "-f workload.yaml --var kind=" + kind + " " + strings.ReplaceAll(vars, "POOL", s.Namespace)
				}
				s.run(s.released, "apply "+input(""))
				fewest := s.WatchEndpoints("web", 2)
				s.interruptWhenStuck("apply " + input(c.stuck))
				s.WantWords(object.String(s.Live(testkit.ConfigMap("stateengine.app", "")), "data", "inventory.json"), `"handover":`)

				s.openPool()
				s.run(s.current, "apply --drain 0 --timeout 2m "+input(c.next))
				table.Equal(t, "the Service kept an endpoint", fewest() > 0, true)
				s.wantPods(slices.Repeat([]string{c.pod}, 2)...)
				s.WantNothingDetached()
				table.Equal(t, "the Services", len(s.List("v1", "Service")), 1)
				s.wantInSync(input(c.next))
			})
		}
	}
}
