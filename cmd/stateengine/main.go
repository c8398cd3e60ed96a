// Command stateengine plans and applies a graph of Kubernetes objects.
// Installed as kubectl-stateengine, it is a kubectl plugin.
package main

import (
	"os"

	"github.com/stateengine/stateengine/cmd/stateengine/internal/cli"
)

func main() { os.Exit(cli.Main()) }
