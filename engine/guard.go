package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"

	"github.com/stateengine/stateengine/engine/internal/inventory"
	"github.com/stateengine/stateengine/engine/internal/lease"
)

var (
	errReadOnly = errors.New("nothing may be written in a plan, nor by a Mutate or Should hook")
	// errNeedLock ends a run that began without the lock, which then starts over with it.
	errNeedLock = errors.New("the run needs the graph's lock")
	// errStaleOwner ends a pass whose graph was built from an outdated owner.
	errStaleOwner = errors.New("the owner has changed since it was read")
)

// guard is asked before every write, a hook's included.
func (r *run) guard(ctx context.Context) error {
	switch {
	case !r.writable:
		return errReadOnly
	case r.driver == reconciling:
		return r.confirm(ctx)
	case r.lease != nil:
		return r.lease.Check()
	case r.homeMissing:
		return nil // The Lease needs the namespace that is being created.
	}
	return errNeedLock
}

// aborts tells the errors after which no node of the pass should go on.
func aborts(err error) bool {
	return errors.Is(err, errNeedLock) || errors.Is(err, errStaleOwner) || errors.Is(err, inventory.ErrStale) || errors.Is(err, ErrLocked)
}

// confirm checks, before the first write of a Reconcile, that what it read from the cache was current.
func (r *run) confirm(ctx context.Context) error {
	r.confirming.Lock()
	defer r.confirming.Unlock()
	if r.confirmed {
		return nil
	}
	if err := r.confirmOwner(ctx); err != nil {
		return err
	}
	live, err := r.view.Confirmed(ctx, inventory.Kind, r.inventoryID())
	if err != nil {
		return err
	}
	if stamp(live) != r.loaded {
		return inventory.ErrStale
	}
	r.confirmed = true
	return nil
}

func (r *run) lock(ctx context.Context) error {
	var err error
	r.lease, err = lease.Acquire(ctx, r.unguarded, r.graph.Namespace, r.inventoryID().Name, holderName(), r.opts.Timeout, func(holder string) {
		r.emit(Event{Phase: Waiting, Message: "waiting for the graph's lock, held by " + holder})
	})
	if err != nil {
		return fmt.Errorf("taking the Lease %s/%s: %w", r.graph.Namespace, r.inventoryID().Name, err)
	}
	return nil
}

func (r *run) unlock(ctx context.Context) {
	if r.lease != nil {
		r.lease.Release(ctx)
	}
}

// holderName tells people who holds a lock, and runs of one process from each other.
func holderName() string {
	name := ""
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // A name without the host is still unique.
	return fmt.Sprintf("%s@%s (pid %d, run %s)", cmp.Or(name, "unknown"), host, os.Getpid(), newToken())
}
