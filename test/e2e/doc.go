// Package e2e holds the end-to-end tests. Each runs real gossip and webhook
// processes on real control planes, from package sandbox, and observes them from
// outside. Run them with `make test-e2e`.
package e2e
