package compat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
)

// firstRelease is the commit of the first release.
const firstRelease = "aab32fbda88d2979c5f813cad5f9777ff3b2d644"

// scratch is a folder that lasts for all tests of the package.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "compat-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := sandboxtest.Main(m)
	os.RemoveAll(scratch)
	os.Exit(code)
}

// program is the path of a CLI.
type program string

// programs returns the CLI of the first release and that of this checkout. It skips the test if git lacks the release.
func programs(t *testing.T) (released, current program) {
	t.Helper()
	sandboxtest.SkipIfShort(t)
	if err := runIn(root, "git", "cat-file", "-e", firstRelease+"^{commit}"); err != nil {
		t.Skipf("needs git and a clone that has the first release, commit %.7s: %v", firstRelease, err)
	}
	released, err := buildReleased()
	if err != nil {
		t.Fatalf("building the first release: %v", err)
	}
	if current, err = buildCurrent(); err != nil {
		t.Fatalf("building the CLI: %v", err)
	}
	return released, current
}

var buildCurrent = sync.OnceValues(func() (program, error) {
	path := filepath.Join(scratch, "current")
	return program(path), build(root, path)
})

// buildReleased keeps the program in the user's cache folder. Go's build cache goes by the
// path of a package's source, so it would compile the release anew in each temporary folder.
var buildReleased = sync.OnceValues(func() (program, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "stateengine", "releases", firstRelease)
	if _, err := os.Stat(path); err == nil {
		return program(path), nil
	}
	archive := filepath.Join(scratch, "release.tar")
	if err := runIn(root, "git", "archive", "--prefix", "release/", "--output", archive, firstRelease); err != nil {
		return "", err
	}
	if err := runIn(scratch, "tar", "-xf", archive); err != nil {
		return "", err
	}
	// The rename keeps another test process from running half a file.
	partial := path + "." + filepath.Base(scratch)
	if err := build(filepath.Join(scratch, "release"), partial); err != nil {
		return "", err
	}
	return program(path), os.Rename(partial, path)
})

func build(source, output string) error {
	return runIn(source, "go", "build", "-buildvcs=false", "-ldflags=-s -w -linkmode=internal", "-o", output, "./cmd/stateengine")
}

func runIn(dir, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
