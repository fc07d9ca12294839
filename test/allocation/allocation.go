// Package allocation lets a fuzz target bound the memory that one input costs.
package allocation

import (
	"runtime"
	"testing"
)

// AtMost fails the test if the process allocates more than limit bytes while do runs. The count covers every
// goroutine, so the test must not be parallel.
func AtMost(t testing.TB, limit int, do func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > uint64(limit) {
		t.Fatalf("the input cost %d bytes of memory, and the limit is %d", used, limit)
	}
}
