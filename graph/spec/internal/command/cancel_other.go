//go:build !unix

package command

import "os/exec"

// cancelWithChildren leaves the default, which ends only the command itself.
func cancelWithChildren(*exec.Cmd) {}
