// Package enforce tests cmd/webhook against one real control plane, under
// Baton's ServiceAccount and with the RBAC and admission entries of manifests/base.
//
// Two replicas run, and each test plays their gossip. One reconciles and the other
// answers admission, so every park and restore crosses between them. A test has
// its own namespace and group. Those that break something shared do not run in
// parallel.
package enforce
