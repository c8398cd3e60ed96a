// Package sandbox runs a real Kubernetes control plane as local processes:
// upstream etcd, kube-apiserver, kube-controller-manager and kube-scheduler,
// with a stand-in for the nodes. No container runs.
//
// The API server listens on loopback behind a random token and has no way to
// dial out. The user's kubeconfig is neither read nor written.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/stateengine/stateengine/internal/sandbox/process"
	"github.com/stateengine/stateengine/internal/sandbox/programs"
	"github.com/stateengine/stateengine/internal/sandbox/standin"
	"github.com/stateengine/stateengine/internal/sandbox/wire"
)

// Notice tells a user what a sandbox is and is not.
const Notice = "The sandbox is a real Kubernetes control plane with simulated nodes: " +
	"no container runs, no image is pulled, and pod and Service addresses lead nowhere."

// WireNotice is Notice for a sandbox with a wire.
const WireNotice = "The sandbox is a real Kubernetes control plane and kube-proxy, in a network namespace with no way out. " +
	"Its nodes are simulated: no container runs, and each pod answers with the name of its image."

// Options configure a sandbox. The zero value works.
type Options struct {
	// Dir holds the sandbox's state, in entries named sandbox.*; nothing else
	// in it is touched. For Start, the default is a temporary folder that Stop
	// removes. For Up and Serve it is DefaultDir.
	Dir string
	// Nodes is the number of nodes. The default is 3.
	Nodes int
	// PodDelay is how long a scheduled pod takes to start. The default is 100ms.
	PodDelay time.Duration
	// Wire makes pod and Service addresses work: kube-proxy runs, and pods listen
	// on their container ports. The process must be inside the network namespace
	// of package wire, and can have one such sandbox at a time.
	Wire bool
	// Progress receives a line for each slow step. Nil discards them.
	Progress io.Writer
}

func (o Options) withDefaults() (Options, error) {
	if o.Nodes < 0 || o.Nodes > standin.MaxNodes {
		return o, fmt.Errorf("sandbox: the number of nodes must be from 1 to %d, not %d", standin.MaxNodes, o.Nodes)
	}
	if o.PodDelay < 0 {
		return o, fmt.Errorf("sandbox: the pod delay must not be negative, but is %s", o.PodDelay)
	}
	if o.Wire && !wire.Inside() {
		return o, fmt.Errorf("sandbox: %w: the option Wire needs wire.Rerun and wire.Enter", wire.ErrOutside)
	}
	if o.Nodes == 0 {
		o.Nodes = 3
	}
	if o.PodDelay == 0 {
		o.PodDelay = 100 * time.Millisecond
	}
	if o.Progress == nil {
		o.Progress = io.Discard
	}
	return o, nil
}

// Sandbox is a running cluster. Its methods are safe for concurrent use.
type Sandbox struct {
	state       *state
	control     *control
	programs    programs.Set
	credentials credentials
	port        int
	http        *http.Client
	client      kubernetes.Interface
	stopStandIn func()
	wired       bool

	mu      sync.Mutex // serialises RestartAPIServer and Stop, and guards what follows
	servers map[string]*process.Child
	stopped bool
}

// Start starts an empty cluster and returns once it can run pods. The context
// bounds the start only: the cluster runs until Stop, or until this process ends.
func Start(ctx context.Context, opts Options) (*Sandbox, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Sandbox{servers: map[string]*process.Child{}}
	if err := s.start(ctx, opts); err != nil {
		_ = s.Stop() // it would only repeat err
		return nil, fmt.Errorf("starting the sandbox: %w", err)
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context, opts Options) (err error) {
	if s.programs, err = programs.Find(ctx, opts.Progress); err != nil {
		return err
	}
	if opts.Wire {
		if err := s.takeWire(ctx, opts.Progress); err != nil {
			return err
		}
	}
	if s.state, s.control, err = claim(ctx, opts.Dir); err != nil {
		return err
	}
	_, _ = fmt.Fprintln(opts.Progress, starting)
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	if s.credentials, err = newCredentials(); err != nil {
		return err
	}
	if err := s.writeServerFiles(); err != nil {
		return err
	}
	if err := s.startEtcd(ctx); err != nil {
		return err
	}
	if err := s.startAPIServerOnFreePort(ctx, freePort); err != nil {
		return err
	}
	if err := s.writeKubeconfig(); err != nil {
		return err
	}
	if err := refuseHostDeletion(ctx, s.client); err != nil {
		return err
	}
	if err := s.launch(programs.ControllerManager, s.controllerManagerFlags()); err != nil {
		return err
	}
	if err := s.launch(programs.Scheduler, s.schedulerFlags()); err != nil {
		return err
	}
	standIn := standin.Options{Nodes: opts.Nodes, PodDelay: opts.PodDelay, LogFile: s.state.log("stand-in")}
	if opts.Wire {
		standIn.Serve = wire.Serve
	}
	if s.stopStandIn, err = standin.Start(ctx, s.client, standIn); err != nil {
		return err
	}
	if opts.Wire {
		if err := s.startProxy(ctx); err != nil {
			return err
		}
	}
	// Pods are refused until their namespace has its ServiceAccount.
	if err := s.await(ctx, programs.ControllerManager, func() error {
		_, err := s.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	}); err != nil {
		return err
	}
	if err := s.await(ctx, programs.APIServer, func() error { return hostDeletionRefused(ctx, s.client) }); err != nil {
		return err
	}
	close(s.control.ready)
	return nil
}

// Config returns a new administrator's configuration, with client-side
// throttling off.
func (s *Sandbox) Config() *rest.Config {
	return &rest.Config{
		Host:            fmt.Sprintf("https://%s:%d", loopback, s.port),
		BearerToken:     s.credentials.token,
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(s.credentials.certificate)},
		QPS:             -1,
	}
}

// Kubeconfig returns the path of an administrator's kubeconfig.
func (s *Sandbox) Kubeconfig() string { return s.state.kubeconfig() }

// connect makes the sandbox's own client, for the current port.
func (s *Sandbox) connect() (err error) {
	config := s.Config()
	config.UserAgent = "sandbox" // and so the field manager
	config.ContentType = runtime.ContentTypeProtobuf
	config.WarningHandler = rest.NoWarnings{}
	if s.http, err = rest.HTTPClientFor(config); err != nil {
		return err
	}
	s.client, err = kubernetes.NewForConfigAndClient(config, s.http)
	return err
}

// RestartAPIServer kills the API server, which breaks every connection to it,
// and returns once a new one is ready on the same port with the same data.
func (s *Sandbox) RestartAPIServer(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return errors.New("restarting the API server: the sandbox has been stopped")
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	s.kill(programs.APIServer)
	if err := s.startAPIServer(ctx); err != nil {
		return fmt.Errorf("restarting the API server: %w", err)
	}
	return nil
}

// Stop ends every process of the sandbox and removes its state. It reports a
// server that had died by itself. Later calls do nothing.
func (s *Sandbox) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil
	}
	s.stopped = true
	defer s.releaseWire()
	if s.state == nil {
		return nil
	}
	crashed := s.crashed()
	if s.stopStandIn != nil {
		s.stopStandIn()
	}
	if s.http != nil {
		utilnet.CloseIdleConnectionsFor(s.http.Transport)
	}
	// The data is about to be removed, so a graceful shutdown would save nothing.
	for program := range s.servers {
		s.kill(program)
	}
	err := s.state.release(s.control)
	if errors.Is(err, os.ErrNotExist) {
		err = nil // someone has removed the folder already
	}
	return errors.Join(crashed, err)
}
