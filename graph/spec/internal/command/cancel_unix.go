//go:build unix

package command

import (
	"os/exec"
	"syscall"
)

// cancelWithChildren has a cancelled command take along the processes that it started.
func cancelWithChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
