package hooks

import "context"

// EvenInSync has an AfterUpdate hook called on every run, also when the object
// needed no write. [Call.InSync] tells the two apart.
func EvenInSync(hook Hook) Hook {
	if hook == nil {
		return nil // The graph's validation names the node.
	}
	return evenInSync{hook}
}

type evenInSync struct{ Hook }

func (h evenInSync) Unwrap() Hook { return h.Hook }
func (evenInSync) RunsInSync()    {}

// If runs hook only for the calls that applies accepts, and has plans list it
// only for those. applies must be pure.
func If(applies func(Call) bool, hook Hook) Hook {
	if applies == nil || hook == nil {
		return nil
	}
	return conditional{applies, hook}
}

type conditional struct {
	applies func(Call) bool
	hook    Hook
}

func (h conditional) Unwrap() Hook           { return h.hook }
func (h conditional) Applies(call Call) bool { return h.applies(call) }

func (h conditional) Run(ctx context.Context, call Call) (Result, error) {
	if !h.applies(call) {
		return Result{}, nil
	}
	return h.hook.Run(ctx, call)
}

// UpdateOnlyIfOwned is a ShouldUpdate hook for a softer create-only: updates go
// on only while the live object has an owner reference. Removing the reference
// hands the object over to whoever removed it.
func UpdateOnlyIfOwned() Hook {
	return Func(func(_ context.Context, call Call) (Result, error) {
		if call.Live != nil && len(call.Live.GetOwnerReferences()) == 0 {
			return Result{Veto: "the live object has no owner reference"}, nil
		}
		return Result{}, nil
	})
}
