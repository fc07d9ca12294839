// Package inject knows what a guard looks like in a pod. It is pure.
//
// obstacle.go says why a pod cannot be guarded. plan.go gives any other pod one
// guard for each identity (identity.go) among its containers. sidecar.go builds
// the guards' containers and patch.go adds them. rehearsal.go makes the pod that runs Baton's
// program in place of the user's, and status.go reads from a pod how its guards are doing.
package inject

// guardName is that of the first guard's container and volume.
const guardName = "baton-guard"
