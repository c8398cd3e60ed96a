// Command cliutils applies manifests with the Applier of cli-utils, which
// keeps an inventory, follows depends-on annotations and waits for readiness.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/kubectl/pkg/cmd/util"
	"sigs.k8s.io/cli-utils/pkg/apply"
	"sigs.k8s.io/cli-utils/pkg/apply/event"
	"sigs.k8s.io/cli-utils/pkg/common"
	"sigs.k8s.io/cli-utils/pkg/inventory"

	"github.com/stateengine/stateengine/internal/bench/peer"
)

func main() { peer.Main(run) }

func run(ctx context.Context, w peer.Work) error {
	flags := genericclioptions.NewConfigFlags(true).WithWrapConfigFn(func(config *rest.Config) *rest.Config {
		config.QPS, config.Burst = -1, -1
		return config
	})
	flags.KubeConfig = &w.Kubeconfig
	factory := util.NewFactory(flags)
	records, err := inventory.ClusterClientFactory{StatusPolicy: inventory.StatusPolicyNone}.NewClient(factory)
	if err != nil {
		return err
	}
	applier, err := apply.NewApplierBuilder().WithFactory(factory).WithInventoryClient(records).Build()
	if err != nil {
		return err
	}
	record := &unstructured.Unstructured{}
	record.SetAPIVersion("v1")
	record.SetKind("ConfigMap")
	record.SetNamespace(w.Namespace)
	record.SetName("inventory")
	record.SetLabels(map[string]string{common.InventoryLabel: w.Namespace})

	var failures []error
	for e := range applier.Run(ctx, inventory.WrapInventoryInfoObj(record), w.Objects, apply.ApplierOptions{
		ServerSideOptions: common.ServerSideOptions{ServerSideApply: true, ForceConflicts: true, FieldManager: "cli-utils"},
		ReconcileTimeout:  2 * time.Minute,
	}) {
		switch {
		case e.Type == event.ErrorType:
			failures = append(failures, e.ErrorEvent.Err)
		case e.Type == event.ApplyType:
			failures = append(failures, e.ApplyEvent.Error)
		case e.Type == event.WaitType && (e.WaitEvent.Status == event.ReconcileTimeout || e.WaitEvent.Status == event.ReconcileFailed):
			failures = append(failures, fmt.Errorf("%s: %s", e.WaitEvent.Identifier, e.WaitEvent.Status))
		}
	}
	return errors.Join(failures...)
}
