//go:build !linux

package process

import "os/exec"

// dieWithParent leaves the child in its parent's process group: there is no
// parent-death signal here.
func dieWithParent(*exec.Cmd) {}
