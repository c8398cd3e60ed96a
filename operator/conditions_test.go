package operator_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/operator"
)

func oneNode(phase engine.Phase, message string) *engine.Result {
	return &engine.Result{Nodes: []engine.NodeResult{{Node: "web", Phase: phase, Message: message}}}
}

func TestExactlyOneConditionHolds(t *testing.T) {
	many := &engine.Result{}
	for i := range 1000 {
		many.Nodes = append(many.Nodes, engine.NodeResult{Node: fmt.Sprint(i), Phase: engine.Waiting})
	}
	for _, c := range []struct {
		result *engine.Result
		err    error
		want   string
	}{
		{&engine.Result{Done: true}, nil, "Ready Converged: everything is up to date"},
		{oneNode(engine.Waiting, "1 of 3"), nil, "Reconciling Progressing: waiting for web"},
		{many, nil, "Reconciling Progressing: waiting for 0, 1, 2, 3, 4, and 995 more"},
		{&engine.Result{Done: true, Destroying: true}, nil, "Reconciling Deleting: "},
		{&engine.Result{}, fmt.Errorf("a: %w", apierrors.NewTooManyRequests("busy", 1)), "Reconciling Retrying: "},
		{&engine.Result{}, context.DeadlineExceeded, "Reconciling Retrying: "},
		{oneNode(engine.Stalled, "1 of 3"), nil, "Stalled TimedOut: web: 1 of 3"},
		{oneNode(engine.Failed, "refused"), errors.New("refused"), "Stalled Failed: web: refused"},
		{nil, errors.New(strings.Repeat("é", 50000)), "Stalled Failed: éé"},
	} {
		conditions := []metav1.Condition{{Type: "Other", Status: metav1.ConditionFalse, Reason: "Kept", ObservedGeneration: 7, LastTransitionTime: metav1.Now()}}
		operator.SetConditions(&conditions, 7, c.result, c.err)
		var holding []string
		for _, condition := range conditions {
			if condition.Status == metav1.ConditionTrue {
				holding = append(holding, fmt.Sprintf("%s %s: %s", condition.Type, condition.Reason, condition.Message))
			}
			if condition.ObservedGeneration != 7 || !utf8.ValidString(condition.Message) {
				t.Errorf("%s: got %+v", c.want, condition)
			}
		}
		if len(conditions) != 4 || len(holding) != 1 || !strings.HasPrefix(holding[0], c.want) {
			t.Errorf("of %d conditions %q hold, want %q", len(conditions), holding, c.want)
		}
		if errs := validation.ValidateConditions(conditions, field.NewPath("conditions")); len(errs) > 0 {
			t.Errorf("%s: %v", c.want, errs)
		}
	}
}

func TestProgressAloneDoesNotChangeTheConditions(t *testing.T) {
	var conditions []metav1.Condition
	if !operator.SetConditions(&conditions, 1, oneNode(engine.Waiting, "1 of 3"), nil) {
		t.Error("the first conditions are no change")
	}
	if operator.SetConditions(&conditions, 1, oneNode(engine.Waiting, "2 of 3"), nil) {
		t.Errorf("one more pod changed them to %+v", conditions)
	}
	if !operator.SetConditions(&conditions, 2, oneNode(engine.Waiting, "2 of 3"), nil) || meta.FindStatusCondition(conditions, operator.Ready).ObservedGeneration != 2 {
		t.Errorf("a new generation left them at %+v", conditions)
	}
}
