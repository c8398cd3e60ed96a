// Package peer is the command line that the floor client and the peers that
// are libraries share.
package peer

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Work is what to apply, and where.
type Work struct {
	Kubeconfig string
	// Config is that of Kubeconfig, with throttling off.
	Config    *rest.Config
	Namespace string
	Objects   []*unstructured.Unstructured
	// Force allows a recreate.
	Force bool
}

// Main reads the flags and calls apply. It exits with 1 on an error.
func Main(apply func(context.Context, Work) error) {
	work, err := parse()
	if err == nil {
		err = apply(context.Background(), work)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func parse() (w Work, err error) {
	// The default set has the flags of whatever libraries are linked.
	flags := flag.NewFlagSet(os.Args[0], flag.ExitOnError)
	flags.StringVar(&w.Kubeconfig, "kubeconfig", "", "the kubeconfig (required)")
	flags.StringVar(&w.Namespace, "n", "", "the objects' namespace")
	flags.BoolVar(&w.Force, "force", false, "recreate what cannot be updated, if the tool can")
	file := flags.String("f", "", "the manifests")
	if err := flags.Parse(os.Args[1:]); err != nil {
		return w, err
	}
	if w.Kubeconfig == "" {
		return w, errors.New("--kubeconfig is required")
	}
	if w.Config, err = clientcmd.BuildConfigFromFlags("", w.Kubeconfig); err != nil {
		return w, err
	}
	w.Config.QPS = -1
	w.Objects, err = read(*file)
	return w, err
}

func read(path string) (objects []*unstructured.Unstructured, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
		u := &unstructured.Unstructured{}
		if err := decoder.Decode(u); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		objects = append(objects, u)
	}
}
