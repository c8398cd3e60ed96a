package compat

import (
	"os/exec"
	"strings"
	"testing"
)

func TestAProgramThatImportsTheEngineLinksNoneOfTheCLIsDependencies(t *testing.T) {
	heavy := []string{"/cel-go/", "/spf13/cobra", "/kustomize/", "/internal/sandbox"}
	for pkg, links := range map[string]bool{"engine": false, "engine/offline": false, "operator": false, "cmd/stateengine": true} {
		deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", root+"/"+pkg).Output()
		if err != nil {
			t.Fatalf("listing the dependencies of %s: %v", pkg, err)
		}
		for _, dependency := range heavy {
			if strings.Contains(string(deps), dependency) != links {
				t.Errorf("%s links %s: got %t", pkg, dependency, !links)
			}
		}
	}
}
