// Package inject knows what a guard looks like in a pod. It is pure.
//
// plan.go says whether a pod can be guarded, and by whom. patch.go adds the
// guards, canary.go makes the pod that tries them out in a namespace, and
// sight.go reads from a pod how its guards are doing.
package inject

// What Baton puts on pods.
const (
	// LabelCanary holds a canary's Form.
	LabelCanary = "baton.dev/canary"

	// name is that of the first guard's container and volume.
	name = "baton-guard"
)
