package worker

import (
	"fmt"
	"os"
	"syscall"
)

// executable names the running program even after its file has been replaced by another release's.
func executable() (string, error) { return "/proc/self/exe", nil }

// limitAddressSpace lets this process map growth more bytes. The limit is relative because the Go runtime starts
// by reserving over 1 GiB that it never fills. RLIMIT_DATA would not do: it lets Go's first oversized allocation through.
func limitAddressSpace(growth uint64) error {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var pages uint64
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return fmt.Errorf("reading /proc/self/statm: %w", err)
	}
	var inherited syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_AS, &inherited); err != nil {
		return err
	}
	limit := min(inherited.Cur, pages*uint64(os.Getpagesize())+growth)
	return syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit})
}
