package policy

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// ErrCompiling says that a new policy has not been compiled yet. The caller should wait, and report no fault.
var ErrCompiling = errors.New("the policy is being compiled")

// Registry holds the FailoverPolicies by name. It is safe for concurrent use, and only Compile waits for a worker.
type Registry struct {
	workers *Workers

	mu sync.RWMutex // guards the rest
	// sources has the Rego of each policy that exists.
	sources map[string]string
	// compiled has the latest outcome for each, which is for an older source until Compile has caught up.
	compiled map[string]outcome
}

type outcome struct {
	source string
	policy *Policy
	err    error
	// backoff is zero unless the worker gave no reply, in which case another attempt may succeed.
	backoff time.Duration
}

// NewRegistry returns a registry that holds only the built-in policy.
func NewRegistry(workers *Workers) *Registry {
	return &Registry{workers: workers, compiled: map[string]outcome{}}
}

// SetSources says which policies exist, and keeps the map. It returns the names that were added, changed or
// removed, which the caller must pass to Compile.
func (r *Registry) SetSources(sources map[string]string) (changed []string) {
	r.workers.pool.KeepOne(len(sources) > 0)
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, source := range sources {
		if old, ok := r.sources[name]; !ok || old != source {
			changed = append(changed, name)
		}
	}
	for name := range r.sources {
		if _, ok := sources[name]; !ok {
			delete(r.compiled, name)
			changed = append(changed, name)
		}
	}
	r.sources = sources
	return changed
}

// Compile compiles a policy's latest source, and returns how soon to call it again, or zero. A policy that does not
// compile still replaces the old one, so that the registry is the same after a restart. Calls for one name must not overlap.
func (r *Registry) Compile(ctx context.Context, name string) (retryAfter time.Duration) {
	r.mu.RLock()
	source, exists := r.sources[name]
	last, tried := r.compiled[name]
	r.mu.RUnlock()
	tried = tried && last.source == source
	if !exists || tried && last.backoff == 0 {
		return 0
	}
	next := outcome{source: source}
	next.policy, next.err = r.workers.Compile(ctx, source)
	if _, ok := errors.AsType[*workerError](next.err); ok {
		if next.backoff = minBackoff; tried {
			next.backoff = nextBackoff(last.backoff)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, exists := r.sources[name]; exists && ctx.Err() == nil {
		r.compiled[name] = next
	}
	return next.backoff
}

// IsCurrent reports whether what Get returns for a name comes from the given source.
func (r *Registry) IsCurrent(name, source string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	last, ok := r.compiled[name]
	return ok && last.source == source
}

// Get returns the named policy, or the built-in one for "". It never offers the
// built-in one in place of a policy that is missing or broken.
func (r *Registry) Get(name string) (*Policy, error) {
	if name == "" {
		return Default(), nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	_, exists := r.sources[name]
	last, tried := r.compiled[name]
	switch {
	case !exists:
		return nil, fmt.Errorf("FailoverPolicy %q does not exist in this cluster", name)
	case !tried:
		return nil, ErrCompiling
	case last.err != nil:
		return nil, fmt.Errorf("FailoverPolicy %q does not compile: %w", name, last.err)
	}
	return last.policy, nil
}
