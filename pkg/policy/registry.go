package policy

import (
	"fmt"
	"sync"
)

// Registry holds the FailoverPolicies by name. It is safe for concurrent use.
type Registry struct {
	mu      sync.RWMutex
	entries map[string]entry
}

type entry struct {
	source string
	policy *Policy
	err    error
}

// NewRegistry returns a registry that holds only the built-in policy.
func NewRegistry() *Registry { return &Registry{entries: map[string]entry{}} }

// Set compiles a policy, unless its source is unchanged. A policy that does not compile still replaces the
// old one, so that the registry is the same after a restart.
func (r *Registry) Set(name, source string) error {
	r.mu.RLock()
	e, ok := r.entries[name]
	r.mu.RUnlock()
	if ok && e.source == source {
		return e.err
	}
	e = entry{source: source}
	e.policy, e.err = Compile(source)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries[name] = e
	return e.err
}

// Delete forgets a policy.
func (r *Registry) Delete(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, name)
}

// Get returns the named policy, or the built-in one for "". It never offers the
// built-in one in place of a policy that is missing or broken.
func (r *Registry) Get(name string) (*Policy, error) {
	if name == "" {
		return Default(), nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	e, ok := r.entries[name]
	switch {
	case !ok:
		return nil, fmt.Errorf("FailoverPolicy %q does not exist in this cluster", name)
	case e.err != nil:
		return nil, fmt.Errorf("FailoverPolicy %q does not compile: %w", name, e.err)
	}
	return e.policy, nil
}
