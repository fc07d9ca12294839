package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// What ended a worker is tried again after minBackoff, and then after twice as long each time, up to maxBackoff.
const (
	minBackoff = time.Second
	maxBackoff = 30 * time.Second
)

func nextBackoff(last time.Duration) time.Duration { return min(max(2*last, minBackoff), maxBackoff) }

// An evaluator runs one entry point of one user's policy. It uses one worker at a time, however many groups
// ask. A group whose input ended a worker gets that error at once, until a retry in the background succeeds.
type evaluator struct {
	workers   *Workers
	operation operation
	files     []sourceFile
	turn      *semaphore.Weighted

	mu sync.Mutex // guards the rest, and each failure
	// failures are keyed by group, because a policy may be too costly for one group's input alone.
	failures map[string]*failure
	// unprovenUntil is when the policy may use any worker again, if it ends no more of them.
	unprovenUntil time.Time
}

type failure struct {
	err      error
	backoff  time.Duration
	retryAt  time.Time
	retrying bool
}

func newEvaluator(w *Workers, op operation, files []sourceFile) *evaluator {
	return &evaluator{workers: w, operation: op, files: files, turn: semaphore.NewWeighted(1), failures: map[string]*failure{}}
}

// evaluate takes a HealthInput or a placement.Input. After an error, the caller is expected to ask again.
func (e *evaluator) evaluate(ctx context.Context, group string, input any) (reply, error) {
	text, err := json.Marshal(input)
	if err != nil {
		return reply{}, fmt.Errorf("encoding the policy's input: %w", err)
	}
	r := request{Operation: e.operation, Files: e.files, Input: text}
	if err := e.knownFailure(group, r); err != nil {
		return reply{}, err
	}
	if err := e.turn.Acquire(ctx, 1); err != nil {
		return reply{}, err
	}
	defer e.turn.Release(1)
	call := e.workers.call
	if e.isUnproven() {
		call = e.workers.callUnproven
	}
	answer, err := call(ctx, r)
	e.record(group, err)
	return answer, err
}

func (e *evaluator) isUnproven() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return time.Now().Before(e.unprovenUntil)
}

// knownFailure returns the group's standing error, if it has one, and starts a retry with r if one is due.
func (e *evaluator) knownFailure(group string, r request) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	f := e.failures[group]
	if f == nil {
		return nil
	}
	if !f.retrying && !time.Now().Before(f.retryAt) {
		f.retrying = true
		go e.retry(e.workers.background, group, r)
	}
	return f.err
}

func (e *evaluator) retry(ctx context.Context, group string, r request) {
	if e.workers.retrying.Acquire(ctx, 1) != nil {
		return
	}
	start := time.Now()
	_, err := e.workers.callUnproven(ctx, r)
	var pause time.Duration
	if e.record(group, err) {
		// With this pause, the retries of any number of groups use about a quarter of a core.
		pause = min(3*time.Since(start), maxBackoff)
	}
	time.AfterFunc(pause, func() { e.workers.retrying.Release(1) })
}

// record notes the outcome of an evaluation, and reports whether it ended its worker.
func (e *evaluator) record(group string, err error) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, ok := errors.AsType[*workerError](err); !ok {
		delete(e.failures, group)
		return false
	}
	backoff := minBackoff
	if last := e.failures[group]; last != nil {
		backoff = nextBackoff(last.backoff)
	}
	now := time.Now()
	e.failures[group] = &failure{err: err, backoff: backoff, retryAt: now.Add(backoff)}
	e.unprovenUntil = now.Add(2 * maxBackoff)
	return true
}
