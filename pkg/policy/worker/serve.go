package worker

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime/debug"
	"time"
)

// workerFlag makes the program a worker. It is a flag so that a program that never calls Serve refuses it.
const workerFlag = "--policy-worker"

const (
	// memoryLimit is the memory that a worker may use. The garbage collector aims for gcTarget, so that garbage does not count.
	memoryLimit = 192 << 20
	gcTarget    = 160 << 20
	// retireAbove is the memory past which a worker is not used again, so that one request does not pay for what another left.
	retireAbove = 80 << 20
	// addressSpaceGrowth is the address space that Linux lets a worker add to what it had at its start.
	addressSpaceGrowth = 256 << 20

	// MaxMemory bounds the memory of all of a Pool's workers on Linux. Besides addressSpaceGrowth, a worker can
	// fill the 64 MiB heap arena that it starts with, and has less than 64 MiB of other data.
	MaxMemory = MaxWorkers * (addressSpaceGrowth + 128<<20)
)

// An envelope carries a reply to the parent.
type envelope[Reply any] struct {
	Reply  Reply
	Retire bool
}

// A Handler answers one request. It must call allow before each stage of its work: the worker ends if more than
// that much CPU time is used before the next call, or before the handler returns.
type Handler[Request, Reply any] func(request Request, allow func(cpuTime time.Duration)) Reply

// Serve returns at once unless a Pool started this process. In a worker it answers requests, and never returns.
func Serve[Request, Reply any](handle Handler[Request, Reply]) {
	if len(os.Args) != 2 || os.Args[1] != workerFlag {
		return
	}
	debug.SetMemoryLimit(gcTarget)
	exitOn(limitAddressSpace(addressSpaceGrowth * raceFactor))
	requests := make(chan Request)
	// Standard input closes when the parent ends in any way. This goroutine notices that even during a request.
	go func() {
		for decoder := json.NewDecoder(os.Stdin); ; {
			var request Request
			exitOn(decoder.Decode(&request))
			requests <- request
		}
	}()
	replies, dog := json.NewEncoder(os.Stdout), newWatchdog()
	for request := range requests {
		reply := handle(request, dog.allow)
		dog.disarm()
		mapped, _ := memoryUse()
		exitOn(replies.Encode(envelope[Reply]{reply, mapped > retireAbove}))
	}
}

// exitOn ends the worker if err is not nil. The parent reads the first line of standard error.
func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
