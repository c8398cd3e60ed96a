package process

import (
	"os/exec"
	"syscall"
)

// dieWithParent also gives the child its own process group, so that an
// interrupt at the terminal leaves the parent to stop things in order.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
