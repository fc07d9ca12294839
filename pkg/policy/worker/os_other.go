//go:build !linux

package worker

import "os"

func executable() (string, error) { return os.Executable() }

// limitAddressSpace leaves memory to the watchdog. Only the kubectl plugin is released for these systems, and it holds no lease.
func limitAddressSpace(uint64) error { return nil }
