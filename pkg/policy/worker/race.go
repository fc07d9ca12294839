//go:build race

package worker

// raceFactor multiplies the limits on CPU time and address space, of which the race detector needs several times as much.
const raceFactor = 10
