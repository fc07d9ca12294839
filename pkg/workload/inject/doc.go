// Package inject knows what a guard looks like in a pod. It is pure.
//
// obstacle.go says why a pod cannot be guarded. plan.go gives any other pod one
// guard for each identity (identity.go) among its containers. sidecar.go builds
// the guards' containers and patch.go adds them. canary.go makes the pod that tries
// a guard out in a namespace, and status.go reads from a pod how its guards are doing.
package inject

// These names appear in pods.
const (
	// LabelCanary holds a canary's Form.
	LabelCanary = "baton.dev/canary"

	// guardName is that of the first guard's container and volume.
	guardName = "baton-guard"
)
