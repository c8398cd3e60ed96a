package charttest

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stateengine/stateengine/engine"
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

func TestAWatchLeavesARotatedPasswordAndRepairsTheRest(t *testing.T) {
	forEachPasswordChart(t, func(r *rig, template string) {
		ctx, stop := context.WithCancel(r.T.Context())
		e, g := r.Engine(engine.Options{}), r.load(inline(template, "size=small"))
		results, ended := make(chan *engine.Result), make(chan error, 1)
		go func() {
			ended <- e.Watch(ctx, g, func(result *engine.Result, _ error) {
				select {
				case results <- result:
				case <-ctx.Done():
				}
			})
		}()
		defer func() {
			stop()
			r.Must(<-ended)
		}()
		<-results
		r.rotate()
		r.Patch(stub("ConfigMap", "settings"), `{"data": {"size": "edited"}}`)
		sandboxtest.Eventually(r.T, "the watch has repaired the ConfigMap and warned of the Secret", func() (bool, string) {
			select {
			case result := <-results:
				warns := func(n engine.NodeResult) bool {
					return strings.Contains(strings.Join(n.Warnings, ""), "someone has set password")
				}
				return slices.ContainsFunc(result.Nodes, warns) && r.data("settings", "size") == "small", "a run has done less"
			default:
				return false, "no run has ended"
			}
		})
		r.want("the password", r.secret("db", "password"), "rotated")
	})
}
