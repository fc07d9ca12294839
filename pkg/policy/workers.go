package policy

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/baton-k8s/baton/pkg/policy/worker"
)

// MaxSource is the most bytes that a policy may have.
const MaxSource = 64 << 10

// Workers runs users' Rego in worker processes. The program must call [ServeIfWorker] first thing in main.
// It is safe for concurrent use.
type Workers struct {
	pool *worker.Pool[request, reply]
	// unproven confines to half of the workers all compiling, all validation, and each policy that has lately
	// ended a worker. The other half is always left for the policies that are in use and keep to the limits.
	unproven *semaphore.Weighted
	// retrying lets one failed evaluation be tried again at a time.
	retrying *semaphore.Weighted

	// background is the context of those retries. Close ends it.
	background context.Context
	cancel     context.CancelFunc
}

// NewWorkers starts no process until one is needed. On Unix, the workers run at the given nice value.
func NewWorkers(nice int) *Workers {
	w := &Workers{pool: worker.NewPool[request, reply](nice), unproven: semaphore.NewWeighted(worker.MaxWorkers / 2), retrying: semaphore.NewWeighted(1)}
	w.background, w.cancel = context.WithCancel(context.Background())
	return w
}

// Close stops the workers.
func (w *Workers) Close() {
	w.cancel()
	w.pool.Close()
}

// Compile adds a user's module to the built-in policy. Its error gives the line and the cause of each mistake,
// or the limit that compiling passed.
func (w *Workers) Compile(ctx context.Context, source string) (*Policy, error) {
	files := policyFiles(source)
	r, err := w.callUnproven(ctx, request{Operation: compilePolicy, Files: files})
	if err != nil {
		return nil, err
	}
	return &Policy{traits: r.Traits, health: newEvaluator(w, evaluateHealth, files), placement: newEvaluator(w, evaluatePlacement, files)}, nil
}

// Validate compiles a policy and tries it on sample inputs.
func (w *Workers) Validate(ctx context.Context, source string) error {
	_, err := w.callUnproven(ctx, request{Operation: validatePolicy, Files: policyFiles(source)})
	return err
}

func policyFiles(source string) []sourceFile { return []sourceFile{{userFile, []byte(source)}} }

// A workerError says that a request got no reply: it passed a limit, or its worker died or did not start.
// Unlike a mistake that the worker reports, it may not happen again.
type workerError struct{ cause error }

func (e *workerError) Unwrap() error { return e.cause }

func (e *workerError) Error() string {
	if _, ok := errors.AsType[*worker.LimitError](e.cause); ok {
		return "the policy is too costly: " + e.cause.Error()
	}
	return "the policy could not be run: " + e.cause.Error()
}

func (w *Workers) callUnproven(ctx context.Context, r request) (reply, error) {
	if err := w.unproven.Acquire(ctx, 1); err != nil {
		return reply{}, err
	}
	defer w.unproven.Release(1)
	return w.call(ctx, r)
}

func (w *Workers) call(ctx context.Context, r request) (reply, error) {
	for _, file := range r.Files {
		if len(file.Source) > MaxSource {
			return reply{}, fmt.Errorf("the policy has %d bytes, and the limit is %d", len(file.Source), MaxSource)
		}
	}
	answer, err := w.pool.Call(ctx, r)
	switch {
	case ctx.Err() != nil:
		return reply{}, ctx.Err()
	case err != nil:
		return reply{}, &workerError{err}
	case answer.Error != "":
		return reply{}, errors.New(answer.Error)
	}
	return answer, nil
}
