package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/stateengine/stateengine/internal/sandbox/process"
)

const (
	temporaryPattern = "stateengine-sandbox-*"
	privateFolder    = "sandbox.d"
	// A socket's path holds 103 bytes on macOS, and the longest name needs 15.
	longestSocketFolder = 88
	// Not the temporary folder, which may be what made a path so long.
	aliasParent  = "/tmp"
	aliasPattern = "stateengine-link-*"
	aliasLink    = "dir"
)

// state is a sandbox's folder. All but a few files are in its private folder,
// which only its owner can enter.
type state struct {
	dir       string
	temporary bool
	alias     string // a folder with a link to dir, if dir is too deep for sockets
}

func openState(dir string) (*state, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	st := &state{dir: dir}
	if len(st.file("")) <= longestSocketFolder {
		return st, nil
	}
	sweepAliases()
	if st.alias, err = os.MkdirTemp(aliasParent, aliasPattern); err != nil {
		return nil, fmt.Errorf("%s is too long a path to hold sockets: %w", dir, err)
	}
	if err := os.Symlink(dir, filepath.Join(st.alias, aliasLink)); err != nil {
		st.close()
		return nil, err
	}
	return st, nil
}

// close frees what openState made, and leaves the sandbox's files alone.
func (st *state) close() {
	if st.alias != "" {
		_ = os.RemoveAll(st.alias)
	}
}

func (st *state) file(name string) string   { return filepath.Join(st.dir, privateFolder, name) }
func (st *state) log(program string) string { return st.file(program + ".log") }
func (st *state) kubeconfig() string        { return filepath.Join(st.dir, "sandbox.kubeconfig") }

func (st *state) socket(name string) string {
	if st.alias != "" {
		return filepath.Join(st.alias, aliasLink, privateFolder, name)
	}
	return st.file(name)
}

// lock is held while the state is made or removed.
func (st *state) lock(ctx context.Context) (unlock func(), err error) {
	return process.Lock(ctx, filepath.Join(st.dir, "sandbox.lock"))
}

// probe returns nil if a live process owns the state.
func (st *state) probe(ctx context.Context) error {
	conn, err := dialUnix(context.WithoutCancel(ctx), st.socket(controlSocket))
	if err != nil {
		return err
	}
	return conn.Close()
}

func (st *state) clear() error {
	return errors.Join(os.RemoveAll(st.kubeconfig()), os.RemoveAll(st.file("")))
}

// claim makes this process the owner of dir, or of a new temporary folder, for
// as long as the control socket is open.
func claim(ctx context.Context, dir string) (*state, *control, error) {
	temporary := dir == ""
	var err error
	if temporary {
		sweep(ctx, os.TempDir())
		dir, err = os.MkdirTemp("", temporaryPattern)
	} else {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, nil, err
	}
	st, err := openState(dir)
	if err != nil {
		return nil, nil, err
	}
	st.temporary = temporary
	c, err := st.acquire(ctx)
	if err != nil {
		st.close()
		return nil, nil, err
	}
	return st, c, nil
}

func (st *state) acquire(ctx context.Context) (*control, error) {
	unlock, err := st.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if st.probe(ctx) == nil {
		return nil, fmt.Errorf("a sandbox is already running in %s", st.dir)
	}
	if err := st.clear(); err != nil {
		return nil, err
	}
	if err := os.Mkdir(st.file(""), 0o700); err != nil {
		return nil, err
	}
	return listen(st.socket(controlSocket))
}

// release undoes claim.
func (st *state) release(c *control) error {
	defer st.close()
	defer c.reportStopped()
	unlock, err := st.lock(context.Background())
	c.close()
	if err != nil {
		return err
	}
	err = st.clear()
	unlock()
	if st.temporary {
		return os.RemoveAll(st.dir)
	}
	return err
}

// sweep removes the temporary state of sandboxes whose owner was killed: each
// holds over 100 MB of etcd's.
func sweep(ctx context.Context, parent string) {
	sockets, _ := filepath.Glob(filepath.Join(parent, temporaryPattern, privateFolder, controlSocket))
	for _, socket := range sockets {
		// A socket exists a moment before it accepts connections.
		if info, err := os.Lstat(socket); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		st, err := openState(filepath.Dir(filepath.Dir(socket)))
		if err != nil {
			continue
		}
		if errors.Is(st.probe(ctx), syscall.ECONNREFUSED) {
			_ = os.RemoveAll(st.dir)
		}
		st.close()
	}
}

// sweepAliases removes the aliases that killed processes left, once the folders
// that they lead to are gone.
func sweepAliases() {
	links, _ := filepath.Glob(filepath.Join(aliasParent, aliasPattern, aliasLink))
	for _, link := range links {
		if _, err := os.Stat(link); errors.Is(err, os.ErrNotExist) && os.Remove(link) == nil {
			_ = os.Remove(filepath.Dir(link))
		}
	}
}

func dialUnix(ctx context.Context, path string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", path)
}
