package spec_test

import (
	"strings"
	"testing"

	"github.com/stateengine/stateengine/engine"
)

func TestAShouldHookVetoesWithItsMessage(t *testing.T) {
	c := newCluster(t, withVars("{version: 2}", `    - id: schema
      object: `+configMap("schema", `version: "${{ string(vars.version) }}"`)+`
      hooks:
        shouldCreate: [{expression: live == null}]
        shouldUpdate: [{expression: int(desired.data.version) > int(live.data.version), message: "it cannot go back to ${{ vars.version }}"}]`))
	c.apply()
	if vetoed := change(t, c.plan("version=1"), "schema"); vetoed.Action != engine.None || !strings.Contains(vetoed.Reason, "it cannot go back to 1") {
		t.Errorf("the plan is %+v", vetoed)
	}
	c.apply("version=1")
	equal(t, c.data("schema", "version"), "2")
	c.apply("version=3")
	equal(t, c.data("schema", "version"), "3")
}

func TestAJobHookRunsOncePerChangeOfAFileAndHoldsItBackIfItFails(t *testing.T) {
	c := newCluster(t, withVars("{tag: one}", `    - id: all
      file: all.yaml
      patch: {data: {tag: "${{ vars.tag }}"}}
      hooks:
        beforeChange:
          - job: {file: job.yaml, patch: {spec: {backoffLimit: 0, template: {spec: {containers: [{name: app, image: "${{ vars.tag }}"}]}}}}}`))
	c.write("all.yaml", configMap("a", "")+"\n---\n"+configMap("b", ""))
	c.write("job.yaml", job("migrate", ""))
	seen := map[string]bool{}
	for _, step := range [][2]string{{"one", "migrate"}, {"one", ""}, {"two", "migrate"}} {
		c.apply("tag=" + step[0])
		equal(t, c.jobs(seen), step[1])
	}
	_, err := c.try("tag=crash")
	wantError(t, err, "app.yaml:6", "migrate", "exited with 1")
	equal(t, c.data("a", "tag")+" "+c.data("b", "tag"), "two two")
}

func TestHelmHooksRunInOrderOncePerChangeAndTellInstallFromUpgrade(t *testing.T) {
	release := func(version string) string {
		return manifest("v1", "ConfigMap", "a", "", "data: {v: "+version+"}") + manifest("v1", "ConfigMap", "b", "", "") +
			job("a-heavy", "helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-weight: '10'") +
			job("z-light", "helm.sh/hook: pre-install, helm.sh/hook-weight: '-5'") +
			job("backup", "helm.sh/hook: pre-upgrade") + job("welcome", "helm.sh/hook: post-install") +
			manifest("v1", "Pod", "smoke", "helm.sh/hook: post-upgrade", "spec: {serviceAccountName: hooks, containers: [{name: app, image: app}]}") +
			manifest("v1", "ServiceAccount", "hooks", "helm.sh/hook: post-upgrade", "") +
			manifest("v1", "ConfigMap", "once", "helm.sh/hook: pre-install", "data: {v: "+version+"}") +
			job("goodbye", "helm.sh/hook: pre-delete") + job("check", "helm.sh/hook: test")
	}
	c := newCluster(t, "")
	seen := map[string]bool{}
	for _, step := range [][2]string{{"one", "z-light a-heavy welcome"}, {"one", ""}, {"two", "backup a-heavy smoke"}, {"one", "backup a-heavy smoke"}} {
		c.write("app.yaml", release(step[0]))
		c.apply()
		equal(t, c.jobs(seen), step[1])
		equal(t, c.data("a", "v")+" "+c.data("once", "v"), step[0]+" one")
	}
	// The release was written between its hooks.
	for name := range seen {
		hook := c.live("batch/v1 Job", name)
		if hook != nil && (strings.HasPrefix(name, "backup") || strings.HasPrefix(name, "smoke")) {
			equal(t, compareVersions(t, hook, c.live("ConfigMap", "a")) > 0, strings.HasPrefix(name, "smoke"))
		}
	}
}

func TestARunLimitedToAChartsNodeRunsAllItsHooks(t *testing.T) {
	c := newCluster(t, header+"    - {id: chart, file: chart.yaml}")
	c.write("chart.yaml", job("pre", "helm.sh/hook: pre-install")+job("post", "helm.sh/hook: post-install")+configMap("a", ""))
	var err error
	c.engine, err = engine.New(c.client, engine.Options{Only: []string{"chart"}})
	must(t, err)
	c.apply()
	equal(t, c.jobs(map[string]bool{}), "pre post")
}
