package worker

import (
	"os/exec"
	"syscall"
	"time"
)

func startNice(cmd *exec.Cmd, _ int) error { return cmd.Start() }

// cpuTime returns the CPU time that this process has used.
func cpuTime() time.Duration {
	self, err := syscall.GetCurrentProcess()
	exitOn(err)
	var created, exited, kernel, user syscall.Filetime
	exitOn(syscall.GetProcessTimes(self, &created, &exited, &kernel, &user))
	duration := func(t syscall.Filetime) time.Duration {
		return time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100 * time.Nanosecond
	}
	return duration(kernel) + duration(user)
}
