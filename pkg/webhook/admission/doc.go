// Package admission answers the API server's admission requests.
//
// Mutator (mutate.go) parks and restores workloads as they are written, from
// the verdicts in memory; pkg/workload decides, and this package only translates.
// No label can select a scale request (scale.go), a CronJob's Job (jobs.go) or every pod
// of a member (pods.go), so those ask the sweeper for their workload. serve.go has the HTTP side.
//
// Validator (validate.go) refuses those of Baton's own resources whose faults a
// schema cannot see.
package admission
