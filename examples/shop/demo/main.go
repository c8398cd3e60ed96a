// Command demo installs the example shop in a sandbox of its own, and then
// upgrades it through a selector change while it counts the ready endpoints.
// Run it with "make demo".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/stateengine/stateengine/internal/sandbox"
)

// podDelay is long enough for a gap in service to be seen, if there were one.
const podDelay = time.Second

func main() {
	d := demo{out: os.Stdout}
	flag.StringVar(&d.cli, "cli", "bin/stateengine", "the stateengine program")
	flag.StringVar(&d.shop, "shop", "examples/shop", "the folder that holds shop.yaml")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := d.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	cli, shop  string
	out        io.Writer
	kubeconfig string
}

func (d demo) run(ctx context.Context) (err error) {
	d.say("%s\n", sandbox.Notice)
	cluster, err := sandbox.Start(ctx, sandbox.Options{PodDelay: podDelay, Progress: d.out})
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, cluster.Stop()); err == nil {
			d.say("The sandbox has been stopped and removed.\n")
		}
	}()
	d.kubeconfig = cluster.Kubeconfig()
	client, err := kubernetes.NewForConfig(cluster.Config())
	if err != nil {
		return err
	}

	install := []string{"-f", filepath.Join(d.shop, "shop.yaml")}
	if err := d.planAndApply(ctx, install); err != nil {
		return err
	}
	upgrade := append([]string{"--var-file", filepath.Join(d.shop, "upgrade.yaml")}, install...)
	seen, err := observe(ctx, client.DiscoveryV1().EndpointSlices("shop"), "web", func() error { return d.planAndApply(ctx, upgrade) })
	if err != nil {
		return err
	}
	d.say("\nEvery web pod was replaced. Changes seen in the Service's EndpointSlices: %d\n", seen.changes)
	d.say("Fewest ready endpoints observed: %d of %d\n", seen.fewest, replicas)
	if seen.fewest < replicas {
		return errors.New("the Service lost endpoints during the upgrade")
	}
	return nil
}

func (d demo) planAndApply(ctx context.Context, input []string) error {
	if err := d.stateengine(ctx, append([]string{"plan"}, input...)); err != nil {
		return err
	}
	return d.stateengine(ctx, append([]string{"apply", "--yes"}, input...))
}

func (d demo) stateengine(ctx context.Context, args []string) error {
	d.say("\n$ stateengine %s\n", strings.Join(args, " "))
	cmd := exec.CommandContext(ctx, d.cli, append(args, "--kubeconfig", d.kubeconfig)...)
	cmd.Stdout, cmd.Stderr = d.out, d.out
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("stateengine %s: %w", args[0], err)
	}
	return nil
}

func (d demo) say(format string, args ...any) { _, _ = fmt.Fprintf(d.out, format, args...) }
