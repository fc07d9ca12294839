//go:build race

package enforce

// The code under test runs in the replicas, so they need the race detector too.
func init() { buildFlags = []string{"-race"} }
