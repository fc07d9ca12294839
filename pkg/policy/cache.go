package policy

import (
	"crypto/sha256"
	"encoding/json"

	"k8s.io/utils/lru"
)

const cacheSize = 256

// The caches hold results of the built-in rules alone.
var placementCache, healthCache = lru.New(cacheSize), lru.New(cacheSize)

// cached returns the result that cache holds for input, or else calls evaluate and caches its result.
// When a cluster fails, all of its groups are evaluated with nearly the same input.
func cached[Input, Result any](cache *lru.Cache, input Input, evaluate func() (Result, error)) (Result, error) {
	text, err := json.Marshal(input)
	if err != nil {
		return evaluate()
	}
	key := sha256.Sum256(text)
	if result, ok := cache.Get(key); ok {
		return result.(Result), nil //nolint:errcheck // Each cache holds one type.
	}
	result, err := evaluate()
	if err == nil {
		cache.Add(key, result)
	}
	return result, err
}
