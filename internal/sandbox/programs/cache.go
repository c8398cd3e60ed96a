package programs

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/stateengine/stateengine/internal/sandbox/process"
)

// CacheDir returns the folder that installed programs are kept in.
func CacheDir() (string, error) {
	if dir := os.Getenv(EnvCache); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no folder to keep the control plane's programs in; set %s: %w", EnvCache, err)
	}
	return filepath.Join(dir, "stateengine", "programs"), nil
}

// A recipe makes one entry of the cache.
type recipe struct {
	name     string // of the entry; it holds the pinned version
	doing    string // for progress and errors
	tool     string // what has to be on PATH
	programs []string
	// prepare returns the command that puts the programs into work/out/bin.
	prepare func(ctx context.Context, work string) (*exec.Cmd, error)
}

func (r recipe) dir() (string, error) {
	cache, err := CacheDir()
	return filepath.Join(cache, r.name+"-"+runtime.GOOS+"-"+runtime.GOARCH), err
}

// available reports whether the entry is cached or its tool is installed.
func (r recipe) available() bool {
	if dir, err := r.dir(); err == nil && holds(dir, r.programs...) {
		return true
	}
	_, err := exec.LookPath(r.tool)
	return err == nil
}

// ensure returns the entry's folder, making the entry if there is none.
func (r recipe) ensure(ctx context.Context, progress io.Writer) (string, error) {
	dir, err := r.dir()
	if err != nil || holds(dir, r.programs...) {
		return dir, err
	}
	if !r.available() {
		return "", fmt.Errorf("%s needs %s on PATH: install it, or set %s to a folder that holds %v", r.doing, r.tool, EnvBin, r.programs)
	}
	defer report(progress, r.doing)()
	if err := r.install(ctx, dir); err != nil {
		return "", fmt.Errorf("%s: %w", r.doing, err)
	}
	return dir, nil
}

// install moves each program into dir only once it is whole, so that readers
// need no lock and an interrupted run leaves nothing that passes for an entry.
func (r recipe) install(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	unlock, err := process.Lock(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	if holds(dir, r.programs...) {
		return nil
	}

	work := dir + ".work"
	if err := os.RemoveAll(work); err != nil {
		return err
	}
	if err := os.Mkdir(work, 0o755); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	cmd, err := r.prepare(ctx, work)
	if err != nil {
		return err
	}
	if err := run(cmd, filepath.Join(work, "log")); err != nil {
		return err
	}
	for _, program := range r.programs {
		if err := os.Rename(executable(filepath.Join(work, "out", "bin"), program), executable(dir, program)); err != nil {
			return err
		}
	}
	return nil
}

func run(cmd *exec.Cmd, logPath string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	if err := child.Wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, process.Tail(logPath))
	}
	return nil
}

// report announces a long step and keeps showing signs of life until stopped.
func report(progress io.Writer, doing string) (stop func()) {
	_, _ = fmt.Fprintf(progress, "First use: %s\n", doing)
	began, ticker, done := time.Now(), time.NewTicker(20*time.Second), make(chan struct{})
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				_, _ = fmt.Fprintf(progress, "  still %s (%s)\n", doing, time.Since(began).Round(time.Second))
			case <-done:
				return
			}
		}
	}()
	return func() { done <- struct{}{} }
}
