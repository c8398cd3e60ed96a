package engine_test

import (
	"os"
	"testing"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m)) }

var (
	defaults   = engine.Options{}
	recreating = engine.Options{Recreate: true}
)
