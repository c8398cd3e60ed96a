package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/stateengine/stateengine/internal/sandbox/programs"
)

// The pinned programs. go.mod pins the libraries.
const (
	kubectlVersion = "1.34.3"
	helmVersion    = "4.2.0"
)

// An installer returns the path of a program. It runs candidates with kubeconfig,
// since some builds of kubectl ask a server even for their own version.
type installer func(ctx context.Context, kubeconfig string) (string, error)

// A tool is a program that applies manifests.
type tool struct {
	name, title string
	install     installer
	// args apply a job. With force the tool may recreate, if it has a way to.
	args func(j job, force bool) []string
}

var (
	ours = &tool{"stateengine", "stateengine", built(root, "./cmd/stateengine"), func(j job, force bool) []string {
		return ourArgs("apply", j, fmt.Sprint("--recreate=", force))
	}}
	floor   = &tool{"floor", "floor", built(".", "./cmd/floor"), peerArgs}
	kubectl = &tool{
		"kubectl", "kubectl " + kubectlVersion, pinned("kubectl", "kubernetes-client", kubectlVersion, "version", "--client"),
		func(j job, force bool) []string {
			mode := "--server-side"
			if force {
				mode = "--force" // It does not go with --server-side.
			}
			return []string{"apply", mode, "-n", j.namespace, "-f", j.file()}
		},
	}
	helm = &tool{
		"helm", "Helm " + helmVersion, pinned("helm", "kubernetes-helm", helmVersion, "version", "--short"),
		func(j job, _ bool) []string {
			return []string{"upgrade", "--install", "app", j.chart, "-n", j.namespace, "--qps=-1", "--burst-limit=-1"}
		},
	}
	flux     = &tool{"flux", "Flux ssa " + linked("github.com/fluxcd/pkg/ssa"), built(".", "./cmd/flux"), peerArgs}
	cliUtils = &tool{"cli-utils", "cli-utils " + linked("sigs.k8s.io/cli-utils"), built(".", "./cmd/cliutils"), peerArgs}

	peers = []*tool{kubectl, helm, flux, cliUtils}
	tools = slices.Concat([]*tool{ours, floor}, peers)
)

func ourArgs(command string, j job, more ...string) []string {
	return append([]string{command, "--name", "app", "-n", j.namespace, "-f", j.file()}, more...)
}

func peerArgs(j job, force bool) []string {
	return []string{"-n", j.namespace, "-f", j.file(), fmt.Sprint("--force=", force)}
}

// linked returns the version of a module that go.mod requires.
func linked(module string) string {
	text, _ := os.ReadFile("go.mod") // Without it nothing builds, and that is reported.
	if match := regexp.MustCompile(regexp.QuoteMeta(module) + ` v(\S+)`).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

func executable(dir, name string) string {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(dir, name)
}

// built builds a command of the module in dir into bin/bench.
func built(dir, command string) installer {
	return func(ctx context.Context, _ string) (string, error) {
		path, err := filepath.Abs(executable(filepath.Join(root, "bin", "bench"), filepath.Base(command)))
		if err != nil {
			return "", err
		}
		cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", path, command)
		cmd.Dir = dir
		_, err = output(cmd)
		return path, err
	}
}

// pinned finds a version of a program on PATH, or else installs it from conda-forge.
func pinned(name, condaPackage, version string, versionArgs ...string) installer {
	wanted := regexp.MustCompile(`\bv` + regexp.QuoteMeta(version) + `\b`)
	return func(ctx context.Context, kubeconfig string) (string, error) {
		cache, err := programs.CacheDir()
		if err != nil {
			return "", err
		}
		prefix := filepath.Join(cache, condaPackage+"-"+version)
		cached := executable(filepath.Join(prefix, "bin"), name)
		fits := func(path string) bool {
			cmd := exec.CommandContext(ctx, path, versionArgs...)
			cmd.Env = isolated(filepath.Dir(kubeconfig), kubeconfig)
			text, err := output(cmd)
			return err == nil && wanted.MatchString(text)
		}
		if fits(cached) {
			return cached, nil
		}
		if path, err := exec.LookPath(name); err == nil && fits(path) {
			return path, nil
		}
		progress("installing %s %s from conda-forge", name, version)
		cmd := exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", condaPackage+"=="+version)
		cmd.Env = append(os.Environ(), "MAMBA_REGISTER_ENVS=false")
		if err := os.RemoveAll(prefix); err != nil {
			return "", err
		}
		if _, err := output(cmd); err != nil {
			return "", fmt.Errorf("put %s %s or micromamba on PATH, or leave it out of -tools: %w", name, version, err)
		}
		if !fits(cached) {
			return "", fmt.Errorf("%s is not version %s", cached, version)
		}
		return cached, nil
	}
}

// isolated is an environment in which a tool finds none of the user's settings or clusters.
func isolated(home, kubeconfig string) []string {
	return []string{"HOME=" + home, "USERPROFILE=" + home, "KUBECONFIG=" + kubeconfig, "SYSTEMROOT=" + os.Getenv("SYSTEMROOT")}
}

func output(cmd *exec.Cmd) (string, error) {
	text, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, text)
	}
	return string(text), nil
}
