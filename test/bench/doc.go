// Package bench measures Baton beside its baselines. `make bench` runs it, and
// docs/limits.md has the method. Each benchmark takes its own samples, so
// it is run once, with -benchtime 1x. A missed target is reported and fails
// nothing; a broken guarantee fails the benchmark.
package bench
