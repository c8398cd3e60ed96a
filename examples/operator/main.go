// Command operator is an example of an operator whose Reconcile is a graph.
//
// For each MonitoredService it polls a URL for the configuration, and keeps a
// ConfigMap, a Deployment and a Service. The pods roll when the configuration
// changes, and a failing URL keeps the last good one.
package main

import (
	"errors"
	"flag"
	"log"
	"time"

	"github.com/go-logr/stdr"
	ctrl "sigs.k8s.io/controller-runtime"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	pollEvery := flag.Duration("poll", 30*time.Second, "how often to fetch each configuration")
	metricsAddress := flag.String("metrics", "0", "the address at which to serve metrics, or 0 for none")
	flag.Parse()
	ctrl.SetLogger(stdr.New(nil))
	if err := run(*pollEvery, *metricsAddress); err != nil {
		log.Fatal(err)
	}
}

func run(pollEvery time.Duration, metricsAddress string) error {
	if pollEvery <= 0 {
		return errors.New("-poll must be positive")
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{Scheme: scheme, Metrics: metricsserver.Options{BindAddress: metricsAddress}})
	if err != nil {
		return err
	}
	if err := setup(mgr, pollEvery); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
