package sandbox

import (
	"context"

	"github.com/stateengine/stateengine/internal/sandbox/programs"
)

// MoveAPIServer starts the API server as Start does, on the first of the ports
// from choose that it can bind.
func (s *Sandbox) MoveAPIServer(ctx context.Context, choose func() (int, error)) error {
	s.kill(programs.APIServer)
	return s.startAPIServerOnFreePort(ctx, choose)
}
