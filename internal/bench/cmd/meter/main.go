// Command meter runs a program and prints what it cost: wall time and CPU time
// in nanoseconds, peak memory in bytes, and the exit code. The program's own
// output goes to standard error.
//
// It is a process of its own because Linux starts a child's peak memory at its parent's.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: meter PROGRAM [ARGUMENT...]")
		os.Exit(1)
	}
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	began := time.Now()
	err := cmd.Run()
	wall, state := time.Since(began), cmd.ProcessState
	if state == nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(int64(wall), int64(state.UserTime()+state.SystemTime()), peakMemory(state), state.ExitCode())
}
