package engine_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph"
	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/testkit"
)

func theLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "stateengine.app"}}
}

func TestConcurrentAppliesNeverInterleaveTheirWrites(t *testing.T) {
	e := testkit.New(t)
	var mu sync.Mutex
	var writers []int
	var runs sync.WaitGroup
	for run := range 3 {
		g := e.Graph(testkit.ConfigMap(fmt.Sprint("only-", run), "v"))
		for i := range 10 {
			g.Add(testkit.ConfigMap(fmt.Sprint("shared-", i), fmt.Sprint(run)))
		}
		eng := e.Engine(defaults, func(next http.RoundTripper) http.RoundTripper {
			return testkit.Transport(func(r *http.Request) (*http.Response, error) {
				if request := testkit.RequestOf(r); request.Write && !strings.Contains(request.Path, "/leases") {
					mu.Lock()
					writers = append(writers, run)
					mu.Unlock()
				}
				return next.RoundTrip(r)
			})
		})
		runs.Go(func() {
			if _, err := eng.Apply(t.Context(), g); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	turns := slices.Compact(slices.Clone(writers))
	if len(turns) != 3 {
		t.Fatalf("the writes were made by %v", writers)
	}
	for run := range 3 {
		if got := valueOf(e, fmt.Sprint("only-", run)); (got == "v") != (run == turns[2]) {
			t.Errorf("run %d was last, and only-%d is %q", turns[2], run, got)
		}
	}
	if got := valueOf(e, "shared-9"); got != fmt.Sprint(turns[2]) || e.Live(theLease()) != nil {
		t.Errorf("the value is %q, and the Lease %v", got, e.Live(theLease()))
	}
}

func TestALockThatIsNotRenewedNamesItsHolderAndFreesItself(t *testing.T) {
	e := testkit.New(t)
	e.Apply(single(e, nil), defaults)
	dead := theLease()
	dead.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("ci-runner-7"), RenewTime: new(metav1.NowMicro())}
	e.Create(dead)
	e.Converge(single(e, nil), defaults) // With nothing to write, no lock is needed.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := e.Engine(engine.Options{OnEvent: func(event engine.Event) {
		if strings.Contains(event.Message, "ci-runner-7") {
			cancel()
		}
	}}).Apply(ctx, single(e, frozen("1")))
	if !errors.Is(err, context.Canceled) || valueOf(e, "x") != "missing" {
		t.Errorf("got %v, and the value %q", err, valueOf(e, "x"))
	}
	if e.Apply(single(e, frozen("1")), defaults); valueOf(e, "x") != "1" {
		t.Error("the run did not take the lock over")
	}
}

func TestARunThatLosesItsLockStopsWriting(t *testing.T) {
	e := testkit.New(t)
	stolen := false
	g := single(e, frozen("1"), graph.On(hooks.BeforeCreate, hooks.Func(func(context.Context, hooks.Call) (hooks.Result, error) {
		if !stolen {
			stolen = true
			e.Patch(theLease(), `{"spec":{"holderIdentity":"thief"}}`)
		}
		return hooks.Result{NotYet: "holding on"}, nil
	})))
	if _, err := e.Fail(g, engine.Options{Timeout: 2 * time.Minute}, "thief"); !errors.Is(err, engine.ErrLocked) {
		t.Errorf("got %v", err)
	}
	if valueOf(e, "x") != "missing" || e.Live(theLease()) == nil {
		t.Error("it wrote on, or released a lock that was not its own")
	}
}

func TestApproveSeesThePlanBeforeAnyWriteAndAgainIfItChanges(t *testing.T) {
	e := testkit.New(t)
	e.Apply(single(e, testkit.ConfigMap("x", "1")), defaults)
	declined := errors.New("declined")
	var seen []string
	_, err := e.Fail(single(e, testkit.ConfigMap("x", "2")), engine.Options{Approve: func(_ context.Context, plan *engine.Plan) error {
		if seen = append(seen, plan.Changes[1].Diff[0].Before); len(seen) > 1 {
			return declined
		}
		e.WantNoWrites()
		e.Patch(frozen(""), `{"data":{"k":"meanwhile"}}`)
		return nil
	}})
	if !errors.Is(err, declined) || fmt.Sprint(seen) != `["1" "meanwhile"]` || valueOf(e, "x") != "meanwhile" {
		t.Errorf("got %v after the plans %v", err, seen)
	}
}
