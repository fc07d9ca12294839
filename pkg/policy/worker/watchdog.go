package worker

import (
	"errors"
	"fmt"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	checkInterval = 10 * time.Millisecond
	// maxCharge is the most CPU time that one check charges. A kernel may count the time for which its
	// virtual machine was paused as CPU time of the process that was running.
	maxCharge = 100 * time.Millisecond
	// limitPrefix starts the line in which a worker tells its parent which limit it passed.
	limitPrefix = "limit: "
)

var memoryLimitText = fmt.Sprintf("%d MiB of memory", memoryLimit>>20)

// A watchdog ends this process when a request passes a limit. It counts CPU time, not elapsed time, so that
// a busy or frozen machine gives the same answer as an idle one. Go preempts any loop, so it needs no
// cooperation from the handler.
type watchdog struct {
	ticker *time.Ticker

	// mu guards the rest. It is held while the process exits, so that no reply is sent as well.
	mu sync.Mutex
	// allowed is zero between requests.
	allowed, used time.Duration
	// lastReading is the process's CPU time at the last check.
	lastReading time.Duration
}

func newWatchdog() *watchdog {
	w := &watchdog{ticker: time.NewTicker(checkInterval)}
	w.disarm()
	go func() {
		for range w.ticker.C {
			w.mu.Lock()
			_, inUse := memoryUse()
			exitOn(w.check(cpuTime(), inUse))
			w.mu.Unlock()
		}
	}()
	return w
}

func (w *watchdog) allow(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.allowed, w.used, w.lastReading = limit, 0, cpuTime()
	w.ticker.Reset(checkInterval)
}

func (w *watchdog) disarm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.allowed = 0
	w.ticker.Stop()
}

// check returns the limit that is passed, if any. It needs mu.
func (w *watchdog) check(reading time.Duration, memory uint64) error {
	w.used += min(reading-w.lastReading, maxCharge)
	w.lastReading = reading
	switch {
	case w.allowed == 0:
		return nil
	case memory > memoryLimit:
		return errors.New(limitPrefix + memoryLimitText)
	case w.used > w.allowed*raceFactor:
		return fmt.Errorf("%s%s of CPU time", limitPrefix, w.allowed)
	}
	return nil
}

// memoryUse returns the bytes that the Go runtime has mapped, stacks included, and those of them that it has not given back.
func memoryUse() (mapped, inUse uint64) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	mapped = samples[0].Value.Uint64()
	return mapped, mapped - samples[1].Value.Uint64()
}
