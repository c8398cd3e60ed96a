package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stateengine/stateengine/internal/sandbox/process"
	"github.com/stateengine/stateengine/internal/sandbox/programs"
)

const (
	loopback = "127.0.0.1"
	starting = "Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler"
	// A start takes seconds; the rest is for a machine under heavy load.
	startTimeout = 5 * time.Minute
	pollInterval = 100 * time.Millisecond
	portAttempts = 20
)

func (s *Sandbox) startEtcd(ctx context.Context) error {
	if err := s.launch(programs.Etcd, s.etcdFlags()); err != nil {
		return err
	}
	return s.await(ctx, programs.Etcd, func() error {
		conn, err := dialUnix(ctx, s.state.socket(etcdSocket))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// startAPIServerOnFreePort tries again when another process takes the port
// between the choice and the server's bind.
func (s *Sandbox) startAPIServerOnFreePort(ctx context.Context, choose func() (int, error)) (err error) {
	for range portAttempts {
		if s.port, err = choose(); err != nil {
			return err
		}
		if err := s.connect(); err != nil {
			return err
		}
		if err = s.startAPIServer(ctx); err == nil || !strings.Contains(err.Error(), "failed to listen") {
			return err
		}
		s.kill(programs.APIServer)
	}
	return err
}

func (s *Sandbox) startAPIServer(ctx context.Context) error {
	if err := s.launch(programs.APIServer, s.apiServerFlags()); err != nil {
		return err
	}
	// A stranger on the port fails the TLS handshake, and never sees the token.
	return s.await(ctx, programs.APIServer, func() error {
		return s.client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// freePort chooses below the range that systems give to outgoing connections,
// one of which could otherwise take the port while the API server restarts.
func freePort() (port int, err error) {
	for range portAttempts {
		port = 20000 + rand.IntN(10000)
		var l net.Listener
		if l, err = net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port))); err == nil {
			return port, l.Close()
		}
	}
	return 0, fmt.Errorf("finding a free port: %w", err)
}

func (s *Sandbox) launch(program string, flags []string) error {
	log, err := os.Create(s.state.log(program))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(s.programs.Path(program), flags...)
	cmd.Dir = s.state.file("")
	cmd.Env = serverEnvironment()
	cmd.Stdout, cmd.Stderr = log, log
	child, err := process.Start(cmd)
	if err != nil {
		return fmt.Errorf("running %s: %w", program, err)
	}
	s.servers[program] = child
	return nil
}

// serverEnvironment drops what could configure a server or point it elsewhere.
func serverEnvironment() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(name, "ETCD") || strings.HasPrefix(name, "KUBE") ||
			strings.HasSuffix(name, "_PROXY") || name == "NOTIFY_SOCKET"
	})
	return append(env, "GOGC="+cmp.Or(os.Getenv("GOGC"), "200")) // less CPU for more memory
}

func (s *Sandbox) kill(program string) {
	if child := s.servers[program]; child != nil {
		child.Kill()
		delete(s.servers, program)
	}
}

// crashed reports the servers that have ended without being told to.
func (s *Sandbox) crashed() error {
	var errs []error
	for program, child := range s.servers {
		select {
		case <-child.Done():
			errs = append(errs, exited(program, child, s.state.log(program)))
		default:
		}
	}
	return errors.Join(errs...)
}

func exited(name string, child *process.Child, log string) error {
	err := child.Wait()
	if err == nil {
		err = errors.New("exit status 0")
	}
	return fmt.Errorf("%s ended: %w; its log ends:\n%s", name, err, process.Tail(log))
}

// await polls until the program is ready, and gives up when any server dies.
func (s *Sandbox) await(ctx context.Context, program string, ready func() error) error {
	for {
		err := ready()
		if crashed := s.crashed(); crashed != nil || err == nil {
			return crashed
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w; last: %w; its log ends:\n%s", program, ctx.Err(), err, process.Tail(s.state.log(program)))
		case <-time.After(pollInterval):
		}
	}
}
