package cache

import (
	"time"

	utilcache "k8s.io/apimachinery/pkg/util/cache"
)

// Expiring is a typed map whose entries expire. Controllers use it so as not to repeat a write while the informers catch up.
type Expiring[K comparable, V any] struct{ entries *utilcache.Expiring }

// NewExpiring returns an empty map, which is safe for concurrent use.
func NewExpiring[K comparable, V any]() Expiring[K, V] {
	return Expiring[K, V]{utilcache.NewExpiring()}
}

// Set stores a value for a time.
func (e Expiring[K, V]) Set(key K, value V, ttl time.Duration) { e.entries.Set(key, value, ttl) }

// Get returns the zero value for a key that is missing or has expired.
func (e Expiring[K, V]) Get(key K) V {
	stored, _ := e.entries.Get(key)
	value, _ := stored.(V)
	return value
}
