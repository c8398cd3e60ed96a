package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/stateengine/stateengine/internal/sandbox/process"
	"github.com/stateengine/stateengine/internal/sandbox/programs"
)

const stopTimeout = time.Minute

// DefaultDir returns the folder that Up, Serve and Down use when given none,
// or "" if the user has no cache folder.
func DefaultDir() string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "stateengine", "sandbox")
}

func orDefaultDir(dir string) (string, error) {
	if dir == "" {
		dir = DefaultDir()
	}
	if dir == "" {
		return "", errors.New("the user has no cache folder to keep the sandbox in: name a folder")
	}
	return dir, nil
}

// Up starts a sandbox that outlives this process, and returns the path of its
// kubeconfig once it is ready. If one is running in opts.Dir, Up leaves it as
// it is.
//
// It runs a detached copy of this executable with the arguments serveArgv
// (without the program's name), which must make it call Serve with the same
// options.
func Up(ctx context.Context, opts Options, serveArgv []string) (kubeconfig string, err error) {
	if opts, err = opts.withDefaults(); err != nil {
		return "", err
	}
	if kubeconfig, err = up(ctx, opts, serveArgv); err != nil {
		return "", fmt.Errorf("starting the sandbox: %w", err)
	}
	return kubeconfig, nil
}

func up(ctx context.Context, opts Options, serveArgv []string) (string, error) {
	dir, err := orDefaultDir(opts.Dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	st, unlock, err := takeTurn(ctx, dir)
	if err != nil {
		return "", err
	}
	defer unlock()
	if isReady(ctx, st) {
		_, _ = fmt.Fprintln(opts.Progress, "The sandbox is already running")
		return st.kubeconfig(), nil
	}
	// Installing is the slow step. Done here, it can be watched and interrupted.
	if _, err := programs.Find(ctx, opts.Progress); err != nil {
		return "", err
	}
	_, _ = fmt.Fprintln(opts.Progress, starting)
	return st.kubeconfig(), spawn(ctx, st, serveArgv)
}

// takeTurn opens dir for one Up or Down at a time.
func takeTurn(ctx context.Context, dir string) (st *state, done func(), err error) {
	unlock, err := process.Lock(ctx, filepath.Join(dir, "sandbox.up.lock"))
	if err != nil {
		return nil, nil, err
	}
	if st, err = openState(dir); err != nil {
		unlock()
		return nil, nil, err
	}
	return st, func() { st.close(); unlock() }, nil
}

// isReady waits for a sandbox that is starting, and is false if there is none.
func isReady(ctx context.Context, st *state) bool {
	reply, _ := ask(ctx, st, requestReady)
	return reply == requestReady
}

func spawn(ctx context.Context, st *state, serveArgv []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(st.dir, "sandbox.log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(self, serveArgv...)
	cmd.Stdout, cmd.Stderr = log, log
	child, err := process.StartDetached(cmd)
	if err != nil {
		return err
	}
	for !isReady(ctx, st) {
		select {
		case <-child.Done():
			return exited("its background process", child, log.Name())
		case <-ctx.Done():
			_ = cmd.Process.Signal(syscall.SIGTERM) // lets it clean up, where there are signals
			select {
			case <-child.Done():
			case <-time.After(5 * time.Second):
				child.Kill()
			}
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
	return nil
}

// Serve runs a sandbox until Down is called for its folder, the context ends,
// the process is interrupted or terminated, or one of the servers dies.
func Serve(ctx context.Context, opts Options) (err error) {
	if opts.Dir, err = orDefaultDir(opts.Dir); err != nil {
		return err
	}
	ctx, cancel := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer cancel()
	s, err := Start(ctx, opts)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-s.control.stop:
	case <-s.servers[programs.Etcd].Done():
	case <-s.servers[programs.APIServer].Done():
	case <-s.servers[programs.ControllerManager].Done():
	case <-s.servers[programs.Scheduler].Done():
	}
	return s.Stop()
}

// Down stops the sandbox that Up or Serve started in dir, waits until it is
// gone and removes its state. It is no error if none is running.
func Down(ctx context.Context, dir string) error {
	dir, err := orDefaultDir(dir)
	if err == nil {
		err = down(ctx, dir)
	}
	if err != nil {
		return fmt.Errorf("stopping the sandbox: %w", err)
	}
	return nil
}

func down(ctx context.Context, dir string) error {
	if _, err := os.Stat(filepath.Join(dir, privateFolder)); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	st, done, err := takeTurn(ctx, dir)
	if err != nil {
		return err
	}
	defer done()
	stopping, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	_, askErr := ask(stopping, st, requestStop) // fails too when the owner was killed

	unlock, err := st.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if st.probe(ctx) == nil {
		return errors.Join(fmt.Errorf("the process that runs it in %s did not stop", st.dir), askErr)
	}
	return st.clear()
}
