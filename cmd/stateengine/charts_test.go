package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// archived returns the files of a folder as the end of a script.
func archived(t *testing.T, dir string) string {
	t.Helper()
	var files strings.Builder
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		fmt.Fprintf(&files, "-- %s --\n%s", name, content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files.String()
}

func TestThePlatformExampleAndTheCommandsOnChartsInTheManualWork(t *testing.T) {
	t.Parallel()
	runManual(t, []string{"data", "platform"}, blocks(t, "docs/charts.md", "sh")+`env NS=data
get StatefulSet orders {.spec.volumeClaimTemplates[0].spec.resources.requests.storage}
stdout 5Gi

env NS=platform
exits 0 stateengine plan -f platform.yaml --detailed-exitcode
get Deployment web {.spec.template.spec.containers[0].env[0].value}
stdout '^http://[0-9.]+$'
get Secret db {.data.password}
cp stdout password

stateengine plan -f platform.yaml --var tag=1.1 --out upgrade.plan
stdout 'api-migrate'
stateengine apply --plan upgrade.plan --var tag=1.1
get Deployment api {.spec.template.spec.containers[0].image}
stdout 'api:1.1'
exits 0 stateengine plan -f platform.yaml --var tag=1.1 --detailed-exitcode

stateengine destroy -f platform.yaml
! get Deployment api
get PersistentVolumeClaim data-db-0
get Secret db {.data.password}
cmp stdout password
`+archived(t, "../../examples/platform"))
}
