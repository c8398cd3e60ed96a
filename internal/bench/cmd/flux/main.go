// Command flux applies manifests with Flux's ssa package, and does not wait for them.
package main

import (
	"context"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/stateengine/stateengine/internal/bench/peer"
)

const concurrency = 4

func main() { peer.Main(apply) }

func apply(ctx context.Context, w peer.Work) error {
	log.SetLogger(logr.Discard())
	c, err := client.New(w.Config, client.Options{})
	if err != nil {
		return err
	}
	manager := ssa.NewResourceManager(c, polling.NewStatusPoller(c, c.RESTMapper(), polling.Options{}), ssa.Owner{Field: "flux", Group: "bench.stateengine.dev"})
	manager.SetConcurrency(concurrency)
	manager.SetOwnerLabels(w.Objects, "app", w.Namespace)
	if err := normalize.UnstructuredList(w.Objects); err != nil {
		return err
	}
	options := ssa.DefaultApplyOptions()
	// The default of 2 s between looks would count against its recreate.
	options.Force, options.WaitInterval = w.Force, 100*time.Millisecond
	_, err = manager.ApplyAllStaged(ctx, w.Objects, options)
	return err
}
