// Package cache holds what the webhook process has learnt and reads at admission:
// which workloads other clusters have under which group (remote.go), and each
// namespace's quotas and limits (quotas.go). Its types are safe for concurrent use, and do no I/O.
package cache
