// Package worker runs code that cannot be trusted to end, or to keep its memory small, in child processes.
//
// A worker is the running program, started again with one flag. A [Pool] starts workers (process.go) and sends
// each one request at a time, as JSON on its standard input. The worker answers in [Serve], where a watchdog
// (watchdog.go) ends it when a request passes the limit on CPU time or on memory. On Linux the kernel also
// enforces a limit on its address space, so that not even one huge allocation can fill the container.
package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// MaxWorkers is the most processes that a Pool runs at once.
const MaxWorkers = 4

// idleTimeout is how long a worker waits for another request before the pool stops it.
const idleTimeout = 30 * time.Second

// LimitError says that a request ended its worker by passing a limit.
type LimitError struct {
	// Limit is an amount and a resource, such as "1s of CPU time".
	Limit string
}

func (e *LimitError) Error() string { return "it needs more than the limit of " + e.Limit }

// Pool starts workers on demand, and reuses them. It is safe for concurrent use.
type Pool[Request, Reply any] struct {
	nice        int
	idleTimeout time.Duration
	// busy holds one token for each request in progress.
	busy chan struct{}

	mu sync.Mutex // guards the rest
	// idle ends with the worker that was used last.
	idle    []*process
	keepOne bool
	closed  bool
}

// NewPool returns a pool with no processes. On Unix, its workers run at the given nice value.
func NewPool[Request, Reply any](nice int) *Pool[Request, Reply] {
	return &Pool[Request, Reply]{nice: nice, idleTimeout: idleTimeout, busy: make(chan struct{}, MaxWorkers)}
}

// Call waits for a free worker and returns its reply. If the worker is lost within the limits, as when
// someone kills it or the machine is frozen, Call tries once more with a new one.
// Ending ctx kills the worker.
func (p *Pool[Request, Reply]) Call(ctx context.Context, request Request) (reply Reply, err error) {
	text, err := json.Marshal(request)
	if err != nil {
		return reply, fmt.Errorf("encoding the request: %w", err)
	}
	select {
	case p.busy <- struct{}{}:
		defer func() { <-p.busy }()
	case <-ctx.Done():
		return reply, ctx.Err()
	}
	answer, err := p.callOn(ctx, p.takeIdle(), text)
	if errors.Is(err, errDied) || errors.Is(err, errTimeout) {
		answer, err = p.callOn(ctx, nil, text)
	}
	if err == nil {
		err = json.Unmarshal(answer, &reply)
	}
	return reply, err
}

// callOn starts a worker if w is nil.
func (p *Pool[Request, Reply]) callOn(ctx context.Context, w *process, request []byte) (reply []byte, err error) {
	if w == nil {
		if w, err = start(p.nice); err != nil {
			return nil, fmt.Errorf("cannot start a worker process: %w", err)
		}
	}
	answer, err := w.call(ctx, request)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if answer.Retire || p.closed {
		w.stop()
	} else {
		p.idle = append(p.idle, w)
		w.idleTimer = time.AfterFunc(p.idleTimeout, func() { p.expire(w) })
	}
	return answer.Reply, nil
}

// takeIdle returns nil if no worker is idle.
func (p *Pool[Request, Reply]) takeIdle() *process {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	w := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	w.idleTimer.Stop()
	return w
}

func (p *Pool[Request, Reply]) expire(w *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch i := slices.Index(p.idle, w); {
	case i < 0:
	case p.keepOne && len(p.idle) == 1:
		w.idleTimer.Reset(p.idleTimeout)
	default:
		p.idle = slices.Delete(p.idle, i, i+1)
		w.stop()
	}
}

// KeepOne says whether the last idle worker stays, so that the next request need not wait for one to start.
func (p *Pool[Request, Reply]) KeepOne(keep bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keepOne = keep
}

// Close stops the idle workers, and each busy one when it has replied.
func (p *Pool[Request, Reply]) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.idle {
		w.idleTimer.Stop()
		w.stop()
	}
	p.idle, p.closed = nil, true
}
