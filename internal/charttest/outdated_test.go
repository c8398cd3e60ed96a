package charttest

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/graph/spec"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
)

const settings = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {size: "{{ .Values.size }}"}}
---
`

var passwordCharts = map[string]string{
	"generated": settings + `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: "{{ randAlphaNum 16 }}"}}`,
	"looked up": settings + `{{- $old := (lookup "v1" "Secret" .Release.Namespace "db").data | default dict }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: "{{ $old.password | default (randAlphaNum 16 | b64enc) }}"}}`,
}

func forEachPasswordChart(t *testing.T, test func(r *rig, template string)) {
	for name, template := range passwordCharts {
		t.Run(name, func(t *testing.T) { test(newRig(t), template) })
	}
}

func (r *rig) rotate() { r.Patch(stub("Secret", "db"), `{"stringData": {"password": "rotated"}}`) }

func (r *rig) wantToRunAgain(err error) {
	r.T.Helper()
	if err == nil || !strings.Contains(err.Error(), "run again") {
		r.T.Errorf("got the error %v", err)
	}
}

func TestTheSecondOfTwoRunsThatRenderedAtOnceChangesNoPassword(t *testing.T) {
	forEachPasswordChart(t, func(r *rig, template string) {
		for _, size := range []string{"size=install", "size=upgrade"} {
			r.charts.Pins = &spec.ChartPins{Time: time.Now()}
			first, second := r.load(inline(template, size)), r.load(inline(template, size))
			r.Apply(first, engine.Options{})
			password := r.secret("db", "password")
			_, err := r.Engine(engine.Options{}).Apply(r.T.Context(), second)
			r.wantToRunAgain(err)
			r.want("the password", r.secret("db", "password"), password)
		}
	})
}

func TestARunThatRenderedDuringAnInstallChangesNoPassword(t *testing.T) {
	forEachPasswordChart(t, func(r *rig, template string) {
		first := r.load(inline(template))
		r.failToWrite(first, "db")
		second := r.load(inline(template))
		r.Apply(first, engine.Options{})
		password := r.secret("db", "password")
		_, err := r.Engine(engine.Options{}).Apply(r.T.Context(), second)
		r.wantToRunAgain(err)
		r.want("the password", r.secret("db", "password"), password)
	})
}

func TestAPasswordThatIsRotatedAfterTheRenderingStays(t *testing.T) {
	forEachPasswordChart(t, func(r *rig, template string) {
		r.install(inline(template))
		rendered := r.load(inline(template))
		r.rotate()
		_, err := r.Engine(engine.Options{}).Apply(r.T.Context(), rendered)
		r.wantToRunAgain(err)
		r.Apply(r.load(inline(template)), engine.Options{})
		r.want("the password", r.secret("db", "password"), "rotated")
	})
}

// watch starts a watch, and returns a function that waits for a run of it whose result holds.
func (r *rig) watch(g *graph.Graph) (await func(what string, holds func(*engine.Result) bool)) {
	ctx, stop := context.WithCancel(context.WithoutCancel(r.T.Context()))
	e, results, ended := r.Engine(engine.Options{}), make(chan *engine.Result), make(chan error, 1)
	go func() {
		ended <- e.Watch(ctx, g, func(result *engine.Result, _ error) {
			select {
			case results <- result:
			case <-ctx.Done():
			}
		})
	}()
	r.T.Cleanup(func() {
		stop()
		r.Must(<-ended)
	})
	<-results
	return func(what string, holds func(*engine.Result) bool) {
		r.T.Helper()
		sandboxtest.Eventually(r.T, what, func() (bool, string) {
			select {
			case result := <-results:
				return holds(result), "a run has done less"
			default:
				return false, "no run has ended"
			}
		})
	}
}

func warns(result *engine.Result, words string) bool {
	return slices.ContainsFunc(result.Nodes, func(n engine.NodeResult) bool { return strings.Contains(strings.Join(n.Warnings, ""), words) })
}

func TestAWatchLeavesARotatedPasswordAndRepairsTheRest(t *testing.T) {
	forEachPasswordChart(t, func(r *rig, template string) {
		await := r.watch(r.load(inline(template, "size=small")))
		awaitRepair := func() {
			r.Patch(stub("ConfigMap", "settings"), `{"data": {"size": "edited"}}`)
			await("the watch has repaired the ConfigMap and warned of the Secret", func(result *engine.Result) bool {
				return warns(result, "someone has set password") && r.data("settings", "size") == "small"
			})
		}
		r.rotate()
		awaitRepair()
		r.want("the password", r.secret("db", "password"), "rotated")

		r.Must(r.Client.Delete(r.T.Context(), r.get("Secret", "db")))
		awaitRepair()
		awaitRepair() // The run before may have begun ahead of the delete.
		r.want("the retired password is back", r.get("Secret", "db") != nil, false)
	})
}

func TestAWatchPutsBackADeletedSecretAsItWas(t *testing.T) {
	forEachPasswordChart(t, func(r *rig, template string) {
		await := r.watch(r.load(inline(template)))
		password := r.secret("db", "password")
		r.Must(r.Client.Delete(r.T.Context(), r.get("Secret", "db")))
		await("the Secret is back", func(result *engine.Result) bool {
			r.want("a warning of a new password", warns(result, "anew"), false)
			return r.get("Secret", "db") != nil
		})
		r.want("the password", r.secret("db", "password"), password)
	})
}

func TestAnInstallDoesNotWarnOfANewPassword(t *testing.T) {
	forEachPasswordChart(t, func(r *rig, template string) {
		r.want("a warning", warns(r.Apply(r.load(inline(template)), engine.Options{}), "anew"), false)
		other := template + "\n---\n{apiVersion: v1, kind: Secret, metadata: {name: added}, stringData: {k: {{ randAlphaNum 16 | quote }} }}"
		r.want("a warning of a Secret that an upgrade adds", warns(r.Apply(r.load(inline(other)), engine.Options{}), "was deleted"), false)
	})
}

func TestAPlanWarnsOfANewPasswordOnlyIfItsSecretWasDeleted(t *testing.T) {
	forEachPasswordChart(t, func(r *rig, template string) {
		planWarns := func() bool {
			return strings.Contains(shown(r.T, r.Plan(r.load(inline(template)), engine.Options{})), "generates password anew")
		}
		r.want("a warning before the install", planWarns(), false)
		r.failToWrite(r.load(inline(template)), "db")
		r.want("a warning after an install that has failed", planWarns(), false)
		r.install(inline(template))
		r.Must(r.Client.Delete(r.T.Context(), r.get("Secret", "db")))
		r.want("a warning after the delete", planWarns(), true)
		r.want("a warning of the run", warns(r.Apply(r.load(inline(template)), engine.Options{}), "generates password anew"), true)
	})
}
